// Package layout is the stored format: the keys of Onceward's rows, and the columns of those
// that several parts share. A row that only one part knows is in that part's stored.go.
//
// What one release stored, every later one must open. So a key or a column never
// changes its meaning without a new Format and a migration. docs/reference/storage.md
// describes the same layout for users.
package layout

import (
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/store"
)

// Format is the number that every one of Onceward's rows carries.
const Format = 1

const formatColumn = "format"

// Row keys in a user's partition. They sort before every user's key, so that a
// scan of the user's rows never pages through them.
const (
	// ReservedPrefix starts the key of every row that Onceward keeps beside the user's.
	ReservedPrefix = "!ow:"

	// SpellingKey is the lowest of these keys.
	SpellingKey = ReservedPrefix + "0"
	// chunkPrefix is followed by the head's key without ReservedPrefix, ":" and a number.
	chunkPrefix = ReservedPrefix + "c:"
	// TaskPrefix is followed by a task's id.
	TaskPrefix = ReservedPrefix + "j:"
	// OutboxPrefix is followed by a run's token. The run's tombstone has the same key.
	OutboxPrefix = ReservedPrefix + "o:"
	// ReceiptPrefix is followed by a receipt's key.
	ReceiptPrefix = ReservedPrefix + "r:"
	// GuardKey is the key of the row that makes the partition's commits serialisable.
	GuardKey = ReservedPrefix + "s"
	// TrailPrefix is followed by a hash of the receipt's key and a number. These rows are in the framework's table.
	TrailPrefix = ReservedPrefix + "t:"
	// readPrefix is followed by a partition's digest, ":" and a hash of the step. These rows are in the framework's table.
	readPrefix = ReservedPrefix + "u:"

	// pastReserved is the lowest key above those with ReservedPrefix.
	pastReserved = "!ow;"
	// KeyCeiling sorts after any character in a key.
	KeyCeiling = "\uffff"
)

// Row keys in the framework's own table.
const (
	// AttentionPrefix is followed by a task's generation.
	AttentionPrefix = "a|"
	// WakeupPrefix is followed by the due time, "|" and an id.
	WakeupPrefix = "w|"
	// ControlsPrefix starts the keys of the pauses and of the discards, so that one request reads both.
	ControlsPrefix = "paused"
	// PausePrefix is followed by a function's name.
	PausePrefix = ControlsPrefix + "|"
	// BackfillPrefix is followed by the first name that a function had.
	BackfillPrefix = "backfill|"
	HeartbeatKey   = "sweep"
	ManifestKey    = "manifest"
	RosterKey      = "roster"
)

// A Lane holds one kind of wake-up, in partitions named "<name>-<shard>". Lanes
// are swept side by side, so that a flood in one starves no other.
type Lane struct {
	Name   string
	Shards int
}

// The lanes.
var (
	OutboxLane = Lane{"outbox", 4}
	// JobLane is for jobs and effects.
	JobLane = Lane{"jobs", 4}
	// ReplayLane is for stored and unsent events.
	ReplayLane = Lane{"replays", 4}
	ExpiryLane = Lane{"expiry", 1}

	Lanes     = []Lane{OutboxLane, JobLane, ReplayLane, ExpiryLane}
	TaskLanes = []Lane{JobLane, ReplayLane}
)

// OwnTasks is where the tasks are kept that belong to no partition of the user's.
// It is sharded like a lane, but holds no wake-ups.
var OwnTasks = Lane{"job", 16}

// Table is the framework's own table.
type Table string

func (t Table) shard(name string, n int) store.Partition {
	return store.Partition{Table: string(t), Key: name + "-" + strconv.Itoa(n)}
}

// Shards returns every partition of the lanes.
func (t Table) Shards(of ...Lane) (all []store.Partition) {
	for _, l := range of {
		for n := range l.Shards {
			all = append(all, t.shard(l.Name, n))
		}
	}
	return all
}

// Home returns the partition that holds a wake-up.
func (t Table) Home(w Wakeup) store.Partition { return t.shard(w.Lane, w.Shard) }

// Control returns the partition that holds the pauses, the heartbeat, the manifest and the roster.
func (t Table) Control() store.Partition { return store.Partition{Table: string(t), Key: "control"} }

// Holds reports whether a partition is in this table.
func (t Table) Holds(p store.Partition) bool { return strings.EqualFold(p.Table, string(t)) }

// ShardFor returns the partition of a lane to which an id belongs.
func (t Table) ShardFor(l Lane, id string) store.Partition {
	return t.shard(l.Name, Spread(id, l.Shards))
}

// Task locates a task that is not a job.
func (t Table) Task(id string) TaskRef { return TaskRef{Partition: t.ShardFor(OwnTasks, id), ID: id} }

// StoredEvent locates the task that keeps an event for a function. The same id
// with other data is another task.
func (t Table) StoredEvent(lineage string, ev event.Event) TaskRef {
	return t.Task(Hash(lineage, "replay", ev.Source, ev.ID, EventFingerprint(ev)))
}

// RowRef locates a row.
type RowRef struct {
	Partition store.Partition
	Key       string
}

// ParseRef reads what TaskRef.String wrote, or the bare id of a task that is not a job.
func (t Table) ParseRef(text string) TaskRef {
	parts := strings.Split(text, "/")
	if len(parts) == 3 {
		return TaskRef{store.Partition{Table: parts[0], Key: parts[1]}, parts[2]}
	}
	return t.Task(EscapeKey(text))
}

// Spread maps an id to one of n buckets.
func Spread(id string, n int) int { return int(crc32.ChecksumIEEE([]byte(id)) % uint32(n)) }

// WithPrefix selects the keys that start with prefix: the first limit of them, or all for zero.
func WithPrefix(prefix string, limit int) store.Range {
	return store.Range{From: prefix, To: prefix + KeyCeiling, Limit: limit}
}
