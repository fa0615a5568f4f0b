package app

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store/memory"
)

// share is how many requests one function may have.
const share = 1536

// served is an instance behind its server, on pipes, so that it runs on a fake clock.
type served struct {
	*testing.T
	in      *Instance
	dialled chan net.Conn
	closed  chan struct{}
	stop    context.CancelFunc
	ended   chan error
	console atomic.Int64 // how long its next line takes
	release func()       // lets the handlers of "stuck" return
}

func (s *served) Accept() (net.Conn, error) {
	select {
	case c := <-s.dialled:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *served) Write(line []byte) (int, error) {
	time.Sleep(time.Duration(s.console.Swap(0)))
	return len(line), nil
}

func (s *served) Close() error   { close(s.closed); return nil }
func (s *served) Addr() net.Addr { return &net.TCPAddr{} }

func withServer(t *testing.T, test func(*served)) {
	withInstance(t, func(s *served) {
		var (
			ctx     context.Context
			serving sync.WaitGroup
		)
		ctx, s.stop = context.WithCancel(s.Context())
		serving.Go(func() { s.ended <- s.in.serve(ctx, s) })
		defer serving.Wait()
		defer s.stop()
		defer s.release()
		test(s)
	})
}

// withInstance runs a test on an instance that nothing serves yet.
func withInstance(t *testing.T, test func(*served)) {
	synctest.Test(t, func(t *testing.T) {
		released := make(chan struct{})
		s := &served{T: t, dialled: make(chan net.Conn), closed: make(chan struct{}), ended: make(chan error, 1)}
		s.release = sync.OnceFunc(func() { close(released) })
		a := New()
		for name, handler := range map[string]http.HandlerFunc{
			"quick": func(http.ResponseWriter, *http.Request) {},
			"stuck": func(http.ResponseWriter, *http.Request) { <-released },
			"slow": func(w http.ResponseWriter, r *http.Request) {
				if time.Sleep(20 * time.Second); r.Context().Err() != nil {
					w.WriteHeader(http.StatusTeapot)
				}
			},
		} {
			described := manifest.Function{Name: name, Trigger: manifest.HTTP, Method: http.MethodPost, Path: "/api/" + name}
			a.Register(&Function{Function: work.Function{Function: described}, HTTP: handler}, idempotency.Converges("it writes nothing"))
		}
		var err error
		s.in, err = a.Open(Environment{
			Given: services.Services{Store: memory.New(), Native: true}, Settings: func(string) string { return "" }, Stdout: io.Discard, Stderr: s,
		}, false)
		if err != nil {
			t.Fatal(err)
		}
		defer time.Sleep(time.Minute) // for the goroutines that linger
		test(s)
	})
}

func (s *served) dial() net.Conn {
	ours, theirs := net.Pipe()
	s.dialled <- theirs
	return ours
}

// begin sends the start of a request, and returns a function that waits for its status, which is 0 if it gets none.
func (s *served) begin(path string, length int, sent string) (c net.Conn, status func() int) {
	c = s.dial()
	answer := make(chan int, 1)
	go func() {
		defer close(answer)
		if reply, err := http.ReadResponse(bufio.NewReader(c), nil); err == nil {
			defer reply.Body.Close()
			_, _ = io.Copy(io.Discard, reply.Body)
			answer <- reply.StatusCode
			_ = c.Close()
		}
	}()
	_, _ = fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: app\r\nContent-Length: %d\r\n\r\n%s", path, length, sent)
	return c, func() int { return <-answer }
}

func (s *served) want(path, body string, want int) {
	s.Helper()
	_, status := s.begin(path, len(body), body)
	s.equal(path, status(), want)
}

func (s *served) equal(what string, got, want any) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s *served) abandoned() (count int, problems string) {
	status, err := s.in.Engine.Sweeper.Status(s.Context(), 0)
	if err != nil {
		s.Fatal(err)
	}
	return status.Abandoned.Handlers["stuck"], strings.Join(status.Problems(), ", ")
}

func TestStalledBodiesGiveTheirRoomBack(t *testing.T) {
	for name, c := range map[string]struct{ bodies, sent int }{"many": {2048, 1}, "large": {9, 12 << 20}} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(s *served) {
				sent := strings.Repeat("x", c.sent)
				_, first := s.begin("/api/quick", c.sent+1, sent)
				for range c.bodies - 1 {
					s.begin("/api/quick", c.sent+1, sent)
				}
				synctest.Wait()
				s.want("/api/quick", "{}", http.StatusServiceUnavailable)
				s.want("/"+manifest.SweepFunction, "{}", http.StatusOK)
				s.release()
				s.want("/api/stuck", "{}", http.StatusOK)

				time.Sleep(stallTimeout)
				s.equal("a stalled request", first(), http.StatusRequestTimeout)
				synctest.Wait()
				s.want("/api/quick", sent, http.StatusOK)
			})
		})
	}
}

func TestSlowBodyIsWaitedForUntilItsDeadline(t *testing.T) {
	for length, want := range map[int]int{3: http.StatusOK, 100: http.StatusRequestTimeout} {
		withServer(t, func(s *served) {
			c, status := s.begin("/api/quick", length, "")
			for range 3 {
				time.Sleep(stallTimeout - time.Second)
				_, _ = io.WriteString(c, "x")
			}
			since := time.Now()
			s.equal("status", status(), want)
			s.equal("cut off by the deadline, not by a pause", time.Since(since) < stallTimeout, true)
		})
	}
}

func TestHandlerOutlivesTheBodysDeadline(t *testing.T) {
	withServer(t, func(s *served) {
		s.want("/api/slow", "{}", http.StatusOK)
		s.want("/api/slow", "", http.StatusOK)
	})
}

func TestShutdownWaitsForHandlersButNotForStalledBodies(t *testing.T) {
	withServer(t, func(s *served) {
		s.begin("/api/quick", 2, "x")
		s.begin("/nowhere", 2, "x")
		s.dial()
		synctest.Wait()
		since := time.Now()
		s.stop()
		s.equal("error", <-s.ended, nil)
		s.equal("it was quick", time.Since(since) < 2*stopGrace, true)
	})
	withServer(t, func(s *served) {
		_, status := s.begin("/api/slow", 0, "")
		synctest.Wait()
		s.stop()
		s.equal("status", status(), http.StatusOK)
	})
}

func TestSweepHasRoomWhenEveryFunctionIsFull(t *testing.T) {
	withServer(t, func(s *served) {
		for i := range 20 {
			for range share {
				s.in.Engine.Load.Take(fmt.Sprint("flooded", i), invocation.Amount{Count: 1})
			}
		}
		s.want("/api/quick", "", http.StatusServiceUnavailable)
		s.want("/"+manifest.SweepFunction, "{}", http.StatusOK)
	})
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	testenv.Bulk(t)
	withServer(t, func(s *served) {
		_, working := s.begin("/api/slow", 0, "")
		synctest.Wait()
		var open atomic.Int64
		for range maxConnections + 100 {
			c := s.dial()
			open.Add(1)
			go func() {
				_, _ = c.Read(make([]byte, 1))
				open.Add(-1)
			}()
		}
		synctest.Wait()
		s.equal("idle connections", open.Load(), int64(maxConnections-1))
		since := time.Now()
		s.want("/"+manifest.SweepFunction, "{}", http.StatusOK)
		s.equal("the sweep was quick", time.Since(since) <= connectionGrace, true)
		s.equal("the oldest connection, which has a handler", working(), http.StatusOK)
	})
}

// A flood's refusals are logged faster than the host reads them.
func TestRefusalThatWaitsForTheConsoleKeepsItsConnection(t *testing.T) {
	testenv.Bulk(t)
	withServer(t, func(s *served) {
		for range share {
			s.begin("/api/slow", 0, "")
		}
		synctest.Wait()
		s.console.Store(int64(3 * stopGrace))
		_, refused := s.begin("/api/slow", 0, "")
		time.Sleep(stopGrace / 2)
		s.stop() // which closes every connection that has had its grace
		s.equal("the answer", refused(), http.StatusServiceUnavailable)
	})
}

func TestAbandonedHandlersAreReportedUntilTheyEnd(t *testing.T) {
	withServer(t, func(s *served) {
		s.want("/api/stuck", "", http.StatusServiceUnavailable)
		time.Sleep(10 * time.Second)
		count, problems := s.abandoned()
		s.equal("abandoned", count, 1)
		s.equal("problems at first", problems, "")

		time.Sleep(6 * time.Minute)
		_, problems = s.abandoned()
		s.equal("problems later", problems, "1 abandoned (stuck 1)")

		s.release()
		time.Sleep(time.Minute)
		count, _ = s.abandoned()
		s.equal("abandoned in the end", count, 0)
	})
}

func TestHandlersWhoseCallersHungUpHoldRoomButEndNoInstance(t *testing.T) {
	withServer(t, func(s *served) {
		for range share {
			c, _ := s.begin("/api/slow", 0, "")
			_ = c.Close()
		}
		time.Sleep(5 * time.Second)
		s.want("/api/slow", "", http.StatusServiceUnavailable)
		s.want("/api/quick", "", http.StatusOK)
		time.Sleep(time.Minute)
		s.want("/api/slow", "", http.StatusOK)
		s.equal("ended", len(s.ended), 0)
	})
}

func TestInstanceFullOfAbandonedHandlersAsksToBeReplaced(t *testing.T) {
	for name, c := range map[string]struct{ handlers, bytes int }{"many": {1024, 0}, "large": {8, 8 << 20}} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(s *served) {
				body := strings.Repeat("x", c.bytes)
				for range c.handlers - 1 {
					s.begin("/api/stuck", len(body), body)
				}
				time.Sleep(time.Minute)
				s.want("/api/stuck", body, http.StatusServiceUnavailable)
				if err := <-s.ended; !errors.Is(err, ErrReplace) {
					s.Errorf("it ended with %v", err)
				}
				count, problems := s.abandoned()
				s.equal("abandoned", count, c.handlers)
				s.equal("a person is told", strings.Contains(problems, "full"), true)

				time.Sleep(3 * time.Minute)
				count, _ = s.abandoned()
				s.equal("abandoned, long after the process has gone", count, 0)
			})
		})
	}
}

func TestInstanceThatIsToBeReplacedFailsNoDeliveryUntilItEnds(t *testing.T) {
	withServer(t, func(s *served) {
		for range 1024 {
			s.begin("/api/stuck", 0, "")
		}
		time.Sleep(15 * time.Second)
		_, running := s.begin("/api/slow", 0, "")
		since := time.Now()
		time.Sleep(15 * time.Second) // The stuck handlers have been abandoned.

		s.want("/api/quick", "", http.StatusServiceUnavailable)
		_, delivery := s.begin("/"+manifest.SweepFunction, 0, "")
		s.equal("the delivery's status", delivery(), 0)
		s.equal("it waited for the handler that was running", time.Since(since) >= 20*time.Second, true)
		s.equal("that handler's status", running(), http.StatusOK)
		s.equal("it asks to be replaced", errors.Is(<-s.ended, ErrReplace), true)
	})
}

// With no server, as in a Worker, no request admits the work and nothing replaces the process.
func TestFunctionFullOfAbandonedHandlersWaits(t *testing.T) {
	withInstance(t, func(s *served) {
		defer func() { s.equal("closing", s.in.Close(s.Context()), nil) }()
		released := make(chan struct{})
		run := func(function string, handler func(context.Context) error) error {
			return s.in.Engine.Invoke(s.Context(), s.in.Engine.NewCall(), s.in.Engine.Functions.ByName[function], invocation.Request{}, handler)
		}
		for range share {
			go run("stuck", func(context.Context) error { <-released; return nil }) //nolint:errcheck // it is abandoned
		}
		time.Sleep(time.Minute)
		nothing := func(context.Context) error { return nil }
		err := run("stuck", nothing)
		s.equal("it waits, using no attempt", errors.Is(err, invocation.ErrNoRoom) && work.OutcomeOf(err) == work.Snoozed, true)
		s.equal("another function", run("quick", nothing), nil)
		close(released)
		synctest.Wait()
		s.equal("once they have returned", run("stuck", nothing), nil)
	})
}
