package operator

import (
	"context"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

// Detail is everything that is kept of a task.
type Detail struct {
	Row
	History      []layout.Attempt  `json:"history"`
	Diagnostics  map[string]string `json:"diagnostics,omitempty"`   // Event Grid's
	Payload      jsontext.Value    `json:"payload,omitzero"`        // the event or the job's data; of an effect, that of the work that it is part of
	PayloadBytes []byte            `json:"payloadBase64,omitempty"` // the same, exactly, if it is not UTF-8 and so JSON cannot hold it
	Steps        []inspect.Step    `json:"steps,omitempty"`         // of a workflow

	// These are an effect's.
	ProviderKey string         `json:"providerKey,omitempty"` // what its Once was given to pass on
	Work        string         `json:"work,omitempty"`        // the event, business key or request that it is part of
	Item        string         `json:"item,omitempty"`        // of an Each
	ResultShape jsontext.Value `json:"resultShape,omitzero"`  // missing if an earlier release claimed it
	Result      jsontext.Value `json:"result,omitzero"`
	Continues   string         `json:"continues,omitempty"` // the task that goes on once it is resolved

	Revision    string `json:"-"` // for a Decision
	Halted      bool   `json:"-"` // its function is paused or held
	Unresolved  bool   `json:"-"`
	Correctable bool   `json:"-"`
	TakesResult bool   `json:"-"`
	Waiter      string `json:"-"` // the Status of the task that Continues names; empty if there is none yet
}

// Show reads the task that the filter's one id names, with its payload.
func (o *Operator) Show(ctx context.Context, f Filter) (Detail, error) {
	t, err := o.One(ctx, f)
	if err != nil {
		return Detail{}, err
	}
	return o.Describe(ctx, t)
}

// Describe reads the rest of a task that came from Get or One.
func (o *Operator) Describe(ctx context.Context, t layout.Task) (Detail, error) {
	halts, err := o.Engine.Controls.Halts(ctx)
	if err != nil {
		return Detail{}, err
	}
	t = halts.Mark(t)
	d := Detail{
		Row: RowOf(t), History: t.History, Diagnostics: t.Diagnostics,
		Work: t.Work, Item: t.Item, ResultShape: asJSON([]byte(t.ResultShape)), Result: asJSON(t.Result), Continues: t.Parent,
		Revision: t.Stamp, Halted: t.Halt != layout.Halt{}, Unresolved: task.Unresolved(t), Correctable: task.Correctable(t), TakesResult: takesResult(t),
	}
	payload, err := o.Engine.Tasks.Payload(ctx, t)
	if err == nil {
		d.Steps, err = o.stepsUnder(ctx, t)
	}
	d.setPayload(payload)
	if err != nil || !t.Traits().Passive {
		return d, err
	}
	if t.ResultIsPayload {
		d.Result = d.Payload
	}
	d.setPayload(nil)
	if t.Name != "" {
		d.ProviderKey = t.Ref.ID
	}
	waiter, err := o.waiter(ctx, t)
	if err == nil && waiter.Exists() {
		payload, err = o.Engine.Tasks.Payload(ctx, waiter)
		d.setPayload(payload)
		d.Waiter = RowOf(halts.Mark(waiter)).Status()
	}
	return d, err
}

// OutcomeOf names how a run ended. The engine records a workflow's wait as a snooze.
func (d Detail) OutcomeOf(a layout.Attempt) string {
	if d.Workflow != "" && a.Outcome == work.Snoozed {
		return "waited"
	}
	return string(a.Outcome)
}

func (d *Detail) setPayload(payload []byte) {
	d.Payload = asJSON(payload)
	d.PayloadBytes = nil
	if !utf8.Valid(payload) {
		d.PayloadBytes = payload
	}
}
