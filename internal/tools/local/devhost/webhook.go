package devhost

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

const maxWebhookBytes = 16 << 20

// webhook is the Event Grid extension's endpoint.
func (h *Host) webhook(w http.ResponseWriter, r *http.Request) {
	worker := h.current.Load()
	name := r.URL.Query().Get("functionName")
	functions := worker.app.Manifest.Functions
	i := slices.IndexFunc(functions, func(f manifest.Function) bool {
		return f.Name == name && trigger.Of(f).EventGrid
	})
	kind := strings.ToLower(r.Header.Get("Aeg-Event-Type"))
	switch {
	case i < 0:
		http.Error(w, "cannot find function: '"+name+"'", http.StatusNotFound)
	case r.Method == http.MethodOptions:
		w.Header().Set("Webhook-Allowed-Origin", cmp.Or(r.Header.Get("Webhook-Request-Origin"), "eventgrid.azure.net"))
	case kind == "unsubscribe":
		w.WriteHeader(http.StatusAccepted)
	case kind != "notification" && kind != "subscriptionvalidation":
		http.Error(w, "the header aeg-event-type must be Notification, SubscriptionValidation or Unsubscribe", http.StatusBadRequest)
	default:
		events, err := readEvents(http.MaxBytesReader(w, r.Body, maxWebhookBytes))
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError) // the real host lets the exception escape
		case kind == "notification":
			w.WriteHeader(worker.notify(r, functions[i], events))
		default:
			validate(w, events)
		}
	}
}

func readEvents(r io.Reader) (events []jsontext.Value, err error) {
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if jsontext.Value(body).Kind() == '{' {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	err = json.Unmarshal(body, &events, codec.Lenient)
	return events, err
}

func validate(w http.ResponseWriter, events []jsontext.Value) {
	if len(events) == 0 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	code, _ := wire.Lookup(events[0], "data", "validationCode")
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Write([]byte(`{"validationResponse":` + string(wire.Quote(code)) + `}`))
}

// notify returns the webhook's status. One failure fails the whole delivery.
func (w *worker) notify(r *http.Request, f manifest.Function, events []jsontext.Value) int {
	_, err := w.await(r.Context())
	if err != nil {
		return http.StatusServiceUnavailable
	}
	messages := make([]trigger.Message, len(events))
	for i, e := range events {
		messages[i].ID, _ = wire.Lookup(e, "id")
		messages[i].Body = reserialise(e)
	}
	size := 1
	if f.BatchSize > 0 {
		size = max(len(messages), 1) // the host takes a delivery whole, whatever its size
	}
	var parallel errgroup.Group
	for batch := range slices.Chunk(messages, size) {
		parallel.Go(func() error { return w.invoke(r.Context(), f, batch...) })
	}
	if parallel.Wait() != nil {
		return http.StatusInternalServerError
	}
	return http.StatusAccepted
}

// reserialise returns valid JSON as the host passes it on: compact, with
// integers intact and every other number rounded through a double.
func reserialise(raw jsontext.Value) jsontext.Value {
	_ = raw.Compact()
	var out []byte
	copied := 0
	dec := jsontext.NewDecoder(bytes.NewBuffer(raw), codec.Lenient)
	for {
		if dec.PeekKind() != '0' {
			_, err := dec.ReadToken()
			if err != nil {
				return append(out, raw[copied:]...)
			}
			continue
		}
		number, err := dec.ReadValue()
		if err != nil {
			return raw
		}
		f, err := strconv.ParseFloat(string(number), 64)
		if err == nil && bytes.ContainsAny(number, ".eE") {
			end := int(dec.InputOffset())
			out = append(append(out, raw[copied:end-len(number)]...), formatDouble(f)...)
			copied = end
		}
	}
}

// formatDouble writes f as .NET's JSON library does: 1.0, 0.25, 1E+21.
func formatDouble(f float64) string {
	scientific := strconv.FormatFloat(f, 'E', -1, 64)
	mantissa, _, _ := strings.Cut(strings.TrimPrefix(scientific, "-"), "E")
	digits := len(strings.Replace(mantissa, ".", "", 1))
	size := math.Abs(f)
	if size != 0 && (size < 1e-4 || size >= math.Pow10(max(digits, 15))) {
		return scientific
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
