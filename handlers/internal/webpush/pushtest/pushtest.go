// Package pushtest is a push service and its browsers on loopback, for tests, the
// demo and benchmarks. It checks each request's VAPID token and decrypts its
// body, with no code in common with the sender.
package pushtest

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/onceward/onceward/handlers/internal/webpush"
)

var b64 = base64.RawURLEncoding

// Push is a message that a browser has decrypted.
type Push struct {
	Browser string // the name given to Subscribe
	Payload []byte
}

// Server is a running push service.
type Server struct {
	http  *httptest.Server
	vapid *ecdh.PrivateKey

	mu       sync.Mutex
	browsers map[string]Browser // by the path of their endpoints
	pushes   []Push
}

// Start starts a server on a free port. Close it when done.
func Start() *Server {
	s := &Server{vapid: newKey(), browsers: map[string]Browser{}}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.http.EnableHTTP2 = true
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0) // a killed app leaves handshakes unfinished
	s.http.StartTLS()
	return s
}

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

// Settings returns the settings with which an app sends to this server.
func (s *Server) Settings() map[string]string {
	return map[string]string{
		webpush.PrivateKeySetting: b64.EncodeToString(s.vapid.Bytes()),
		webpush.SubjectSetting:    "mailto:push@example.com",
		webpush.HostsSetting:      s.http.Listener.Addr().String(),
		webpush.CASetting:         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.http.Certificate().Raw})),
	}
}

// Subscribe makes a browser, and returns its subscription.
func (s *Server) Subscribe(name string) webpush.Subscription {
	b := Browser{name: name, Key: newKey(), Auth: []byte(rand.Text()[:16])}
	path := "/" + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.browsers[path] = b
	return webpush.Subscription{
		Endpoint: s.http.URL + path,
		Keys:     webpush.Keys{P256DH: b64.EncodeToString(b.Key.PublicKey().Bytes()), Auth: b64.EncodeToString(b.Auth)},
	}
}

// Expire has the server answer 410 for a subscription.
func (s *Server) Expire(sub webpush.Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.browsers, strings.TrimPrefix(sub.Endpoint, s.http.URL))
}

// Pushes returns what has been accepted so far, in order.
func (s *Server) Pushes() []Push {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pushes)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	browser, known := s.browsers[r.URL.Path]
	s.mu.Unlock()
	if !known {
		w.WriteHeader(http.StatusGone)
		return
	}
	err := s.authorize(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	payload, err := read(w, r, browser)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	s.pushes = append(s.pushes, Push{Browser: browser.name, Payload: payload})
	s.mu.Unlock()
	w.WriteHeader(http.StatusCreated)
}

func read(w http.ResponseWriter, r *http.Request, browser Browser) ([]byte, error) {
	if r.Method != http.MethodPost || r.Header.Get("TTL") == "" || r.Header.Get("Content-Encoding") != "aes128gcm" {
		return nil, errors.New("a push is a POST with a TTL, encoded as aes128gcm")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 4096))
	if err != nil {
		return nil, err
	}
	return browser.Decrypt(body)
}

func (s *Server) authorize(r *http.Request) error {
	public := s.vapid.PublicKey().Bytes()
	signed, key, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "vapid t="), ", k=")
	if key != b64.EncodeToString(public) {
		return errors.New("not the key that the browser subscribed with")
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(signed, &claims,
		func(*jwt.Token) (any, error) { return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), public) },
		jwt.WithValidMethods([]string{"ES256"}), jwt.WithAudience(s.http.URL), jwt.WithExpirationRequired())
	if err == nil && (claims.Subject == "" || time.Until(claims.ExpiresAt.Time) > 24*time.Hour) {
		return errors.New("the token needs a subject, and must expire within a day")
	}
	return err
}

func newKey() *ecdh.PrivateKey {
	key, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		panic(fmt.Sprintf("pushtest: %v", err)) // as httptest does when it cannot start
	}
	return key
}
