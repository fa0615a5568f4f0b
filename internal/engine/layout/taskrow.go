package layout

import (
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Task is the row of a job, a stored event, an unsent event or an effect. It is a core, and parts that a
// task leaves zero unless its kind uses them. A part's fields are columns of the row, just as the core's are.
type Task struct {
	// Ref says where the row is.
	Ref TaskRef `json:"-"`
	// Kind says which of the parts below the task uses. It is empty if there is no such task.
	Kind Kind `json:"kind,omitempty"`
	// State is where the task is in the state machine.
	State State `json:"state"`
	// Function names the function that the task belongs to.
	Function string `json:"function,omitempty"`
	// Type is the type of the job or of the event.
	Type string `json:"type,omitempty"`
	// Instance tells apart the jobs that have had one key. It is empty if the id is not the user's.
	Instance string `json:"instance,omitempty"`
	// Created is when the task was first stored.
	Created time.Time `json:"created"`
	// Updated is when the row was last written. An ended task expires counting from then.
	Updated time.Time `json:"updated"`
	// Due is the earliest time at which a pending task may be claimed. It does not keep when the task was first due:
	// retries, waits and signals rewrite it, and a reschedule, a plan or a person may do so before any claim.
	Due time.Time `json:"due"`
	// Generation names the task's one valid wake-up. Any other that points here is stale.
	Generation string `json:"generation,omitempty"`
	// Stamp lets a writer whose reply was lost recognise its own write.
	Stamp string `json:"stamp,omitempty"`
	// Trace is the trace context that a run of the task carries on.
	Trace event.Trace `json:"trace,omitzero"`
	// Parent locates the task that goes on once this effect is resolved, or this child workflow has ended.
	Parent string `json:"parent,omitempty"`
	// Erased means that an erasure has taken the user's data out of the row.
	Erased bool `json:"erased,omitempty"`

	ClaimPart
	RunsPart
	JobPart
	CausePart
	EventPart
	EffectPart
	ResultPart

	// Body is the payload, or says how many rows hold it if it is too large for this one.
	Body Body `json:"-"`
	// Chunks are writes that must go in the same batch as the row, such as those of a body that is not stored yet.
	Chunks []store.Op `json:"-"`
	// Version is that of the row as it was read. It is empty if there is no row.
	Version store.Version `json:"-"`
	// Halt is what keeps the task's function from running it. It is zero unless control.Halts has marked the task.
	Halt Halt `json:"-"`
}

// ClaimPart is who is running a task, and what follows if they die. Every kind has it.
type ClaimPart struct {
	// Owner is the token of the run that holds the claim.
	Owner string `json:"owner,omitempty"`
	// Deadline is when the claim lapses, unless its owner renews it. It stays when the claim has ended.
	Deadline time.Time `json:"deadline"`
	// Overran is the claim's first deadline. It is zero until the claim has been renewed.
	Overran time.Time `json:"overran"`
	// SingleShot means that the work must not run twice, so a claim that lapses strands the task.
	SingleShot bool `json:"singleShot,omitempty"`
	// Harmless means that every run so far is known to have had no effect.
	Harmless bool `json:"harmless,omitempty"`
}

// RunsPart is how a task's runs have gone, and what a person has allowed the next. Every kind has it.
type RunsPart struct {
	// Attempts counts the runs since the task began or was last retried. A run that only waits is not counted.
	Attempts int `json:"attempts,omitempty"`
	// Outcome is how the last run ended, or what a person last decided.
	Outcome work.Outcome `json:"outcome,omitempty"`
	// Reason tells a person why the task is not done.
	Reason string `json:"reason,omitempty"`
	// Code classifies Reason. Read it with FailedWith, which also understands rows that have none.
	Code work.Code `json:"code,omitempty"`
	// History holds the last few attempts and decisions, with the latest last.
	History []Attempt `json:"history,omitempty"`
	// AllowOld means that a person has forced the task, so it runs although it may double something.
	AllowOld bool `json:"allowOld,omitempty"`
	// AllowUnsafe lets an Unsafe handler run once more.
	AllowUnsafe bool `json:"allowUnsafe,omitempty"`
}

// JobPart is the columns of a job.
type JobPart struct {
	// DataVersion is the version of the job's payload.
	DataVersion string `json:"dataVersion,omitempty"`
	// Plan is set if the job is debounced or recurs. Such a job is never claimed, and only starts others.
	Plan Plan `json:"plan,omitzero"`
	// Tick is set if a recurrence started the job.
	Tick Tick `json:"tick,omitzero"`
	// Finished is the outcome that the job gave to Finish.
	Finished work.Outcome `json:"finished,omitempty"`
	// Workflow is the state of a job that is a workflow, and the mailbox of any task that holds signals.
	Workflow Workflow `json:"workflow,omitzero"`
}

// CausePart says which event a stored event, an unsent event or an effect is about.
type CausePart struct {
	// EventID is the id of the event.
	EventID string `json:"eventId,omitempty"`
	// Source is the SourceDigest of the event.
	Source string `json:"source,omitempty"`
	// MessageID is the id that the sender gave the message, as in event.Headers.
	MessageID string `json:"messageId,omitempty"`
	// Key is the KeyDigest of the work's business key or idempotency key.
	Key string `json:"key,omitempty"`
	// Origin stands for EventID once that has been erased.
	Origin string `json:"origin,omitempty"`
}

// EventPart is the columns of a stored or an unsent event.
type EventPart struct {
	// Published is when the event first came, which decides whether its receipts can still be trusted.
	Published time.Time `json:"published"`
	// Diagnostics is what Event Grid said of a dead letter.
	Diagnostics map[string]string `json:"diagnostics,omitempty"`
	// Delivery says which attempt at the event the first one here was. It is zero if that is not known.
	Delivery int `json:"delivery,omitzero"`
	// Hold names the hold in which a message that has a key waits its turn.
	Hold string `json:"hold,omitempty"`
	// Apart means that a person has said that this is not the event which first had its id.
	Apart bool `json:"apart,omitempty"`
	// Reprocess is the label under which a person has the event run again.
	Reprocess string `json:"reprocess,omitempty"`
	// Partitions are digests of the first few partitions in which the handler tried to commit. An erasure finds the event by them.
	Partitions []string `json:"partitions,omitempty"`
	// SentTo names the backbones that have confirmed an unsent event.
	SentTo []string `json:"sentTo,omitempty"`
}

// EffectPart is the columns of an effect.
type EffectPart struct {
	// Name is the name of a Once. It is empty for the claim on a whole event.
	Name string `json:"name,omitempty"`
	// Fingerprint is a hash of the data that the effect ran for, which tells a duplicate from a reused id.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Subject is a hash of the event's subject, for the same purpose.
	Subject string `json:"subject,omitempty"`
	// Work says, for a person to read, what a single-shot effect is part of.
	Work string `json:"work,omitempty"`
	// Item identifies the item of an Each that the Once belongs to.
	Item string `json:"item,omitempty"`
}

// ResultPart is what an effect or a workflow returned.
type ResultPart struct {
	// Result is the JSON that the effect or the workflow returned.
	Result []byte `json:"result,omitempty"`
	// ResultShape is the codec.ResultShape of a Once, against which a person's result is checked.
	ResultShape string `json:"resultShape,omitempty"`
	// ResultIsPayload means that the result was too large for its column, and is the payload instead.
	ResultIsPayload bool `json:"resultIsPayload,omitempty"`
	// ResultLost means that the result could not be kept. Result then says why.
	ResultLost bool `json:"resultLost,omitempty"`
}
