package dev

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/host/route"
	"github.com/onceward/onceward/internal/tools/terminal"
)

const (
	// PublishPath is where dev serves Event Grid's publish API.
	PublishPath = "/api/events"
	// MessagePath takes a message for the queue, topic, hub or container whose name follows it.
	MessagePath = "/messages/"
	// SendSource is the source of an event that a person sends, so that repeating its id makes a duplicate.
	SendSource = "/onceward/send"
	// TopicKey is the key that dev gives the app. The local topic takes any.
	TopicKey = "bG9jYWw="
)

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+PublishPath, s.Grid)
	mux.HandleFunc("GET "+TakenPath, s.serveTaken)
	mux.Handle("/runtime/webhooks/{extension}", s.Host)
	mux.HandleFunc("POST "+MessagePath+"{entity...}", s.Host.ServeMessage)
	mux.HandleFunc("PUT /blobs/{container}/{name...}", s.upload)
	if s.opts.Dashboard != nil {
		mux.Handle("/", s.opts.Dashboard(s))
	}
	return LocalOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		publishing := r.Method == http.MethodPost && r.URL.Path == PublishPath
		if route.IsUnder(r.URL.Path) && !publishing {
			s.Host.ServeHTTP(w, r) // The mux would clean the path, and mind its case.
			return
		}
		mux.ServeHTTP(w, r)
	}))
}

// upload stores a blob and raises BlobCreated for it.
func (s *Server) upload(w http.ResponseWriter, r *http.Request) {
	err := s.Grid.Upload(r.Context(), s.Services.Blobs, r.PathValue("container"), r.PathValue("name"), r.Body)
	switch {
	case errors.Is(err, blobs.ErrInvalid):
		http.Error(w, terminal.Line(err.Error()), http.StatusBadRequest)
	case err != nil:
		http.Error(w, terminal.Line(err.Error()), http.StatusInternalServerError)
	default:
		w.WriteHeader(http.StatusCreated)
	}
}

// LocalOnly guards a handler that listens on loopback and asks for no key from
// the web pages that a developer has open. It refuses a request for any other
// host name, which is how DNS rebinding arrives, and a change from another origin.
func LocalOnly(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !endpoint.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "this server answers only to localhost and 127.0.0.1", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
