package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// width is how many events are stored at once. Their writes share requests.
	width = 128
	// heavyBytes is the size from which an event is stored alone, to bound memory.
	heavyBytes = 256 << 10
)

// Import stores the events of one dead-letter file as jobs. Running it again adds nothing.
type Import struct {
	Engine *engine.Engine
	App    manifest.Manifest
	Call   work.Call
	// Path is the file's path, which may name the subscription.
	Path string
	// Function names the function that every event failed in, if it is set.
	Function string
	DryRun   bool

	// Skip is how many entries an earlier run has dealt with.
	Skip int
	// Until stops the import at the first entry after that time, if it is set.
	Until time.Time

	// Stored, if set, is told of each job, and whether it is new. Calls come one at a time, in the file's order.
	Stored func(job layout.Task, added bool)
}

// Report is what an Import did.
type Report struct {
	// Entries counts the entries that are dealt with, Skip included.
	Entries int
	// Added counts the new jobs.
	Added int
	// Known counts the events that had a job already.
	Known int
	// Ignored counts the framework's own events, which are never replayed.
	Ignored int
	// Faults counts the entries that could not become jobs.
	Faults int
	// Fault is the first of those.
	Fault *Fault
	// More means that the import stopped at Until.
	More bool
}

// Run reads the file. One entry's fault holds back no other: the error is for a
// failure to read or to store, after which it should be run again.
func (im Import) Run(ctx context.Context, file io.Reader) (report Report, err error) {
	var previous chan struct{} // This is closed once the letter before has been reported.
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(width)
	// The letters are stored side by side, but reported in the file's order.
	store := func(letter task.DeadLetter) func() error {
		turn := previous
		done := make(chan struct{})
		previous = done
		return func() error {
			defer close(done)
			job, added, err := im.store(ctx, letter)
			if turn != nil {
				<-turn
			}
			if err != nil {
				return err
			}
			if added {
				report.Added++
			} else {
				report.Known++
			}
			if im.Stored != nil {
				im.Stored(job, added)
			}
			return nil
		}
	}
	named := im.named()
	for letter, readErr := range Read(file) {
		fault, faulty := errors.AsType[*Fault](readErr)
		if !faulty {
			err = readErr
		}
		report.More = report.Entries > im.Skip && !im.Until.IsZero() && time.Now().After(im.Until)
		err = cmp.Or(err, ctx.Err())
		if err != nil || report.More {
			break
		}
		report.Entries++
		if report.Entries <= im.Skip {
			continue
		}
		var function string
		if !faulty {
			function, readErr = im.functionFor(letter, named)
			if readErr != nil {
				fault = &Fault{report.Entries, readErr}
			}
		}
		dead := task.DeadLetter{
			Function: function, Event: letter.Event, Published: letter.Published(),
			Reason: letter.Reason(), Diagnostics: letter.Diagnostics,
		}
		switch {
		case fault != nil:
			report.Faults++
			report.Fault = cmp.Or(report.Fault, fault)
		case function == "":
			report.Ignored++
		case len(letter.Event) >= heavyBytes:
			err = store(dead)()
		default:
			writes.Go(store(dead))
		}
		if err != nil {
			break
		}
	}
	err = cmp.Or(writes.Wait(), err)
	return report, err
}

func (im Import) store(ctx context.Context, letter task.DeadLetter) (job layout.Task, added bool, err error) {
	if im.DryRun {
		return im.Engine.Tasks.WouldIngest(ctx, letter)
	}
	return im.Engine.Tasks.Ingest(ctx, im.Call, letter)
}

// pathEnd is SUBSCRIPTION/year/month/day/hour/file. What comes before it varies with the kind of topic.
var pathEnd = regexp.MustCompile(`(?P<subscription>[^/\\]+)[/\\]\d{4}(?:[/\\]\d{1,2}){3}[/\\][^/\\]+$`)

// subscriptionIn returns the subscription that a file's path names, and reports whether it names one.
func subscriptionIn(path string) (string, bool) {
	match := pathEnd.FindStringSubmatch(path)
	if match == nil {
		return "", false
	}
	return match[pathEnd.SubexpIndex("subscription")], true
}

// named returns the function that the caller or the path names, or the zero Function.
func (im Import) named() manifest.Function {
	name := im.Function
	subscription, found := subscriptionIn(im.Path)
	if found && name == "" {
		name = manifest.GuestOf(im.Engine.DB.Table).Function(subscription)
	}
	fn, _ := im.App.Find(name)
	return fn
}

// functionFor returns the function that a letter failed in, or "" for one of the framework's own
// events. Those need no replay: a job's watchdog sends its job-due event again, and listing the
// container finds a file whose notice was lost.
func (im Import) functionFor(letter Letter, named manifest.Function) (string, error) {
	ev, notEvent := event.Parse(letter.Event)
	if strings.EqualFold(ev.Type, manifest.JobDueType) {
		return "", nil
	}
	takers := []manifest.Function{named}
	if named.Name == "" {
		takers = nil
		for _, fn := range im.App.Functions {
			if fn.Trigger == manifest.Event && fn.Filter.Matches(ev.Type, ev.Subject) {
				takers = append(takers, fn)
			}
		}
	}
	const fix = "say which function it failed in with onceward deadletters import --function"
	switch {
	case len(takers) == 1 && takers[0].BuiltIn:
		return "", nil
	case len(takers) == 1:
		return takers[0].Name, nil
	case len(takers) > 1:
		return "", fmt.Errorf("both %s and %s take the type %.200q: %s", takers[0].Name, takers[1].Name, ev.Type, fix)
	case notEvent != nil:
		return "", notEvent
	}
	return "", fmt.Errorf("no function takes the type %.200q with the subject %.200q: %s", ev.Type, ev.Subject, fix)
}
