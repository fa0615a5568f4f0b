package services_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

// cloud is one loopback server that plays every Azure service. Its transport
// dials that server whatever host a request names.
type cloud struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string // "host/path?query authorization"
}

func newCloud(t *testing.T) *cloud {
	// No test may come by the identity of the machine that runs it.
	t.Setenv("IDENTITY_ENDPOINT", "")
	t.Setenv("PATH", t.TempDir())
	c := new(cloud)
	c.Server = httptest.NewTLSServer(c)
	t.Cleanup(c.Close)
	return c
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch path, login := r.URL.Path, "https://"+r.Host+"/tenant"; {
	case path == "/msi/token":
		if r.Header.Get("X-Identity-Header") != "proof" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"%s%s@%s","resource":"%[3]s","expires_on":"%d"}`,
			r.FormValue("client_id"), r.FormValue("mi_res_id"), r.FormValue("resource"), time.Now().Add(time.Hour).Unix())
		return
	case strings.Contains(path, "openid-configuration"), strings.Contains(path, "/discovery/"):
		fmt.Fprintf(w, `{"token_endpoint":"%s/oauth2/token","authorization_endpoint":"%[1]s/authorize","issuer":"%[1]s/v2.0",
			"tenant_discovery_endpoint":"%[1]s/v2.0/.well-known/openid-configuration"}`, login)
		return
	case path == "/tenant/oauth2/token":
		resource, _, _ := strings.Cut(r.FormValue("scope"), "/.default")
		fmt.Fprintf(w, `{"access_token":"%s:%s@%s","expires_in":3600}`, r.FormValue("client_id"), r.FormValue("client_secret"), resource)
		return
	}

	c.mu.Lock()
	c.seen = append(c.seen, r.Host+r.RequestURI+" "+r.Header.Get("Authorization")+r.Header.Get("aeg-sas-key"))
	c.mu.Unlock()
	switch {
	case strings.HasSuffix(r.URL.Path, ":send"):
		w.WriteHeader(http.StatusAccepted)
	case r.FormValue("comp") == "batch": // each delete inside carries its own authorization
		body, _ := io.ReadAll(r.Body)
		code := "AuthenticationFailed"
		proof := r.Header.Get("Authorization")
		if strings.HasPrefix(proof, "SharedKey") {
			proof = "SharedKey" // signed anew for each
		}
		if strings.Contains(string(body), cmp.Or(proof, "sig="+url.QueryEscape(r.FormValue("sig")))) {
			code = "BlobNotFound"
		}
		w.Header().Set("Content-Type", "multipart/mixed; boundary=b")
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, "--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 404 X\r\nx-ms-error-code: %s\r\n\r\n\r\n--b--", code)
	case r.Method == http.MethodGet:
		w.Header().Set("ETag", "v1")
		fmt.Fprint(w, `{"odata.etag":"v1","PartitionKey":"p","RowKey":"r"}`)
	}
}

func (c *cloud) open(t *testing.T, settings env) *services.Services {
	t.Helper()
	transport := endpoint.NewTransport()
	transport.Proxy = nil
	transport.TLSClientConfig = c.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	transport.TLSClientConfig.ServerName = "127.0.0.1"
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", c.Listener.Addr().String())
	}
	s, err := services.OpenOver(settings.get, transport)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

var partition = store.Partition{Table: "rows", Key: "p"}

// use makes one request of each service that s has, and checks them in order
// against want: patterns in which * stands for any text.
func (c *cloud) use(t *testing.T, s *services.Services, want ...string) {
	t.Helper()
	_, err := s.Store.Get(t.Context(), partition, "r")
	must(t, err)
	if s.Blobs != nil {
		outcomes, err := s.Blobs.Delete(t.Context(), "files", []blobs.Target{{Name: "a"}})
		must(t, err)
		must(t, outcomes[0])
	}
	if topic := s.Publishers[services.EventGrid]; topic != nil {
		must(t, topic.Publish(t.Context(), []event.Event{{ID: "1", Source: "s", Type: "t"}}))
	}
	if s.Broadcaster != nil {
		must(t, s.Broadcaster.Broadcast(t.Context(), "g", []byte("1")))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	got := strings.Join(c.seen, "\n")
	if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.Join(want, "\n")), `\*`, ".*") + "$").MatchString(got) {
		t.Errorf("requests:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
	}
	c.seen = nil
}

var must = testenv.Must
