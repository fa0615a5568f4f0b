package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
)

// sendFile runs send on a file, and returns the body that it posted and what it complained of.
func sendFile(t *testing.T, content string, args ...string) (posted []byte, complaint string) {
	t.Helper()
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
		}
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	testenv.Must(t, err)
	path := filepath.Join(t.TempDir(), "data")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	var stderr strings.Builder
	code := cli.Run(t.Context(), append([]string{"send", "placed", "@" + path, "--port", address.Port()}, args...), io.Discard, &stderr)
	if code != 0 {
		return nil, stderr.String()
	}
	return <-bodies, ""
}

func TestSendPassesAMessagesBytesOn(t *testing.T) {
	for _, body := range []string{"\xff\xfe\x00\xd8\x01", "\ufeffcaf\xe9\r\n"} {
		posted, complaint := sendFile(t, body, "--message")
		if string(posted) != body {
			t.Errorf("%q arrived as %q %s", body, posted, complaint)
		}
	}
}

func TestSendPublishesACapturedEventAsItIs(t *testing.T) {
	const (
		cloud = `{"specversion":"1.0","id":"e1","source":"/shop","type":"placed","subject":"s","data":{"n":1}}`
		grid  = `{"id":"e2","subject":"","eventType":"Placed","eventTime":"2027-01-01T00:00:00Z","dataVersion":"2","data":{"n":2}}`
	)
	for _, c := range []struct{ content, id, want string }{
		{cloud, "", `e1 /shop s v {"n":1};`},
		{cloud, "again", `again /shop s v {"n":1};`},
		{"[" + cloud + ",\r\n" + grid + "]", "", `e1 /shop s v {"n":1};e2 /onceward/send  v2 {"n":2};`},
		{`{"id":"o1","type":"placed","data":3}`, "own", `own /onceward/send  v {"id":"o1","type":"placed","data":3};`},
		{strings.Replace(cloud, "placed", "shipped", 1), "", `a whole event of the type "shipped"`},
		{"[" + cloud + "," + grid + "]", "one", "cannot share one --id"},
		{"[" + cloud + ",{}]", "", `number 2 is not an event`},
	} {
		posted, got := sendFile(t, c.content, "--id="+c.id)
		var events []event.Event
		if posted != nil {
			testenv.Must(t, json.Unmarshal(posted, &events))
		}
		for _, e := range events {
			got += fmt.Sprintf("%s %s %s v%s %s;", e.ID, e.Source, e.Subject, e.DataVersion, e.Data)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.content, got, c.want)
		}
	}
}
