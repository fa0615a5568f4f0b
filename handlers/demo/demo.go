// Package demo takes the reference app through duplicates, crashes and a dead
// letter, and compares what was sent with what is then in the store.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Options configure Run.
type Options struct {
	Azurite       bool      // use a new Azurite in place of the embedded store; it must be installed
	Notifications int       // zero for 1,000, or 100 on Azurite, which is slower
	Out           io.Writer // for the story and the table
}

// ErrDifference reports that the table shows something lost or doubled.
var ErrDifference = errors.New("what happened differs from what was sent")

// Run runs the demo in a temporary folder. The app is this program, started again: see [IsApp].
func Run(ctx context.Context, opts Options) (err error) {
	d := newDemo(opts)
	defer func() { err = errors.Join(err, d.closers.Close()) }()
	err = d.play(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return d.judge(ctx)
}

// demo is one run: its stage, and what the scenes noted on their way.
type demo struct {
	stage
	Options
	started time.Time

	storedBeforeKill string // the outbox, as the killed process left it
	jobID            string
}

func newDemo(opts Options) *demo {
	if opts.Azurite {
		opts.Notifications = cmp.Or(opts.Notifications, 100)
	}
	opts.Notifications = cmp.Or(opts.Notifications, 1000)
	return &demo{Options: opts, started: time.Now()}
}

func (d *demo) play(ctx context.Context) error {
	where := "SQLite"
	if d.Azurite {
		where = "Azurite"
	}
	fmt.Fprintf(d.Out, "A chat app built on Onceward is about to have a bad day.\nIt is a real process, on %s, behind a local Event Grid.\n", where)
	err := d.open(ctx, d.Azurite)
	if err != nil {
		return err
	}
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Event Grid delivers everything three times", d.duplicates},
		{"The app dies between its commit and its publish", d.crashAfterCommit},
		{"A worker dies just after it claims a scheduled message", d.crashAfterClaim},
		{"Event Grid gives up on an event", d.deadLetter},
	} {
		fmt.Fprintf(d.Out, "\n%d. %s\n", i+1, scene.title)
		err := scene.play(ctx)
		if err != nil {
			return d.explain(err)
		}
	}
	return d.explain(d.settle(ctx))
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, "   "+format+"\n", args...) }
