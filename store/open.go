package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

// openers holds a func(url string) (Store, error) for each registered scheme.
var openers sync.Map

// backends names the package that registers each of Onceward's own schemes.
var backends = map[string]string{"sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}

// Register makes Open hand URLs that start with scheme and a colon to open.
// Backends call it from init, so an app links only those that it imports.
// It panics if the scheme is taken.
func Register(scheme string, open func(url string) (Store, error)) {
	_, taken := openers.LoadOrStore(strings.ToLower(scheme), open)
	if taken {
		panic(fmt.Sprintf("store: scheme %q is registered twice", scheme))
	}
}

// Open returns the store that url names, such as sqlite:data/app.db or
// postgres://host/database. It does no I/O. Its errors never quote the URL,
// which may hold a password.
func Open(url string) (Store, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(url), ":")
	scheme = strings.ToLower(scheme)
	open, known := openers.Load(scheme)
	if ok && known {
		return open.(func(string) (Store, error))(scheme + ":" + rest)
	}
	pkg, known := backends[scheme]
	if ok && known {
		return nil, fmt.Errorf(`the %s store is not linked into this app: add import _ "github.com/onceward/onceward/store/%[1]s"`, pkg)
	}
	return nil, errors.New("the store URL has an unknown scheme: write sqlite:PATH or postgres://HOST/DATABASE, or import the package that registers it")
}
