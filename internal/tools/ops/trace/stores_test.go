package trace_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
	"github.com/onceward/onceward/internal/tools/ops/trace"
	"github.com/onceward/onceward/store"
)

func TestCommandAndPageOnEveryStore(t *testing.T) {
	for name, options := range optest.Stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := optest.Start(t, options(t))
			id := "<b>cart\x1b[2J\n" + time.Now().Format("150405.000000") // Azurite serves every test
			shop.Send("cart.abandoned", id)
			shop.Await("SendReminder", layout.Pending, 1)
			run := func(wantExit int, args ...string) string {
				t.Helper()
				var out strings.Builder
				if exit := cli.Run(t.Context(), append([]string{"trace", "--data", shop.Data}, args...), &out, &out); exit != wantExit {
					t.Fatalf("trace %q exited with %d:\n%s", args, exit, &out)
				}
				return out.String()
			}
			holds := func(text string, parts ...string) {
				t.Helper()
				for _, part := range parts {
					if !strings.Contains(text, part) || strings.Contains(text, "<b>cart\x1b") {
						t.Errorf("want %q and the id only as text in:\n%s", part, text)
					}
				}
			}

			holds(run(0, id), `event <b>cart?[2J\n`, `PlanReminder  commit "plan" in tallies/<b>cart\x1b`, "scheduled job tallies/", "now pending")
			var traced trace.Trace
			must(t, json.Unmarshal([]byte(run(0, "--json", id)), &traced))
			job := traced.Work[0].Entries[0].Caused[0]
			holds(run(0, job.ID), `PlanReminder  caused it in commit "plan"`)
			holds(run(1, "nobody's"), "Found nothing", "older than what is kept")
			holds(run(1, "--json", "nobody's"), `"found": false`, `"work": []`)

			pages := httptest.NewServer(dashboard.InDev(shop.Server))
			defer pages.Close()
			get := func(path, id string) (page string) {
				testenv.Eventually(t, "the page", func() bool {
					reply, err := http.Get(pages.URL + path + "?id=" + url.QueryEscape(id))
					must(t, err)
					defer reply.Body.Close()
					body, err := io.ReadAll(reply.Body)
					page = string(body)
					return err == nil && !strings.Contains(page, `http-equiv="refresh"`)
				})
				return page
			}
			holds(get("/jobs", id), "&lt;b&gt;cart", "commit &#34;plan&#34;", "SendReminder") // the search box
			holds(get("/job", job.ID), `href="/trace?id=`)
			holds(get("/trace", "nobody's"), "older than what is kept")
		})
	}
}

// slowScan takes a millisecond for each row.
type slowScan struct{ listed }

func (s slowScan) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return func(yield func(store.TableRow, error) bool) {
		s.listed.ScanTable(ctx, r)(func(row store.TableRow, err error) bool {
			time.Sleep(time.Millisecond) // on the bubble's clock
			return yield(row, err)
		})
	}
}

func TestPageShowsProgressOnALargeStore(t *testing.T) {
	inShop(t, func(s *shop) {
		s.on.Store = slowScan{s.on.Store.(listed)}
		s.commits("Reserve", placed, nil)
		s.start()
		for i := range 2500 {
			s.deliver("Reserve", placed, fmt.Sprint("e", i), "o")
		}
		pages := dashboard.New(s.on, "a test", func(context.Context) (manifest.Manifest, error) { return s.Manifest, nil })
		for _, want := range []string{"rows read so far", "commit &#34;reserve&#34;"} {
			reply := httptest.NewRecorder()
			pages.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://127.0.0.1/trace?id=e7", nil))
			if !strings.Contains(reply.Body.String(), want) {
				s.Errorf("want %q in:\n%s", want, reply.Body)
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestAnOldReadingNeverSaysThatNothingExists(t *testing.T) {
	inShop(t, func(s *shop) {
		s.on.Store = slowScan{s.on.Store.(listed)}
		s.commits("Reserve", placed, nil)
		s.start()
		for i := range 2100 {
			s.deliver("Reserve", placed, fmt.Sprint("e", i), "o")
		}
		pages := dashboard.New(s.on, "a test", func(context.Context) (manifest.Manifest, error) { return s.Manifest, nil })
		// browse reloads a page as a browser would, and returns all that it has shown.
		browse := func(path string) (shown string) {
			for range 20 {
				reply := httptest.NewRecorder()
				pages.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://127.0.0.1"+path, nil))
				shown += reply.Body.String()
				if !strings.Contains(reply.Body.String(), `http-equiv="refresh"`) {
					return shown
				}
				time.Sleep(time.Second)
			}
			s.Fatalf("%s reloads for ever", path)
			return ""
		}
		for id, path := range map[string]string{"traced": "/trace?id=traced", "sought": "/jobs?id=sought"} {
			if !strings.Contains(browse(path), "Found nothing") {
				s.Errorf("%s finds what has not been sent", path)
			}
			s.deliver("Reserve", placed, id, "o")
			shown := browse(path)
			denied := strings.Contains(shown, "Found nothing") || strings.Contains(shown, "No task mentions")
			if denied || !strings.Contains(shown, "commit &#34;reserve&#34;") {
				s.Errorf("%s shows:\n%s", path, shown)
			}
		}
	})
}
