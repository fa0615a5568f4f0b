package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// address is where the first instance itself listens.
func (f *fleet) address() (address string, err error) {
	err = f.until("the app's port", func() (bool, error) {
		reply := f.post(0, "/api/port", "")
		address = "127.0.0.1:" + reply.Body.String()
		return reply.Code == http.StatusOK, nil
	})
	return address, err
}

// sweeps fires the sweep over a new connection, and reports whether it succeeded.
func (f *fleet) sweeps(address string) bool {
	reply, err := harness.Fetch(f.ctx, harness.OneOff, http.MethodPost, "http://"+address+"/"+manifest.SweepFunction, []byte("{}"))
	return err == nil && reply.Status == http.StatusOK
}

// crowd is connections that say something, or nothing, and then stay open until the app closes them.
type crowd struct {
	all     sync.Map
	reading sync.WaitGroup
}

// gather opens connections until there are n, or the app stops listening.
func (f *fleet) gather(address string, n int, says func() io.Reader) (*crowd, error) {
	c := &crowd{}
	_, err := f.each(n, 64, func(int) error {
		conn, err := new(net.Dialer).DialContext(f.ctx, "tcp", address)
		if err != nil {
			return err
		}
		c.all.Store(conn, true)
		c.reading.Go(func() {
			_, _ = conn.Read(make([]byte, 1)) // an answer, or the end
			_ = conn.Close()
		})
		_, _ = io.Copy(conn, says()) // the app may hang up
		return nil
	})
	if err != nil {
		err = f.target(false, "every connection is taken: "+err.Error())
	}
	return c, err
}

func (c *crowd) leave() {
	for conn := range c.all.Range {
		_ = conn.(net.Conn).Close()
	}
	c.reading.Wait()
}

// stalledBodies sends one function requests that stop after so many MiB.
func stalledBodies(mib int) strain {
	return func(f *fleet, bodies int) (string, error) {
		address, err := f.address()
		if err != nil {
			return "", err
		}
		says := func() io.Reader {
			return io.MultiReader(strings.NewReader(fmt.Sprintf("POST /Odd HTTP/1.1\r\nHost: app\r\nContent-Length: %d\r\n\r\n{", mib<<20+2)), filler(mib))
		}
		stalled, err := f.gather(address, bodies, says)
		defer stalled.leave()
		began := time.Now()
		swept := f.sweeps(address)
		live := f.live(3 * time.Second)
		stalled.reading.Wait()
		cutOff := time.Since(began)
		if err != nil || f.together {
			return "", err
		}
		recovered := f.deliver(0, "Odd", order{}, "")

		stalled, err = f.gather(address, 1, says)
		defer stalled.leave()
		began = time.Now()
		f.hosts[0].Close()
		stopping := time.Since(began)
		found := fmt.Sprintf("cut off after %s; %d of another function's events refused; with one stalled, stopping took %s", short(cutOff), len(live.failed), short(stopping))
		return found, cmp.Or(err, f.target(swept && recovered && len(live.failed) == 0 && cutOff < 12*time.Second && stopping < 4*time.Second,
			"the sweep and other functions are served, the room is back in 12 s, and stopping takes under 4 s"))
	}
}

func idleConnections(f *fleet, connections int) (string, error) {
	address, err := f.address()
	if err != nil {
		return "", err
	}
	idle, err := f.gather(address, connections, func() io.Reader { return http.NoBody })
	defer idle.leave()
	var sweep tally
	sweep.time(func() bool { return f.sweeps(address) })
	live := f.live(2 * time.Second)
	found := fmt.Sprintf("a sweep behind them took %s; %d live events refused", short(sweep.ok.at(0)), len(live.failed))
	return found, cmp.Or(err, f.target(len(sweep.failed)+len(live.failed) == 0, "the sweep and live events are served"))
}

// stuckHandlers sends events of 50 KB to a function that never returns, 300 a second.
func stuckHandlers(f *fleet, events int) (string, error) {
	note := `,"note":"` + strings.Repeat("x", 50_000) + `"`
	f.atRate(events, time.Duration(events)*time.Second/300, func(int) bool { return f.deliver(0, "Stick", order{}, note) })
	err := f.until("the instance to serve again", func() (bool, error) { return f.deliver(0, "Live", order{}, ""), nil })
	reports, unread := f.numbers(`SELECT row_key, 1 FROM onceward_rows WHERE row_key LIKE 'overrun|%'`)
	found := fmt.Sprintf("the process asked to be replaced %d times, and reported its handlers", f.replaced.Load())
	return found, cmp.Or(err, unread, f.target(f.replaced.Load() > 0 && len(reports) > 0, "it reports them, and is replaced"))
}
