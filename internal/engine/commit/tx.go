package commit

import (
	"context"
	"fmt"
	"iter"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Tx is one run of a commit's closure. It stages writes, and sends none.
type Tx struct {
	ctx    context.Context
	commit *commit
	// token names this run in its receipt, outbox entry and wake-up.
	token string

	rows *rowset.Set
	// chunks holds the writes that store large job payloads.
	chunks     []store.Op
	outbox     outbox.Entry
	broadcasts []broadcast
	// signals holds the signals that were sent. They are staged once the closure has returned.
	signals []layout.Signal
	// erasures holds the erasures that were asked for. They are staged then too.
	erasures  []erasure
	links     links
	scheduled int
	finishes  bool
	sql       *db.Transaction // It is nil unless the closure has asked for it. Only tx_sql.go and stage.go use it.

	result []byte
	// refusal is the closure's own error.
	refusal error
	changed bool
	// shared means that the run's batch carries other commits too.
	shared bool
	// leads means that the run invites the later messages of its key into its batch.
	leads bool
	// lost means that the run's batch failed because another writer changed a row that was read.
	lost bool
	// err is the first staging error, which fails the commit.
	err   error
	ended bool
}

// live panics on a Tx that has escaped its closure, because what it staged would be lost in silence.
func (tx *Tx) live() {
	if tx.ended {
		panic("onceward: a Tx was used after its closure returned")
	}
}

// Fail makes the commit fail with err, unless err is nil or it has failed already.
func (tx *Tx) Fail(err error) {
	tx.live()
	if tx.err == nil {
		tx.err = err
	}
}

// stage returns a row that the closure has named, without reading it.
func (tx *Tx) stage(key string) *rowset.Row {
	tx.live()
	return tx.rows.Stage(key)
}

// fetch stages a row and reads it, once. A failed read also fails the commit,
// so that it is never taken for an absent row.
func (tx *Tx) fetch(key string) (*rowset.Row, error) {
	tx.live()
	row, err := tx.rows.Fetch(key)
	tx.Fail(err)
	return row, err
}

// userRows finds rows by the user's keys, as this run has left them. The spelling
// that is not chosen needs no securing: a commit adds an escaped row only where
// there is no foreign one, and never adds a foreign one.
func (tx *Tx) userRows() layout.UserRows {
	tx.live()
	return layout.UserRows{Range: tx.scan, Exists: func(stored string) (bool, error) {
		exists, err := tx.rows.Has(stored)
		tx.Fail(err)
		return exists, err
	}}
}

// fetchUserRow is fetch by the user's key.
func (tx *Tx) fetchUserRow(key string) (*rowset.Row, error) {
	stored, err := tx.userRows().Locate(key)
	tx.Fail(err)
	if err != nil {
		return nil, err
	}
	return tx.fetch(stored)
}

// Get reads a row as this run has left it.
func (tx *Tx) Get(key string, into any) error {
	row, err := tx.fetchUserRow(key)
	if err != nil {
		return err
	}
	columns, exists := row.View()
	return invocation.DecodeRow(tx.commit.partition, key, columns, exists, into)
}

// Scan reads rows as this run has left them.
func (tx *Tx) Scan(r layout.Range, into any) iter.Seq2[string, error] {
	return invocation.DecodeRows(tx.commit.partition, tx.userRows().Scan(r), into)
}

func (tx *Tx) scan(r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		tx.live()
		rows, err := tx.rows.Scan(r)
		tx.Fail(err)
		if err != nil {
			yield(store.Row{}, err)
		}
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// Put stages a row.
func (tx *Tx) Put(key string, value any) {
	put, err := codec.EncodeRow(value)
	var stored string
	if err == nil {
		stored, err = tx.userRows().Locate(key)
	}
	if err == nil {
		err = store.Op{Action: store.Insert, Key: stored, Columns: put.Columns}.Validate()
	}
	if err != nil {
		tx.Fail(fmt.Errorf("put %q: %w", key, err))
		return
	}
	tx.stage(stored).Put(put)
}

// Delete stages a row's removal.
func (tx *Tx) Delete(key string) {
	row, err := tx.fetchUserRow(key)
	if err == nil {
		row.Delete()
	}
}

// Pin makes the commit depend on a row, which must exist, without decoding it.
func (tx *Tx) Pin(key string) {
	row, err := tx.fetchUserRow(key)
	if err != nil {
		return
	}
	_, staged := row.View()
	if !staged && row.Stored().Version == "" {
		tx.Fail(fmt.Errorf("pin %q: only a row that exists can be pinned", key))
	}
	row.Pin()
}

// refuse drops everything that the run has staged, and keeps what it has read.
func (tx *Tx) refuse(refusal error) error {
	// The closure may have refused only because a statement lost a race.
	lost := tx.lostRace()
	if lost != nil {
		return lost
	}
	tx.endSQL()
	tx.rows.DropWrites()
	tx.refusal = refusal
	tx.outbox = outbox.Entry{}
	tx.chunks = nil
	return nil
}

// end makes the Tx unusable.
func (tx *Tx) end() {
	tx.ended = true
	tx.endSQL()
	if tx.commit.sent[tx.token] == nil {
		tx.commit.committer.outbox.Unseal(tx.ctx, &tx.outbox)
	}
}
