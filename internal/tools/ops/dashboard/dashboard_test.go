package dashboard_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestMain(m *testing.M) { optest.Main(m) }

var must = testenv.Must

func TestUIServesOnlyThisMachinesOwnPages(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{})
	shop.Break("ReserveStock", "rejects")
	shop.Send("order.placed", "one")
	shop.Await("", layout.Quarantined, 1)

	ctx, interrupt := context.WithCancel(t.Context())
	output, written := io.Pipe()
	exit := make(chan int)
	go func() { exit <- cli.Run(ctx, []string{"ui", "--port", "0", "--data", shop.Data}, written, written) }()
	line, _ := bufio.NewReader(output).ReadString('\n')
	base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line)
	if base == "" {
		t.Fatal(line)
	}
	for _, c := range []struct {
		method, path, header, value string
		status                      int
		text                        string
	}{
		{"GET", "/", "Accept", "*/*", 200, "its only effect is one commit"}, // from the store, with no source at hand
		{"GET", "/", "Host", "rebound.example", 403, ""},
		{"POST", "/discard", "Origin", "https://elsewhere.example", 403, ""},
		{"POST", "/discard", "Sec-Fetch-Site", "same-site", 403, ""},
		{"GET", "/discard?id=one", "Accept", "*/*", 405, ""},
		{"POST", "/send", "Accept", "*/*", 404, ""},
		{"GET", "/job?id=%3Cb%3E", "Accept", "*/*", 404, "&lt;b&gt;"},
		{"GET", "/jobs?page=-9&group=%00", "Accept", "*/*", 200, "No task"},
		{"POST", "/resolve", "Referer", base + "//elsewhere.example/..", 200, "does not say whether it happened"},
	} {
		request, err := http.NewRequestWithContext(ctx, c.method, base+c.path, strings.NewReader("id=one"))
		must(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if request.Header.Set(c.header, c.value); c.header == "Host" {
			request.Host = c.value
		}
		client := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if next.URL.Host != request.URL.Host {
				return http.ErrUseLastResponse
			}
			return nil
		}}
		response, err := client.Do(request)
		must(t, err)
		page, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(string(page), c.text) {
			t.Errorf("%+v: got %d: %s", c, response.StatusCode, page)
		}
		if policy := response.Header.Get("Content-Security-Policy"); c.status == http.StatusOK && !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%s has the policy %q", c.path, policy)
		}
	}
	if len(shop.Rows("", layout.Quarantined)) != 1 {
		t.Error("a refused request changed the job")
	}
	if interrupt(); <-exit != 0 {
		t.Error("ui failed when it was interrupted")
	}
}
