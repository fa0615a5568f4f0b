package pgserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"path/filepath"
	"time"
)

// TLS is the setting that makes a server accept TLS, with a self-signed certificate.
const TLS = "ssl = on"

// CertifiedName is the one host name in that certificate. Nothing resolves it: a test must lead it to the server.
const CertifiedName = "shop.postgres.database.azure.com"

// Certificate returns the path of that certificate.
func (s *Server) Certificate() string { return filepath.Join(s.dir, "data", "server.crt") }

func (s *Server) writeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{DNSNames: []string{CertifiedName}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	write := func(name, kind string, der []byte) error {
		return s.owner.write(filepath.Join(s.dir, "data", name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return errors.Join(certificateErr, privateErr, write("server.crt", "CERTIFICATE", certificate), write("server.key", "PRIVATE KEY", private))
}
