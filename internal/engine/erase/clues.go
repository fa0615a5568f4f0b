package erase

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// How many links one round of the search holds.
const (
	defaultRoom = 2_000_000 // It bounds the memory.
	jobRoom     = 100_000   // It bounds the time to read the round's receipts, which each run of a job does again.
)

// clues tell whether something outside the partition holds its data. There are three kinds:
//
//   - A link is certain. A receipt in the partition names the event or request.
//   - A mention is the caller's word that whatever holds some text is to go.
//   - The partition's key in an event's data is only a hint, so no work is dropped for it.
type clues struct {
	digest   string
	key      string   // It is empty if it is a number, which could be anything's id.
	mentions []string // They are in lower case.

	links   map[link]bool // It is nil until the round's receipts have been read.
	handled marks         // These are the events that the round's receipts are of.
	erased  marks         // These are the other stored events that the round has erased, or nil until a later stage asks.
}

// link stands for a key, an invocation or a published event that a receipt names.
type link uint64

func newClues(p store.Partition, mentions []string) clues {
	c := clues{digest: layout.PartitionDigest(p), key: layout.UnescapeKey(p.Key)}
	if strings.Trim(c.key, "0123456789") == "" {
		c.key = ""
	}
	for _, mention := range mentions {
		c.mentions = append(c.mentions, strings.ToLower(strings.TrimSpace(mention)))
	}
	return c
}

// linkTo returns zero, which is never stored, for an empty id. The rest says what the id is unique within.
func (c *clues) linkTo(id string, within ...string) link {
	if id == "" {
		return 0
	}
	return link(maphash.String(seed, id+"\x00"+strings.Join(within, "\x00")))
}

func (c *clues) linked(id string, within ...string) bool { return c.links[c.linkTo(id, within...)] }

// published reports whether an event was published from the partition. Its id alone
// tells, since that is a hash which the commit made, and a topic may change the source.
func (c *clues) published(eventID string) bool { return c.linked(eventID) }

// readLinks reads the receipts of this round, unless it has. The first time, it chooses where the round ends.
func (e *Erasure) readLinks(ctx context.Context) error {
	c := &e.clues
	if c.links != nil {
		return nil
	}
	receipts := layout.WithPrefix(layout.ReceiptPrefix, 0)
	receipts.From = cmp.Or(e.progress.ReceiptsFrom, receipts.From)
	receipts.To = cmp.Or(e.progress.ReceiptsTo, receipts.To)
	links := map[link]bool{}
	handled := marks{}
	for row, err := range e.config.DB.Range(ctx, e.partition, receipts) {
		if err != nil {
			return err
		}
		if len(links)+len(handled) >= e.config.Room && e.progress.ReceiptsTo == "" {
			e.progress.ReceiptsTo = row.Key
			break
		}
		r, err := layout.Decode[layout.TracedReceipt](row)
		if err != nil {
			return err
		}
		handled.add(markOfReceipt(r))
		c.addLinks(links, r, layout.RowRef{Partition: e.partition, Key: row.Key})
	}
	delete(links, 0)
	c.links = links
	handled.sort()
	c.handled = handled
	return nil
}

func (c *clues) addLinks(links map[link]bool, r layout.TracedReceipt, at layout.RowRef) {
	if r.Job == "" { // A job of another partition has effects for others too.
		links[c.linkTo(r.Key, r.Function, r.Fingerprint)] = true
	}
	if r.EventOrigin() == "" && r.Job == "" { // A request may have no key. An invocation of events may carry others' too.
		links[c.linkTo(r.Invocation, r.Function)] = true
	}
	for _, id := range r.PublishedIDs(at) {
		links[c.linkTo(id)] = true
	}
}

// firstRound is false once everything has been searched for the mentions and the key.
func (e *Erasure) firstRound() bool { return e.progress.ReceiptsFrom == "" }

// lastRound is true once every receipt has been read.
func (e *Erasure) lastRound() bool { return e.progress.ReceiptsTo == "" }

// inEvent reports whether an event, given both raw and parsed, holds a mention.
func (c *clues) inEvent(raw []byte, ev event.Event) bool {
	return c.inData(raw) || len(ev.Binary) > 0 && c.inData(ev.Binary)
}

// inTask reports whether what a task says of its runs holds a mention.
func (c *clues) inTask(t layout.Task) bool {
	texts := []string{t.Reason, t.Work, t.EventID}
	for _, attempt := range t.History {
		texts = append(texts, attempt.Error)
	}
	return slices.ContainsFunc(texts, c.inText)
}

// inData looks at the bytes, and also at each string if they are JSON, which may escape its text.
func (c *clues) inData(data []byte) bool {
	if len(c.mentions) == 0 {
		return false
	}
	if c.inText(string(data)) {
		return true
	}
	if bytes.IndexByte(data, '\\') < 0 {
		return false
	}
	for text := range stringsIn(data) {
		if c.inText(text) {
			return true
		}
	}
	return false
}

func (c *clues) inText(text string) bool {
	if len(c.mentions) == 0 {
		return false
	}
	text = strings.ToLower(text)
	return slices.ContainsFunc(c.mentions, func(mention string) bool { return holdsWord(text, mention) })
}

// holdsWord does not find ada@example.com in mary.ada@example.com, nor order-1 in order-10.
func holdsWord(text, word string) bool {
	for from := 0; ; from++ {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return false
		}
		from += i
		before, _ := utf8.DecodeLastRuneInString(text[:from])
		after, _ := utf8.DecodeRuneInString(strings.TrimLeft(text[from+len(word):], ".")) // A sentence may end there.
		if !inWord(before) && !inWord(after) {
			return true
		}
	}
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.@+", r)
}

// hints reports whether an event has the partition's key as its message's key, a part of its subject, or a string in its data.
func (c *clues) hints(ev event.Event) bool {
	if c.key == "" {
		return false
	}
	return ev.Headers.Key == c.key || strings.Contains("/"+ev.Subject+"/", "/"+c.key+"/") || holdsString(ev.Data, c.key)
}

// holdsString reports whether one of the strings of a JSON value is the text.
func holdsString(data []byte, wanted string) bool {
	for text := range stringsIn(data) {
		if text == wanted {
			return true
		}
	}
	return false
}

// stringsIn yields the strings of a JSON value, as far as it is JSON.
func stringsIn(data []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(data), codec.Lenient)
		for {
			token, err := decoder.ReadToken()
			if err != nil || token.Kind() == '"' && !yield(token.String()) {
				return
			}
		}
	}
}
