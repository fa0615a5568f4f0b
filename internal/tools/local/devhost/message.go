package devhost

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
)

// patience is how long a sender waits for the app to handle or store its message.
const patience = time.Minute

// ServeMessage stands in for a queue, a topic, a hub or a container, which the path
// value "entity" names. It answers once every function that reads that has taken
// the request's body. The query may give the message an id, a subject and headers.
func (h *Host) ServeMessage(w http.ResponseWriter, r *http.Request) {
	worker := h.current.Load()
	query := r.URL.Query()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxWebhookBytes))
	readers, refusal := trigger.Readers(worker.app.Manifest.Functions, r.PathValue("entity"), body)
	err = cmp.Or(err, refusal)
	switch {
	case h.opts.CoreTools != "":
		http.Error(w, "Core Tools reads only the real services: send to those, or leave out --func", http.StatusNotImplemented)
		return
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m := trigger.Message{ID: cmp.Or(query.Get("id"), uuid.NewString()), Subject: query.Get("subject"), Headers: headersIn(query), Body: body, Time: time.Now()}
	first, _ := h.sent.LoadOrStore(m.ID, m.Time) // some identities include the time
	m.Time = first.(time.Time)

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	for _, f := range readers {
		err = errors.Join(err, worker.persist(ctx, f, m))
	}
	if err != nil {
		http.Error(w, "the app could neither handle nor store it: "+err.Error(), http.StatusBadGateway)
	}
}

func headersIn(query url.Values) event.Headers {
	headers := event.Headers{Key: query.Get("key"), CorrelationID: query.Get("correlationId"), ContentType: query.Get("contentType"), Properties: map[string]string{}}
	for _, property := range query["property"] {
		name, value, _ := strings.Cut(property, "=")
		headers.Properties[name] = value
	}
	return headers
}
