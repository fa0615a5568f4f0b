package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// Progress is a status line that redraws itself. Off a terminal it shows nothing.
type Progress struct {
	status atomic.Pointer[string]
	stop   func()
}

// StartProgress shows status on w, with the time spent, until Done.
func StartProgress(w io.Writer, status string) *Progress {
	p := &Progress{stop: func() {}}
	p.status.Store(&status)
	f, ok := w.(*os.File)
	if ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		quit := make(chan struct{})
		var drawing sync.WaitGroup
		drawing.Go(func() { p.draw(f, quit) })
		p.stop = sync.OnceFunc(func() { close(quit); drawing.Wait() })
	}
	return p
}

// Set replaces the status. It is cheap enough to call for every item.
func (p *Progress) Set(format string, args ...any) {
	p.status.Store(new(fmt.Sprintf(format, args...)))
}

// Done erases the line. It may be called more than once.
func (p *Progress) Done() { p.stop() }

func (p *Progress) draw(f *os.File, quit <-chan struct{}) {
	const erase = "\r\x1b[K"
	start := time.Now()
	tick := time.NewTicker(150 * time.Millisecond)
	defer tick.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-quit:
			fmt.Fprint(f, erase)
			return
		case <-tick.C:
		}
		line := []rune(fmt.Sprintf("%c %s (%s)", `|/-\`[frame%4], Line(*p.status.Load()), time.Since(start).Truncate(time.Second)))
		width, _, err := term.GetSize(int(f.Fd()))
		if err == nil && width > 1 {
			line = line[:min(len(line), width-1)] // a wrapped line cannot be erased
		}
		fmt.Fprint(f, erase, string(line))
	}
}
