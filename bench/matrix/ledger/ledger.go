// Package ledger is the app that the fault matrix runs. It uses only the public API.
//
// Every effect is a row under a new random key. So nothing here converges, and
// whatever the framework lets happen twice is in the store twice.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	_ "github.com/onceward/onceward/brokers/kafka"    // a backbone
	_ "github.com/onceward/onceward/brokers/nats"     // a backbone
	_ "github.com/onceward/onceward/brokers/rabbitmq" // a backbone
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/event/eventgrid"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	_ "github.com/onceward/onceward/store/postgres" // a store
)

// The app's tables. In each, a partition is an account and a row is a Record.
const (
	Entries onceward.Table = "entries" // the writes, and what their jobs did
	Copies  onceward.Table = "copies"  // the subscriber's record
	Steps   onceward.Table = "steps"   // what the workflows did
)

// The start of a row's key says what made it.
const (
	WritePrefix = "write-"
	JobPrefix   = "job-"
	CopyPrefix  = "copy-"
	FirstPrefix = "first-" // a workflow's first step
	LastPrefix  = "last-"  // its last step, or the undoing of its first
)

// CountKey is the row of each account in Entries that counts its writes. They all compete for it.
const CountKey = "count"

// Path is where a Request is posted.
const Path = "/api/entries"

// ControlSetting makes the app publish after its commit, as an app without an outbox does.
const ControlSetting = "LEDGER_CONTROL"

const (
	written onceward.EventType[Record] = "ledger.entry.written"
	settle  onceward.JobType[Record]   = "ledger.entry.settle"
)

// Request asks for one entry.
type Request struct {
	Number   int       `json:"number"`
	Account  string    `json:"account"`
	JobAt    time.Time `json:"jobAt,omitzero"`    // also schedule a job
	Workflow bool      `json:"workflow,omitzero"` // also start a workflow
	Refuse   bool      `json:"refuse,omitzero"`   // stage everything, then roll back and answer 422
}

// Record describes one write. Its row, event, job and copy all hold the same one.
type Record struct {
	Number      int    `json:"number"`
	Account     string `json:"account"`
	Run         string `json:"run"` // new for each run of the commit's closure
	HasJob      bool   `json:"hasJob,omitzero"`
	HasWorkflow bool   `json:"hasWorkflow,omitzero"`
}

var errRefused = errors.New("refused")

// Main runs the app.
func Main() {
	var api api
	if os.Getenv(ControlSetting) != "" {
		direct, err := eventgrid.New(eventgrid.Config{Endpoint: os.Getenv("ONCEWARD_TOPIC_ENDPOINT"), Key: os.Getenv("ONCEWARD_TOPIC_KEY")})
		if err != nil {
			panic(err)
		}
		api.direct = direct
	}
	app := runtime.New()
	runtime.OnHTTP(app, "Write", "POST "+Path, idempotency.Receipt("one commit"), api.write)
	runtime.OnEvent(app, "Copy", written, idempotency.Receipt("one commit"), copyEntry)
	runtime.OnJob(app, "Settle", settle, idempotency.Leased("finishes in its commit"), settleEntry)
	runtime.OnWorkflow(app, "Review", review, reviewEntry)
	runtime.OnJob(app, "Approve", approve, idempotency.Leased("one commit"), approveEntry)
	app.Main()
}

type api struct {
	direct event.Publisher // only in the control
}

func (a api) write(w http.ResponseWriter, r *http.Request) {
	var req Request
	err := json.UnmarshalRead(r.Body, &req)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var record Record
	tail, err := onceward.Commit(r.Context(), Entries.Partition(req.Account), "write", func(tx *onceward.Tx) error {
		record = Record{Number: req.Number, Account: req.Account, Run: rand.Text(), HasJob: !req.JobAt.IsZero(), HasWorkflow: req.Workflow}
		tx.Put(WritePrefix+record.Run, record)
		if a.direct == nil {
			written.Publish(tx, record)
		}
		if record.HasJob {
			settle.Schedule(tx, req.JobAt, record)
		}
		if record.HasWorkflow {
			review.Start(tx, record.Run, record)
		}
		return onceward.Update(tx, CountKey, func(count *struct{ Writes int }) error {
			count.Writes++
			if req.Refuse {
				return errRefused
			}
			return nil
		})
	})
	if errors.Is(err, errRefused) {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if a.direct != nil {
		tail.Do("publish", "the event is lost", func(ctx context.Context) error { return a.publish(ctx, record) })
	}
	w.WriteHeader(http.StatusCreated)
}

func (a api) publish(ctx context.Context, record Record) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return a.direct.Publish(ctx, []event.Event{{ID: record.Run, Source: "/ledger", Type: string(written), Data: data}})
}

func copyEntry(ctx context.Context, e onceward.Event[Record]) error {
	_, err := onceward.Commit(ctx, Copies.Partition(e.Data.Account), "copy", func(tx *onceward.Tx) error {
		tx.Put(CopyPrefix+rand.Text(), e.Data)
		return nil
	})
	return err
}

func settleEntry(ctx context.Context, job onceward.Job[Record]) error {
	_, err := onceward.Commit(ctx, job.Partition, "settle", func(tx *onceward.Tx) error {
		tx.Put(JobPrefix+rand.Text(), job.Data)
		job.Finish(tx, "settled")
		return nil
	})
	return err
}
