// Package request gives an HTTP request's idempotency key to one caller, and keeps
// the first answer for that caller's retries.
//
// A try claims the request's row before the handler runs, since two callers who
// shared an identity would share receipts, stable ids and provider keys. The claim is
// an insert, so it costs a new request one round trip. The answer is written
// while the reply is on its way, and a retry that comes sooner waits for it.
//
// No write depends on the claim. If it lapses, the next try runs the handler again,
// and receipts keep its steps from being applied twice.
//
// The first caller to use a key gets the identity that the key alone gives, whoever
// they are. So receipts still match when there is no row here, as in an older store.
package request

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// maxLease is the longest that the claim of a dead process keeps a retry waiting.
const maxLease = 3 * time.Second

var (
	// ErrOtherCaller reports that a key was first used by someone who may be another caller.
	ErrOtherCaller = errors.New("the key came before with other credentials")
	// ErrOtherHeaders is ErrOtherCaller for a difference that does not look like a credential.
	ErrOtherHeaders = errors.New("the key came before with another host or other headers")
	// ErrRunning reports that another try at the request has not ended yet.
	ErrRunning = errors.New("an earlier try is still running")
)

// Request is a request that has a key.
type Request struct {
	Path, Key string

	NamedBy, Caller string // These say who vouches for the caller, and for what name. They are empty if nobody does.
	// Credentials stands for the function key, and the headers whose names suggest a credential.
	Credentials string
	// Headers stands for whatever else may tell one caller from another.
	Headers string

	// Fingerprint is what a receipt would hold of the request.
	Fingerprint string
	// Content is like Fingerprint, but is the same for more spellings of one request.
	Content string
}

// Requests is the keyed requests of an app.
type Requests struct {
	db         *db.DB
	wakeups    *wakeup.Wakeups
	tasks      *task.Tasks
	background *pace.Background
	log        *zap.Logger
}

// New returns an app's keyed requests. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, tasks *task.Tasks, background *pace.Background, log *zap.Logger) *Requests {
	return &Requests{db: database, wakeups: wakeups, tasks: tasks, background: background, log: log}
}

// Try is one try at a request. Unless the request has been answered it holds the
// claim, and must be ended with Keep, Release or Forget.
type Try struct {
	ctx      context.Context // It is the request's. The writes that outlast the request keep only its values.
	requests *Requests
	function string
	request  Request
	// secret is what the answer is sealed with. Only the same caller's retry can work it out.
	secret string
	token  string
	lease  time.Duration

	partition store.Partition
	// firstKey is the key of the row that the idempotency key's first user writes.
	firstKey string
	// ownKey is the key of this caller's row. It is firstKey unless the caller is named.
	ownKey   string
	row      store.Row
	record   layout.Request
	inserted bool

	work invocation.Request

	stopRenewing func()
	writing      pace.Slots // It is held during a renewal or the ending, and guards the row and the record.
	ended        atomic.Bool
}

// Begin claims a request, or finds that it has been answered. It waits a few
// seconds for another try to end. Other content under the key is work.ErrIDReused.
func (rs *Requests) Begin(ctx context.Context, fn *work.Function, r Request) (*Try, error) {
	id := layout.Hash(fn.Lineage(), "request", r.Path, r.Key)
	secret := layout.Hash("answer", r.Path, r.Key, r.Caller, r.Credentials)
	r.Credentials = layout.Hash(r.Path, r.Key, r.Credentials)
	r.Headers = layout.Hash(r.Path, r.Key, r.Headers)
	t := &Try{
		ctx: ctx, writing: make(pace.Slots, 1),
		requests: rs, function: fn.Name, request: r, secret: secret, token: rand.Text(), lease: min(maxLease, fn.Timeout()/8),
		partition: rs.db.Table.ShardFor(layout.Requests, id), firstKey: layout.RequestPrefix + id, ownKey: layout.RequestPrefix + id,
	}
	if r.NamedBy != "" {
		t.ownKey += ":" + layout.Hash(r.Key, r.NamedBy, r.Caller)
	}
	rs.wakeups.NoteExpiry(ctx, t.partition) // A claim that fails may leave its row all the same.
	err := t.claim(ctx)
	if err != nil {
		return nil, err
	}
	t.work = invocation.Request{Identity: []string{"http", r.Path, r.Key}, Fingerprint: t.record.Fingerprint, Answered: t.record.Parts > 0}
	if t.record.Apart {
		t.work.Identity = append(t.work.Identity, r.NamedBy, r.Caller)
	}
	if !t.work.Answered {
		t.keepRenewed()
	}
	return t, nil
}

// Work returns what the handler is to run under. Its fingerprint is the first try's, which is the one in the receipts.
func (t *Try) Work() invocation.Request { return t.work }

// Attempt returns how many tries have claimed the request.
func (t *Try) Attempt() work.Attempt { return work.Counted(t.record.Tries) }

// claim reads nothing until its insert has failed.
func (t *Try) claim(ctx context.Context) error {
	giveUp := time.Now().Add(2 * t.lease)
	pause := pace.Backoff()
	t.reset(false)
	free := true
	for waited := false; ; waited = true {
		learn := t.look
		if free {
			learn = t.offer
		}
		found, err := learn(ctx)
		if err != nil || found.Run == t.token {
			return err
		}
		// The running try may yet give the key up, so it is too soon to compare with it.
		free = !time.Now().Before(found.Until)
		if free {
			err := t.request.match(found)
			if err != nil || found.Parts > 0 {
				return err
			}
		} else if waited && time.Now().After(giveUp) {
			return ErrRunning
		}
		err = pause(ctx)
		if err != nil {
			return err
		}
	}
}

// offer writes the try's claim, and returns the record that has won. That is the try's own even if the reply was lost.
func (t *Try) offer(ctx context.Context) (layout.Request, error) {
	t.inserted = t.row.Version == ""
	t.record.Run = t.token
	t.record.Until = time.Now().Add(t.lease)
	t.record.Function = t.function
	t.record.Key = layout.KeyDigest(t.request.Key)
	t.record.Tries++
	own, with := t.writes(nil)
	winner, err := t.requests.db.InsertOrRead(ctx, t.partition, own, with...)
	switch {
	case db.IsConflict(err): // The caller has no row, so the conflict may have been with the first user's.
		return t.lookAtFirst(ctx)
	case err != nil:
		return layout.Request{}, fmt.Errorf("claim the request: %w", err)
	case winner.Refused == nil:
		t.row.Version = winner.Version
		return t.record, nil
	}
	found, err := t.adopt(ctx, winner.Row)
	if err == nil && found.Run != t.token && !db.IsConflict(winner.Refused) {
		return found, fmt.Errorf("claim the request: %w", winner.Refused)
	}
	return found, err
}

// reset makes the try one at a request that has no row yet.
func (t *Try) reset(apart bool) {
	r := t.request
	t.row = store.Row{}
	t.record = layout.Request{NamedBy: r.NamedBy, Credentials: r.Credentials, Headers: r.Headers, Apart: apart, Content: r.Content, Fingerprint: r.Fingerprint}
}

// look returns the record that decides what the try may do. That is the caller's own
// if there is one, and else the first user's, unless the two can be told apart.
func (t *Try) look(ctx context.Context) (layout.Request, error) {
	row, err := t.requests.db.Get(ctx, t.partition, t.ownKey)
	if errors.Is(err, store.ErrNotFound) {
		return t.lookAtFirst(ctx)
	}
	if err != nil {
		return layout.Request{}, readError(err)
	}
	return t.adopt(ctx, row)
}

// adopt is look, given the caller's own row.
func (t *Try) adopt(ctx context.Context, row store.Row) (layout.Request, error) {
	found, err := t.recordIn(ctx, row)
	if errors.Is(err, store.ErrNotFound) {
		return t.lookAtFirst(ctx)
	}
	if err != nil {
		return found, readError(err)
	}
	t.row = row
	t.record = found
	return found, nil
}

// lookAtFirst is look for a caller who has no row.
func (t *Try) lookAtFirst(ctx context.Context) (layout.Request, error) {
	t.reset(false)
	if t.firstKey == t.ownKey {
		return t.record, nil
	}
	_, first, err := t.read(ctx, t.firstKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return t.record, nil
	case err != nil:
		return first, readError(err)
	case first.NamedBy == t.request.NamedBy:
		t.reset(true)
		return t.record, nil
	}
	return first, nil
}

func readError(err error) error { return fmt.Errorf("read the request's row: %w", err) }

func (t *Try) read(ctx context.Context, key string) (store.Row, layout.Request, error) {
	row, err := t.requests.db.Get(ctx, t.partition, key)
	if err != nil {
		return row, layout.Request{}, err
	}
	record, err := t.recordIn(ctx, row)
	return row, record, err
}

// recordIn returns the record that a row holds. If that has expired, it deletes it and returns store.ErrNotFound.
func (t *Try) recordIn(ctx context.Context, row store.Row) (layout.Request, error) {
	dropped, err := t.requests.tasks.DropIfExpired(ctx, t.partition, row)
	if dropped || err != nil {
		return layout.Request{}, cmp.Or(err, store.ErrNotFound)
	}
	return layout.Decode[layout.Request](row)
}

func (r Request) match(first layout.Request) error {
	switch {
	case first.NamedBy != r.NamedBy || first.Credentials != r.Credentials:
		return ErrOtherCaller
	case first.Headers != "" && first.Headers != r.Headers:
		return ErrOtherHeaders
	case first.Content != r.Content && first.Fingerprint != r.Fingerprint:
		return work.ErrIDReused
	}
	return nil
}

// marksFirst reports whether the caller is named and the key's first user, and so has
// a second row, which tells later callers that the key is taken.
func (t *Try) marksFirst() bool { return t.ownKey != t.firstKey && !t.record.Apart }

// write stores the record, on the condition that its row is as the try last saw it.
func (t *Try) write(ctx context.Context, body []byte) error {
	own, with := t.writes(body)
	ops := append([]store.Op{own}, with...)
	versions, err := t.requests.db.Writes.Apply(ctx, t.partition, ops...)
	if err == nil {
		t.row.Version = db.VersionOf(t.ownKey, ops, versions)
	}
	return err
}

// writes returns the write of the caller's own row, and those that go in its batch.
func (t *Try) writes(body []byte) (own store.Op, with []store.Op) {
	t.record.At = time.Now()
	columns, with := encode(t.ownKey, t.record, body)
	if t.marksFirst() {
		mark := store.Op{Action: store.Upsert, Key: t.firstKey, Columns: layout.Encode(&layout.Request{At: t.record.At, NamedBy: t.record.NamedBy})}
		if t.row.Version == "" { // Only one caller can be the first.
			mark.Action = store.Insert
		}
		with = append(with, mark)
	}
	return db.PutOver(t.row.Version, t.ownKey, columns), with
}

// encode returns the columns of the row that holds a record and its body, and the writes of the body's chunks.
func encode(key string, record layout.Request, body []byte) (store.Columns, []store.Op) {
	columns := layout.Encode(&record)
	if body == nil {
		return columns, nil
	}
	inHead, chunks := layout.SplitBody(key, body)
	return inHead.In(columns), chunks
}
