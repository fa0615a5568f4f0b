package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers"
	"github.com/onceward/onceward/internal/engine/work"
)

// trapsSetting names the folder of traps. It is set only for the demo's own child.
const trapsSetting = "ONCEWARD_DEMO_TRAPS"

// IsApp reports whether the demo started this process as its app. The program
// that calls [Run] must then call [Serve], and do nothing else.
func IsApp() bool { return os.Getenv(trapsSetting) != "" }

// Serve runs the reference app, and returns the process's exit code.
func Serve() int {
	chat, err := handlers.NewApp(os.Getenv)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	chat.Observe(&halter{traps: traps(os.Getenv(trapsSetting))})
	chat.Main()
	return 0
}

// point is an exact place in the app's work.
type point struct {
	span     work.SpanKind
	function string
}

var (
	beforePublish = point{work.SpanPublish, "PostMessage"}
	afterClaim    = point{work.SpanInvocation, "ProcessScheduledMessageJob"}
)

// traps is a folder with a file for each point at which the app is to halt once,
// so that it can be killed exactly there. Halting removes the file.
type traps string

func (t traps) file(p point) string {
	return filepath.Join(string(t), "trap-"+string(p.span)+"-"+p.function)
}

func (t traps) set(p point) error { return os.WriteFile(t.file(p), nil, 0o600) }

func (t traps) sprung(p point) bool {
	_, err := os.Stat(t.file(p))
	return os.IsNotExist(err)
}

// halter is the app's side of the traps.
type halter struct {
	traps traps
	gate  sync.Mutex
}

// Start implements work.Observer. A halt keeps the gate shut, so that a sweep
// cannot do the halted work before the kill comes.
func (h *halter) Start(ctx context.Context, span work.Span) (context.Context, func(error)) {
	p := (point{span.Kind, span.Function})
	if p == beforePublish || p == afterClaim {
		h.gate.Lock()
		defer h.gate.Unlock()
		if os.Remove(h.traps.file(p)) == nil {
			select {}
		}
	}
	return ctx, func(error) {}
}

// Trace implements work.Observer.
func (*halter) Trace(context.Context) event.Trace { return event.Trace{} }

// Record implements work.Observer.
func (*halter) Record(context.Context, work.Measurement) {}
