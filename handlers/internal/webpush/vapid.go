package webpush

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// A token is reused for tokenReuse, as push services ask, and is valid well beyond that.
const (
	tokenReuse = time.Hour
	tokenLife  = 12 * time.Hour
)

// vapid identifies the app to push services (RFC 8292).
type vapid struct {
	key     *ecdsa.PrivateKey
	public  string
	subject string

	mu      sync.Mutex
	headers map[string]string // by origin
	since   time.Time
}

func newVAPID(privateKey, subject string) (*vapid, error) {
	var key *ecdsa.PrivateKey
	raw, err := decodeKey(privateKey)
	if err == nil {
		key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	}
	if err != nil {
		return nil, fmt.Errorf("%s must be a P-256 private key: 32 bytes in base64url", PrivateKeySetting)
	}
	if !strings.HasPrefix(subject, "mailto:") && !strings.HasPrefix(subject, "https://") {
		return nil, fmt.Errorf("%s must be a mailto: or https:// address at which a push service can reach you", SubjectSetting)
	}
	public, err := key.PublicKey.Bytes()
	return &vapid{key: key, public: base64.RawURLEncoding.EncodeToString(public), subject: subject}, err
}

// authorization returns the header for requests to origin.
func (v *vapid) authorization(origin string) (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.since) > tokenReuse {
		v.headers = map[string]string{}
		v.since = time.Now()
	}
	header, ok := v.headers[origin]
	if ok {
		return header, nil
	}
	claims := jwt.MapClaims{"aud": origin, "sub": v.subject, "exp": time.Now().Add(tokenLife).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(v.key)
	if err != nil {
		return "", err
	}
	v.headers[origin] = "vapid t=" + token + ", k=" + v.public
	return v.headers[origin], nil
}
