package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	// MaxFileBytes is the largest file that can be copied to the archive within
	// an invocation. The command line imports a file of any size.
	MaxFileBytes = 128 << 20
	// SetAsidePrefix is where, in the archive, a file with a fault is kept.
	SetAsidePrefix = "set-aside/"

	// listEvery is how often the container is listed, and so how long a file's notice gets to come.
	listEvery = 2 * time.Minute
	listPage  = 500
)

// Filter is the built-in function's subscription. The archive is another container, so it never matches.
func Filter() manifest.Filter {
	return manifest.Filter{Types: []string{manifest.BlobCreatedType}, SubjectPrefix: manifest.BlobSubject(manifest.DeadLetterContainer, "")}
}

// Inbox empties the dead-letter container. Any number may share it.
type Inbox struct {
	Engine    *engine.Engine
	Blobs     blobs.Store
	App       manifest.Manifest
	TimeScale float64
	Poison    Poison

	listing sync.Mutex
	listed  time.Time
	marker  string
}

// guest says which containers are the app's.
func (in *Inbox) guest() manifest.Guest { return manifest.GuestOf(in.Engine.DB.Table) }

// notice names a file, and how much of it is done. The inbox stores one as a
// job for a file that it found by listing, could not finish, or set aside.
type notice struct {
	container, name string

	ETag string `json:"eTag"`
	Skip int    `json:"entriesDone,omitzero"`
	// Fault is the first fault among those entries.
	Fault string `json:"fault,omitempty"`
}

func (n notice) event() []byte {
	data, _ := json.Marshal(n, codec.Lenient) // Text and numbers always encode.
	ev := event.Event{Source: work.Source, Type: manifest.BlobCreatedType, Subject: manifest.BlobSubject(n.container, n.name), Data: data}
	ev.ID = layout.Hash(ev.Subject, string(data))
	raw, _ := ev.MarshalJSON()
	return raw
}

// Handle is the built-in function. It removes a file only once all its events are
// stored and its copy is in the archive, so it can die at any point and run again.
func (in *Inbox) Handle(ctx context.Context, ev event.Event) error {
	if in.Blobs == nil {
		return errors.New("the app has no blob store: set AzureWebJobsStorage")
	}
	var n notice
	if ev.Source == work.Source {
		err := json.Unmarshal(ev.Data, &n, codec.Lenient)
		if err != nil {
			return work.Reject(err)
		}
	}
	for _, container := range []string{in.guest().DeadLetters(), in.guest().Archive()} {
		name, ok := strings.CutPrefix(ev.Subject, manifest.BlobSubject(container, ""))
		if ok {
			n.container = container
			n.name = name
		}
	}
	err := blobs.ValidateName(n.name)
	if err != nil {
		return work.Reject(err)
	}
	own, err := in.owns(ctx, n)
	if own {
		err = in.take(ctx, n)
	}
	if errors.Is(err, blobs.ErrNotFound) || errors.Is(err, blobs.ErrNoContainer) {
		return nil // Another delivery, or another app, has finished it.
	}
	return err
}

func (in *Inbox) take(ctx context.Context, n notice) error {
	file, info, err := in.Blobs.Open(ctx, n.container, n.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if n.ETag != info.ETag {
		n = notice{container: n.container, name: n.name, ETag: info.ETag}
	}
	if info.Size > MaxFileBytes {
		if n.Fault != "" { // A person has replayed the report of this file.
			return work.Reject(n.unread())
		}
		n.Fault = fmt.Sprintf("it is over the limit of %d MiB: download it, run onceward deadletters import on it, and delete it", MaxFileBytes>>20)
		return in.report(ctx, n)
	}
	im := Import{Engine: in.Engine, App: in.App, Call: invocation.CallOf(ctx), Path: n.name, Skip: n.Skip}
	deadline, ok := ctx.Deadline()
	if ok {
		im.Until = time.Now().Add(time.Until(deadline) / 2) // The other half of the time is for copying the file to the archive.
	}
	report, err := im.Run(ctx, file)
	if err != nil {
		return fmt.Errorf("dead letters in %s: %w", n.name, err)
	}
	invocation.Logger(ctx).Info("read dead letters", zap.String("file", n.name), zap.Int("added", report.Added),
		zap.Int("known", report.Known), zap.Int("ignored", report.Ignored), zap.Int("faults", report.Faults), zap.Bool("more", report.More))
	n.Skip = report.Entries
	if report.Fault != nil {
		n.Fault = cmp.Or(n.Fault, report.Fault.Error())
	}
	switch {
	case report.More:
		return in.later(ctx, n, "the rest of a long dead-letter file")
	case n.container == in.guest().DeadLetters():
		return in.archive(ctx, n)
	case n.Fault != "": // A person asked for a file that was set aside to be read again.
		return work.Reject(n.unread())
	}
	return nil
}

func (in *Inbox) archive(ctx context.Context, n notice) error {
	file, info, err := in.Blobs.Open(ctx, n.container, n.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.ETag != n.ETag {
		return fmt.Errorf("%s: %w it was read", n.name, blobs.ErrChanged)
	}
	kept := notice{container: in.guest().Archive(), name: n.name, Fault: n.Fault}
	if n.Fault != "" {
		kept.name = SetAsidePrefix + n.name
	}
	err = in.Blobs.Put(ctx, kept.container, kept.name, file)
	if err != nil {
		return fmt.Errorf("archive %s: %w", n.name, err)
	}
	if n.Fault != "" {
		err := in.report(ctx, kept)
		if err != nil {
			return err
		}
	}
	outcomes, err := in.Blobs.Delete(ctx, n.container, []blobs.Target{{Name: n.name, ETag: n.ETag}})
	return errors.Join(append(outcomes, err)...)
}

// report puts a file before a person, as a quarantined notice. Replaying that reads the file again.
func (in *Inbox) report(ctx context.Context, n notice) error {
	return in.Engine.Tasks.Quarantine(ctx, invocation.CallOf(ctx), manifest.DeadLettersFunction, n.event(), n.unread())
}

func (n notice) unread() error {
	return fmt.Errorf("dead-letter file set aside: %s (%s/%s)", n.Fault, n.container, n.name)
}

func (in *Inbox) later(ctx context.Context, n notice, reason string) error {
	_, _, err := in.Engine.Tasks.Ingest(ctx, invocation.CallOf(ctx), task.DeadLetter{
		Function: manifest.DeadLettersFunction, Event: n.event(), Published: time.Now(), Reason: reason,
	})
	return err
}

// Collect stores a notice for each file that Event Grid has not announced, and empties
// the poison queues. Every sweep calls it, but it lists the container only once in
// listEvery. While there is a backlog, each sweep takes one page.
func (in *Inbox) Collect(ctx context.Context) error {
	return errors.Join(in.collectFiles(ctx), in.collectPoison(ctx))
}

func (in *Inbox) collectFiles(ctx context.Context) error {
	if in.Blobs == nil {
		return nil
	}
	locked := in.listing.TryLock()
	if !locked {
		return nil // Another sweep of this process is listing the files.
	}
	defer in.listing.Unlock()
	wait := time.Duration(float64(listEvery) / max(in.TimeScale, 1))
	if in.marker == "" && time.Since(in.listed) < wait {
		return nil
	}
	page, err := in.Blobs.List(ctx, in.guest().DeadLetters(), blobs.Query{Marker: in.marker, Limit: listPage})
	in.listed = time.Now()
	in.marker = page.Next
	if err != nil && !errors.Is(err, blobs.ErrNoContainer) {
		return fmt.Errorf("list dead letters: %w", err)
	}
	var writes errgroup.Group
	writes.SetLimit(width)
	for _, blob := range page.Blobs {
		if time.Since(blob.Modified) > wait+time.Second { // Its time has whole seconds.
			n := notice{container: in.guest().DeadLetters(), name: blob.Name, ETag: blob.ETag}
			writes.Go(func() error { return in.later(ctx, n, "a dead-letter file whose notice never came") })
		}
	}
	return writes.Wait()
}
