package webpush

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

const (
	// MaxPayload is what is left of the 4,096 bytes that a push service must accept.
	MaxPayload = 3993

	recordSize = 4096
	saltSize   = 16
	lastRecord = 2 // the delimiter that ends the plaintext
)

// Keys are a subscription's keys, in base64 as the browser gives them.
type Keys struct {
	P256DH string `json:"p256dh"`
	Auth   string `json:"auth"`
}

// Canonical returns the same text for the same keys, in whichever base64 they came.
func (k Keys) Canonical() string { return urlAlphabet.Replace(k.P256DH + " " + k.Auth) }

func (k Keys) decode() (browser *ecdh.PublicKey, auth []byte, err error) {
	point, err := decodeKey(k.P256DH)
	if err == nil {
		browser, err = ecdh.P256().NewPublicKey(point)
	}
	if err != nil {
		return nil, nil, errors.New("keys.p256dh must be an uncompressed P-256 point in base64url")
	}
	auth, err = decodeKey(k.Auth)
	if err != nil || len(auth) != 16 {
		return nil, nil, errors.New("keys.auth must be 16 bytes in base64url")
	}
	return browser, auth, nil
}

// urlAlphabet accepts what a page's btoa makes of a key.
var urlAlphabet = strings.NewReplacer("+", "-", "/", "_", "=", "")

func decodeKey(text string) ([]byte, error) {
	if len(text) > 128 {
		return nil, errors.New("too long for a key")
	}
	return base64.RawURLEncoding.DecodeString(urlAlphabet.Replace(text))
}

// encrypt seals payload for one browser as a single aes128gcm record (RFC 8291).
// The sender's key and the salt must be new for every message.
func encrypt(payload []byte, to Keys, sender *ecdh.PrivateKey, salt []byte) ([]byte, error) {
	browser, auth, err := to.decode()
	if err != nil {
		return nil, err
	}
	shared, err := sender.ECDH(browser)
	if err != nil {
		return nil, err
	}
	senderPublic := sender.PublicKey().Bytes()
	secret, secretErr := hkdf.Key(sha256.New, shared, auth, "WebPush: info\x00"+string(browser.Bytes())+string(senderPublic), 32)
	key, keyErr := hkdf.Key(sha256.New, secret, salt, "Content-Encoding: aes128gcm\x00", 16)
	nonce, nonceErr := hkdf.Key(sha256.New, secret, salt, "Content-Encoding: nonce\x00", 12)
	block, err := aes.NewCipher(key)
	err = errors.Join(secretErr, keyErr, nonceErr, err)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	header := slices.Concat(salt, binary.BigEndian.AppendUint32(nil, recordSize), []byte{byte(len(senderPublic))}, senderPublic)
	return gcm.Seal(header, nonce, slices.Concat(payload, []byte{lastRecord}), nil), nil
}
