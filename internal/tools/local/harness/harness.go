// Package harness is what the programs that run an app on this machine share:
// dev, the demo, the benchmarks and the commands that talk to them.
package harness

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Closers stops what was started, in the opposite order. The zero value is ready to use.
type Closers struct{ funcs []func() error }

// Add has Close call f.
func (c *Closers) Add(f func() error) { c.funcs = append(c.funcs, f) }

// AddFunc is Add for a function that cannot fail.
func (c *Closers) AddFunc(f func()) { c.Add(func() error { f(); return nil }) }

// TempDir makes a folder that Close removes.
func (c *Closers) TempDir(prefix string) (string, error) {
	dir, err := os.MkdirTemp("", prefix)
	c.Add(func() error { return os.RemoveAll(dir) })
	return dir, err
}

// Serve returns the URL of a loopback server that Close stops.
func (c *Closers) Serve(h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	c.AddFunc(server.Close)
	return server.URL
}

// Close calls each function once, and returns all their errors.
func (c *Closers) Close() (err error) {
	for _, f := range slices.Backward(c.funcs) {
		err = errors.Join(err, f())
	}
	c.funcs = nil
	return err
}

// Sleep waits for d, or returns why ctx ended.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Until polls done at the interval, until it is true, it fails or ctx ends.
func Until(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		err = Sleep(ctx, interval)
		if err != nil {
			return err
		}
	}
}

// InParallel calls do for 0 to n-1, width at a time, until one call fails.
func InParallel(ctx context.Context, n, width int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range width {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				err := do(ctx, i)
				if err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// Reply is an answer that has been read whole. It is zero if there was none.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// OneOff is a transport that uses no proxy, and keeps no connection.
var OneOff = &http.Transport{DisableKeepAlives: true}

// Fetch makes one request, and follows no redirect. Headers are names and values in turn.
func Fetch(ctx context.Context, via http.RoundTripper, method, url string, body []byte, headers ...string) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := via.RoundTrip(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // what answers on a port may be any program
	return Reply{resp.StatusCode, resp.Header, answer}, err
}
