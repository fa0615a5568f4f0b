package erase

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

const (
	pageFiles = 64
	fileWidth = 8
	// rewriteTime is the longest that rewriting one file may take.
	rewriteTime = time.Minute
	// A file that is not dead letters is searched a window at a time. The windows
	// overlap by more than the longest mention, however it is escaped.
	windowBytes  = 1 << 20
	overlapBytes = 16 << 10
)

// largeMessage matches the name of a blob that is one message, which was too large to store.
var largeMessage = regexp.MustCompile(`^set-aside/[^/]+/[0-9a-f]{32}$`)

// file is one blob, and the rule for which of its dead letters go.
type file struct {
	container, name string
	drops           func(raw []byte, ev event.Event) bool
}

// searchUnreadFiles comes before the stored events, which these files are about to become.
// Their dead letters are unfinished work for a partition that nobody knows yet, so only a mention drops one.
func (e *Erasure) searchUnreadFiles(ctx context.Context) (bool, error) {
	return e.nextFiles(ctx, manifest.GuestOf(e.config.DB.Table).DeadLetters(), func(name string, ev event.Event) bool {
		e.leave("dead-letter file "+name, whyUntried)
		e.owe(layout.Origin(ev.ID, ev.Type))
		return false
	})
}

// searchArchive also acts on a link or a hint, since the archive is only a copy.
func (e *Erasure) searchArchive(ctx context.Context) (bool, error) {
	return e.nextFiles(ctx, manifest.GuestOf(e.config.DB.Table).Archive(), func(string, event.Event) bool { return true })
}

// nextFiles deals with one page of a container. It asks onClue about a dead letter that has a link or a hint, but no mention.
func (e *Erasure) nextFiles(ctx context.Context, container string, onClue func(name string, ev event.Event) (drop bool)) (bool, error) {
	if e.config.Blobs == nil {
		return true, nil
	}
	page, err := e.config.Blobs.List(ctx, container, blobs.Query{Marker: e.progress.At.From, Limit: pageFiles})
	if errors.Is(err, blobs.ErrNoContainer) {
		return true, nil
	}
	if err == nil {
		err = e.readLinks(ctx)
	}
	if err != nil {
		return false, err
	}
	cameFromHere := e.cameFromHere()
	var group errgroup.Group
	group.SetLimit(fileWidth)
	for _, blob := range page.Blobs {
		f := file{container: container, name: blob.Name, drops: func(raw []byte, ev event.Event) bool {
			if e.spared[ev.ID] {
				return false
			}
			if e.clues.inEvent(raw, ev) {
				return true
			}
			hasClue := cameFromHere(ev.ID, markOfEvent(ev, "")) || e.clues.hints(ev)
			return hasClue && onClue(blob.Name, ev)
		}}
		group.Go(func() error {
			err := e.searchFile(ctx, f)
			if errors.Is(err, blobs.ErrNotFound) {
				return nil // The app has just read it.
			}
			return err
		})
	}
	err = group.Wait()
	if err != nil {
		return false, err
	}
	e.progress.At.From = page.Next
	return page.Next == "", nil
}

func (e *Erasure) searchFile(ctx context.Context, f file) error {
	if largeMessage.MatchString(f.name) {
		return e.searchLargeMessage(ctx, f)
	}
	dropped, _, err := e.filter(ctx, f, io.Discard)
	_, damaged := errors.AsType[*jsontext.SyntacticError](err)
	if damaged {
		return e.searchDamagedFile(ctx, f, dropped > 0)
	}
	if err != nil || dropped == 0 {
		return err
	}
	if !e.config.DryRun {
		err = e.whileRewriting(ctx, func(ctx context.Context) error { return e.rewrite(ctx, f) })
	}
	if err == nil {
		e.note(func(p *progress) { p.Erased.DeadLetters += dropped })
	}
	return err
}

// searchDamagedFile leaves a file to a person, if it has a clue. The part that could be read may have had one.
func (e *Erasure) searchDamagedFile(ctx context.Context, f file, hasClue bool) error {
	mentioned, hinted, err := e.searchText(ctx, f)
	if hasClue || mentioned || hinted {
		e.leave("blob "+f.container+"/"+f.name, "it is not JSON, so one dead letter cannot be taken out of it")
	}
	if mentioned {
		e.note(func(p *progress) { p.MentionLeft = true })
	}
	return err
}

// searchLargeMessage deletes a message that was never handled, so only for a mention.
func (e *Erasure) searchLargeMessage(ctx context.Context, f file) error {
	mentioned, hinted, err := e.searchText(ctx, f)
	if err != nil {
		return err
	}
	if !mentioned {
		if hinted {
			e.leave("blob "+f.container+"/"+f.name, whyHinted)
		}
		return nil
	}
	if !e.config.DryRun {
		err = e.deleteFile(ctx, f)
	}
	if err == nil {
		e.note(func(p *progress) { p.Erased.DeadLetters++ })
	}
	return err
}

// searchText reports whether a blob holds a mention, and if not, whether it holds the partition's key in quotes.
func (e *Erasure) searchText(ctx context.Context, f file) (mentioned, hinted bool, err error) {
	content, _, err := e.config.Blobs.Open(ctx, f.container, f.name)
	if err != nil {
		return false, false, err
	}
	defer content.Close()
	windows := bufio.NewReaderSize(textfile.NewReader(content), windowBytes)
	for {
		window, err := windows.Peek(windowBytes)
		if e.clues.inData(window) {
			return true, false, nil
		}
		hinted = hinted || e.clues.key != "" && holdsWord(string(window), `"`+e.clues.key+`"`)
		if errors.Is(err, io.EOF) {
			return false, hinted, nil
		}
		if err != nil {
			return false, false, err
		}
		_, _ = windows.Discard(windowBytes - overlapBytes) // They are buffered.
	}
}

// filter copies the dead letters that stay, as one array, and counts them and the others.
func (e *Erasure) filter(ctx context.Context, f file, to io.Writer) (dropped, kept int, err error) {
	content, _, err := e.config.Blobs.Open(ctx, f.container, f.name)
	if err != nil {
		return 0, 0, err
	}
	defer content.Close()
	decoder := jsontext.NewDecoder(textfile.NewReader(content), codec.Lenient)
	out := bufio.NewWriter(to) // It keeps its first error for Flush.
	_ = out.WriteByte('[')
	for {
		entry, err := codec.NextEntry(decoder)
		if errors.Is(err, io.EOF) {
			_ = out.WriteByte(']')
			return dropped, kept, out.Flush()
		}
		if err != nil {
			return dropped, kept, err
		}
		if f.drops(entry, eventIn(entry)) {
			dropped++
			continue
		}
		if kept > 0 {
			_ = out.WriteByte(',')
		}
		kept++
		_, _ = out.Write(entry)
	}
}

// eventIn returns as much of a dead letter's event as can be read. A namespace topic wraps it.
func eventIn(entry jsontext.Value) event.Event {
	ev, _ := event.Parse(entry)
	var wrapper struct {
		Event jsontext.Value `json:"event,case:ignore"`
	}
	if ev.ID == "" && json.Unmarshal(entry, &wrapper, codec.Lenient) == nil && len(wrapper.Event) > 0 {
		ev, _ = event.Parse(wrapper.Event)
	}
	return ev
}

// rewrite replaces a file with the dead letters that stay. A failure part of the way leaves it as it was.
func (e *Erasure) rewrite(ctx context.Context, f file) error {
	_, kept, err := e.filter(ctx, f, io.Discard)
	if err != nil {
		return err
	}
	if kept == 0 {
		return e.deleteFile(ctx, f)
	}
	reader, writer := io.Pipe()
	var copying errgroup.Group
	copying.Go(func() error {
		_, _, err := e.filter(ctx, f, writer)
		return writer.CloseWithError(err)
	})
	err = e.config.Blobs.Put(ctx, f.container, f.name, reader)
	return errors.Join(err, reader.Close(), copying.Wait())
}

func (e *Erasure) deleteFile(ctx context.Context, f file) error {
	outcomes, err := e.config.Blobs.Delete(ctx, f.container, []blobs.Target{{Name: f.name}})
	return errors.Join(append(outcomes, err)...)
}

// whileRewriting keeps other erasures from rewriting. A blob's write has no condition, so
// of two that rewrote one file at once, the later would put back what the other took out.
func (e *Erasure) whileRewriting(ctx context.Context, rewrite func(context.Context) error) error {
	e.rewriting <- struct{}{}
	defer func() { <-e.rewriting }()
	ctx, cancel := context.WithTimeout(ctx, rewriteTime)
	defer cancel()
	control := e.config.DB.Table.Control()
	row, err := e.config.DB.Get(ctx, control, layout.RewritingKey)
	if err == nil {
		var held layout.Slot
		held, err = layout.Decode[layout.Slot](row)
		err = errors.Join(err, e.busyUntil(held.Deadline, "another erasure to rewrite a file"))
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	slot := layout.Slot{Owner: rand.Text(), Deadline: time.Now().Add(rewriteTime + pace.RequestTimeout)}
	taking := []store.Op{db.PutOver(row.Version, layout.RewritingKey, layout.Encode(&slot))}
	versions, err := e.config.DB.Writes.Apply(ctx, control, taking...)
	if err != nil {
		return err
	}
	err = rewrite(ctx)
	if err != nil {
		err = fmt.Errorf("rewrite a dead-letter file: %w", err)
	}
	releasing, stop := pace.Aside(ctx)
	defer stop()
	release := store.Op{Action: store.Delete, Key: layout.RewritingKey, Version: db.VersionOf(layout.RewritingKey, taking, versions)}
	return errors.Join(err, db.UnlessConflict(e.config.DB.Writes.Write(releasing, control, release)))
}
