package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

var (
	// These only guard against going backwards, because the host spends far more on an event than the app does.
	dispatchSmall = dispatch(1, 0.85)
	dispatchLarge = dispatch(63, 3)
)

const (
	connections = 32
	// firstNumber makes every order's number as wide as the next, so that one can overwrite another.
	firstNumber = 100_000_000_000
)

// dispatch's size is the milliseconds for which a run lasts.
func dispatch(kilobytes int, times float64) comparison {
	return comparison{
		name: fmt.Sprintf("dispatch-%dk", kilobytes), title: fmt.Sprintf("Dispatch, %d KB requests", kilobytes),
		full: 1500, quick: 120,
		targets: []target{{metric: throughput, times: times}},
		prepare: func(ctx context.Context, s *stage) (contenders []contender, err error) {
			for _, name := range []string{oncewardServer, typedServer, sampleServer, floorServer} {
				l := newLoad(kilobytes * 1000)
				err := l.start(ctx, s, name)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", name, err)
				}
				contenders = append(contenders, contender{name: name, aside: name == sampleServer || name == floorServer, run: l.run})
			}
			return contenders, nil
		},
	}
}

// load sends one server orders that differ only in their number.
type load struct {
	request []byte
	numbers []int // where in request the number is written
	items   int   // in each order

	server   *process
	decodes  bool
	duration time.Duration
	next     atomic.Int64
	sent     tally
}

// newLoad takes the smallest order whose request body has at least size bytes.
func newLoad(size int) *load {
	var o order
	var body []byte
	for lines := 0; len(body) < size; lines++ {
		o = newOrder(firstNumber, lines)
		body = invocation(newEvent(placed, firstNumber, o))
	}
	l := &load{items: o.reservation().Items}
	l.request = fmt.Appendf(nil, "POST /%s HTTP/1.1\r\nHost: 127.0.0.1\r\n"+
		"%s: %s\r\nX-Azure-Functions-HostVersion: 4.1037.0.0\r\nUser-Agent: Azure-Functions-Host/4.1037.0.0\r\n"+
		"Transfer-Encoding: chunked\r\nContent-Type: application/json; charset=utf-8\r\n\r\n%x\r\n%s\r\n0\r\n\r\n",
		function, wire.InvocationHeader, guid, len(body), body)
	for at := range l.request {
		if bytes.HasPrefix(l.request[at:], []byte(strconv.Itoa(firstNumber))) {
			l.numbers = append(l.numbers, at)
		}
	}
	return l
}

// start launches the server, and warms it up.
func (l *load) start(ctx context.Context, s *stage, server string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := s.closers.TempDir("onceward-compare-")
	if err != nil {
		return err
	}
	l.server, err = launch(ctx, exec.Command(self), serverSetting+"="+server, settings.Store+"=sqlite:"+filepath.Join(dir, "rows.db"))
	if err != nil {
		return err
	}
	s.closers.AddFunc(l.server.Kill)
	l.decodes = server != floorServer
	l.duration = time.Duration(s.size) * time.Millisecond
	return l.send(ctx, l.duration/4)
}

func (l *load) run(ctx context.Context) (figures, error) {
	cpuBefore, _, err := l.server.usage()
	if err != nil {
		return nil, err
	}
	sentBefore := l.sent.requests.Load()
	began := time.Now()
	err = l.send(ctx, l.duration)
	if err != nil {
		return nil, err
	}
	took := time.Since(began)
	sent := float64(l.sent.requests.Load() - sentBefore)
	cpu, _, err := l.server.usage()
	if err != nil {
		return nil, err
	}
	handled, err := l.server.get(ctx, "/api/tally")
	if err == nil && handled != l.sent.String() {
		err = fmt.Errorf("it was sent %s, but handled %s", &l.sent, handled)
	}
	return figures{throughput: sent / took.Seconds(), serverCPU: float64((cpu - cpuBefore).Microseconds()) / sent}, err
}

// send keeps one request under way on each connection. It writes ready-made
// bytes, since an http.Client would cost as much CPU as the servers that it measures.
func (l *load) send(ctx context.Context, duration time.Duration) error {
	end := time.Now().Add(duration)
	return harness.InParallel(ctx, connections, connections, func(ctx context.Context, _ int) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.server.address)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		request := bytes.Clone(l.request)
		replies := bufio.NewReader(conn)
		for more := true; more; more = time.Now().Before(end) {
			number := firstNumber + l.next.Add(1)
			for _, at := range l.numbers {
				strconv.AppendInt(request[:at], number, 10)
			}
			_, err := conn.Write(request)
			if err != nil {
				return err
			}
			// Every server answers {}, and no header has a brace.
			reply, err := replies.ReadSlice('}')
			if err != nil || !bytes.HasPrefix(reply, []byte("HTTP/1.1 200 ")) {
				return fmt.Errorf("it answered %q (%v)", reply, err) //nolint:errorlint // it may be nil
			}
			if l.decodes {
				l.sent.add(int(number), l.items)
			} else {
				l.sent.add(0, 0)
			}
		}
		return nil
	})
}
