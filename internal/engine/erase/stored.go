package erase

// This file is part of the stored format: what an erasure's task keeps in its payload between runs.

import (
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// payload is what the erasure was asked to do, and how far it has got.
type payload struct {
	layout.ErasureJob
	Progress progress `json:"progress,omitzero"`
	HeldFor  string   `json:"heldFor,omitempty"` // It tells of the new work that was found, whose receipt may expire before a person decides.
}

// progress is how far an erasure has got. The zero value is the beginning.
type progress struct {
	Report
	At cursor `json:"at,omitzero"` // It is a place within the stage.

	Quiet time.Time `json:"quiet,omitzero"` // It is when the last claim on one of the partition's jobs runs out.

	// The receipts whose copies are being looked for. An empty To is the end.
	ReceiptsFrom string `json:"receiptsFrom,omitempty"`
	ReceiptsTo   string `json:"receiptsTo,omitempty"`

	Events     []eventMark `json:"events,omitempty"`    // These were erased, and those receipts do not name them.
	MoreEvents cursor      `json:"moreEvents,omitzero"` // It is where to go on looking, if Events filled up.

	Owed    []string `json:"owed,omitempty"`   // These are the origins of the unfinished events that were left.
	AllOwed bool     `json:"allOwed,omitzero"` // There were too many to list, so any event may be one.

	Noted []string `json:"noted,omitempty"` // It has a digest of each page of the user's rows that is still to be deleted.

	MentionLeft bool `json:"mentionLeft,omitzero"` // A file that was left holds a mention.
}

// Report is what an erasure has done so far.
type Report struct {
	Stage  string            `json:"stage,omitempty"`
	Erased Counts            `json:"erased,omitzero"`
	Left   map[string]string `json:"left,omitempty"` // It says why each of the first few things could not be erased, by its name.
}

// Counts is what an erasure has dealt with. Scripts rely on its JSON.
type Counts struct {
	Rows             int `json:"rows"`
	Receipts         int `json:"receipts"` // Steps, recorded reads and signals count as these.
	Jobs             int `json:"jobs"`
	UnfinishedJobs   int `json:"unfinishedJobs"`
	Events           int `json:"events"`
	UnfinishedEvents int `json:"unfinishedEvents"`
	Effects          int `json:"effects"`
	Answers          int `json:"answers"`
	DeadLetters      int `json:"deadLetters"` // These are the ones in files.
}

// cursor is a place among the rows of several partitions, or in a listing of blobs.
type cursor struct {
	Shard int    `json:"shard,omitzero"`
	From  string `json:"from,omitempty"`
}

// eventMark is what a row knows of the event that it is about.
type eventMark struct {
	Origin      string `json:"origin"`
	Source      string `json:"source,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	Function    string `json:"function,omitempty"`
}
