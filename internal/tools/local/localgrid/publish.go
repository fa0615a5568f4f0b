package localgrid

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	maxRequestBytes  = 1_536_000 // where Azure really cuts off; it documents 1 MB
	maxRequestEvents = 5000
)

var errTooLarge = errors.New("too large")

// ServeHTTP is the publish API, at whatever path it is mounted. It takes either
// schema, and any key, SAS or token. One invalid event fails the whole request.
func (g *Grid) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed", errors.New("publish events with POST"))
		return
	}
	messages, err := readRequest(w, r)
	switch {
	case errors.Is(err, errTooLarge):
		refuse(w, http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", err)
	case err != nil:
		refuse(w, http.StatusBadRequest, "InputJsonInvalid", err)
	default:
		err := g.ask(r.Context(), request{messages: messages})
		if err != nil {
			refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable", err)
		}
	}
}

func readRequest(w http.ResponseWriter, r *http.Request) ([]message, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	_, ok := errors.AsType[*http.MaxBytesError](err)
	if ok {
		return nil, fmt.Errorf("the request is %w: the limit is 1 MB", errTooLarge)
	} else if err != nil {
		return nil, err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	events := []jsontext.Value{body}
	isArray := bytes.HasPrefix(body, []byte("["))
	if isArray {
		err = json.Unmarshal(body, &events, jsontext.AllowDuplicateNames(true))
	} else {
		err = json.Unmarshal(body, new(jsontext.Value), jsontext.AllowDuplicateNames(true))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the body is not JSON: %w", err)
	case len(events) == 0:
		return nil, errors.New("the request holds no events")
	case len(events) > maxRequestEvents:
		return nil, fmt.Errorf("the request is %w: it has %d events, and the limit is %d", errTooLarge, len(events), maxRequestEvents)
	}
	s := schemaOf(r.Header.Get("Content-Type"), events[0])
	if s == eventGrid && !isArray {
		return nil, errors.New(`events in the Event Grid schema must be in an array, and a CloudEvent needs "specversion"`)
	}
	messages := make([]message, len(events))
	for i, raw := range events {
		messages[i], err = readEvent(raw, s)
		if err != nil {
			return nil, fmt.Errorf("event %d: %w", i, err)
		}
	}
	return messages, nil
}

// schemaOf stands in for the input schema that a real topic is created with.
func schemaOf(contentType string, first []byte) schema {
	if strings.HasPrefix(strings.ToLower(contentType), "application/cloudevents") {
		return cloudEvents
	}
	for m, err := range codec.Members(first) {
		if err == nil && m.Name == "specversion" {
			return cloudEvents
		}
	}
	return eventGrid
}

// refuse answers in the shape of Azure's errors.
func refuse(w http.ResponseWriter, status int, code string, cause error) {
	type detail struct {
		Code    string   `json:"code"`
		Message string   `json:"message"`
		Details []detail `json:"details,omitempty"`
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, map[string]detail{"error": {
		Code:    strings.ReplaceAll(http.StatusText(status), " ", ""),
		Message: cause.Error(),
		Details: []detail{{Code: code, Message: cause.Error()}},
	}}, jsontext.AllowInvalidUTF8(true))
}
