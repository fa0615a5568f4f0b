package wire

import (
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/redact"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Succeed answers an invocation, and reports whether the reply left. The host
// hangs on an empty body and fails on one that is not labelled as JSON.
func Succeed(w http.ResponseWriter, logs []string) error {
	if len(logs) == 0 {
		return write(w, http.StatusOK, "application/json", []byte("{}"))
	}
	body, err := json.Marshal(struct{ Logs []string }{logs}, codec.Lenient)
	if err != nil {
		return err
	}
	err = write(w, http.StatusOK, "application/json", body)
	if err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// Fail answers with an RFC 9457 problem. To the host any such status is a failed
// invocation; an HTTP function's caller sees it whole.
func Fail(w http.ResponseWriter, status int, detail string) {
	body, _ := json.Marshal(struct { // A number and text always encode.
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, redact.Text(detail)}, codec.Lenient)
	_ = write(w, status, "application/problem+json", body) // The caller has gone, and will retry.
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) error {
	w.Header()["Content-Type"] = []string{contentType}
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, err := w.Write(body)
	return err
}

// ExitRestart is the exit status that has the host start the handler again without
// counting an error. After three exits with another failing status, the host stops.
const ExitRestart = 200

// TooLargeText begins the refusal of a request for its size. An alert looks for it.
const TooLargeText = "the request is over the limit"
