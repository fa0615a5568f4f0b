package workflow

import (
	"context"
	"sync"

	"github.com/onceward/onceward/internal/engine/work"
)

// pass is one call of the handler.
type pass struct {
	run    *run
	replay *replay
	top    *branch

	mu sync.Mutex
	// held is why the workflow must wait for a person, with nothing undone.
	held error
	// early means that a branch came to something new before the journal had been met.
	early bool
	// anew means that the next call must meet the journal as a resume does.
	anew bool
	// undos holds the undos that have been noted, by key.
	undos map[string]undo
}

func newPass(r *run) *pass {
	state := r.journal.state()
	p := &pass{run: r, replay: newReplay(r.journal.snapshot(), state), undos: map[string]undo{}}
	p.top = &branch{pass: p, scope: r.scope, alone: true, doubt: state.Unsure}
	return p
}

func (p *pass) call(ctx context.Context) error {
	due := p.run.journal.state().Due
	return p.top.call(ctx, func(ctx context.Context) error { return p.run.code.Handler(ctx, due) })
}

// mayGoOn reports whether anything new may happen yet. If not, the handler will be called again.
func (p *pass) mayGoOn() bool {
	if !p.run.journal.rehearsal && (p.run.matched || p.replay.complete()) {
		p.run.wentOn.Store(true)
		return true
	}
	p.repeat()
	return false
}

// repeat has the handler called again once it has returned.
func (p *pass) repeat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.early = true
}

// resume is repeat, with the next call checked against the journal again.
func (p *pass) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.early = true
	p.anew = true
}

func (p *pass) mustResume() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.anew
}

func (p *pass) mustRepeat() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.early
}

// hold halts every branch, and has the workflow quarantined with nothing undone. It returns the error that holds.
func (p *pass) hold(cause error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = work.Reject(cause)
	}
	return p.held
}

func (p *pass) heldFor() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held
}
