package layout

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// ErasureType is the type of the task that erases a partition.
const ErasureType = "onceward.erase"

// RewritingKey is the key of the Slot, in the control partition, that an erasure holds while it rewrites a file.
const RewritingKey = "rewriting"

// erased takes the place of a result, and of a receipt's run. It is not JSON, so a build that
// does not know it fails to read it, and invents no result.
const erased = "erased"

// IsErased reports whether a stored result has been erased.
func IsErased(result []byte) bool { return string(result) == erased }

// PartitionDigest is how a row names a partition without holding its key.
func PartitionDigest(p store.Partition) string {
	return Hash(strings.ToLower(p.Table), UnescapeKey(p.Key))[:16]
}

// Origin is how a row names an event without holding its id. It is empty if there is no event.
func Origin(eventID, eventType string) string {
	if eventID == "" {
		return ""
	}
	return Hash("origin", Clip(eventID), strings.ToLower(Clip(eventType)))
}

// SourceDigest is how a row names the source of an event, within which its Origin is unique. It is empty if there is no event.
func SourceDigest(ev event.Event) string {
	if ev.ID == "" {
		return ""
	}
	return Hash("source", ev.Source)[:16]
}

// ErasureJob is what an erasure is asked to do, and the first payload of its task.
type ErasureJob struct {
	Partition store.Partition `json:"partition"`
	Mentions  []string        `json:"mentions,omitempty"`
	// Receipt is the key of the receipt whose commit asked for the erasure. That is in the task's partition.
	Receipt string `json:"receipt,omitempty"`
	// Checked is what that commit read, which is in the task's partition too.
	Checked []Checked `json:"checked,omitempty"`
}

// The limits on an erasure's mentions. A short one would be found nearly everywhere.
const (
	mostMentions    = 100
	shortestMention = 3
	longestMention  = 1000
)

// Check returns why the erasure cannot be done, or nil.
func (j ErasureJob) Check(own Table) error {
	if own.Holds(j.Partition) {
		return errors.New("that table is Onceward's own")
	}
	if len(j.Mentions) > mostMentions {
		return fmt.Errorf("there are %d mentions, over the limit of %d", len(j.Mentions), mostMentions)
	}
	for _, mention := range j.Mentions {
		length := utf8.RuneCountInString(strings.TrimSpace(mention))
		if length < shortestMention || length > longestMention || !utf8.ValidString(mention) {
			return fmt.Errorf("a mention must be text of %d to %d characters, and one has %d", shortestMention, longestMention, length)
		}
	}
	return j.Partition.Validate()
}

// IsErased reports whether the receipt is all that an erasure has left of its commit.
func (r Receipt) IsErased() bool { return r.Run == erased }

// EventOrigin returns the Origin of the receipt's event.
func (r TracedReceipt) EventOrigin() string {
	if r.IsErased() {
		return r.Origin
	}
	return Origin(r.EventID, r.Type)
}

// Blank returns what is kept of a receipt. That still stops a duplicate, and lets a
// later erasure find the same copies, but holds only hashes and the names in the code.
func (r TracedReceipt) Blank() TracedReceipt {
	blank := TracedReceipt{Invocation: r.Invocation, Unlinked: r.Unlinked, Table: r.Table}
	blank.CausePart = CausePart{Origin: r.EventOrigin(), Source: r.Source, Key: r.Key}
	blank.Receipt = Receipt{Run: erased, At: r.At, Function: r.Function, Fingerprint: r.Fingerprint, Subject: r.Subject, Job: r.Job}
	blank.Links = slices.DeleteFunc(slices.Clone(r.Links), func(l Link) bool { return l.Act != Published })
	if len(r.Result) > 0 || len(r.Refusal) > 0 {
		blank.Result = []byte(erased)
	}
	return blank
}

// EventOrigin returns the Origin of the task's event.
func (t *Task) EventOrigin() string {
	if t.Origin != "" {
		return t.Origin
	}
	return Origin(t.EventID, t.Type)
}

// Blank takes all of the user's data out of a task, and ends it. An effect keeps its
// state, since that says whether it happened. Only the listed fields are kept, so a
// column that is added later is erased too.
func (t *Task) Blank() {
	blank := Task{
		Ref: t.Ref, Version: t.Version, Kind: t.Kind, State: t.State, Function: t.Function, Type: t.Type,
		Created: t.Created, Updated: time.Now(), Due: t.Due,
		Generation: t.Generation, Stamp: t.Stamp, Erased: true, Chunks: t.Body.ChunkDeletes(t.Ref.Key()),
		ClaimPart:  ClaimPart{Deadline: t.Deadline, SingleShot: t.SingleShot},
		RunsPart:   RunsPart{Attempts: t.Attempts, Outcome: work.Erased},
		CausePart:  CausePart{Key: t.Key, Origin: t.EventOrigin(), Source: t.Source},
		EventPart:  EventPart{Published: t.Published, Hold: t.Hold, Partitions: t.Partitions},
		EffectPart: EffectPart{Name: t.Name, Fingerprint: t.Fingerprint, Subject: t.Subject},
		ResultPart: ResultPart{ResultShape: t.ResultShape},
	}
	switch {
	case !t.Traits().Passive && t.Watched():
		blank.State = Cancelled
	case t.Traits().Passive && t.State == Done && t.Name != "":
		blank.Result = []byte(erased)
	}
	*t = blank
}

// HeadOfChunk returns the key of the row that a chunk belongs to, if the key is a chunk's.
func HeadOfChunk(key string) (head string, isChunk bool) {
	rest, isChunk := strings.CutPrefix(key, chunkPrefix)
	return ReservedPrefix + rest[:max(strings.LastIndex(rest, ":"), 0)], isChunk
}

// IsSignal reports whether a key is that of a signal in a mailbox.
func IsSignal(key string) bool { return strings.HasPrefix(key, signalPrefix) }

// IsStep reports whether a key is that of a workflow's step.
func IsStep(key string) bool { return strings.HasPrefix(key, journalPrefix) }

// AnswerPartKey returns the key of a further part of the answer that a request's row holds, counted from 1.
func AnswerPartKey(rowKey, run string, n int) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(rowKey, RequestPrefix), ":")
	return RequestPrefix + id + ":" + run + ":" + strconv.Itoa(n)
}

// MostTried is how many of the partitions in which an event was tried its task records.
const MostTried = 8

// TriedIn records that the task's event was tried in the partitions that have the digests.
func (t *Task) TriedIn(digests ...string) {
	for _, digest := range digests {
		if !slices.Contains(t.Partitions, digest) && len(t.Partitions) < MostTried {
			t.Partitions = append(slices.Clip(t.Partitions), digest)
		}
	}
}
