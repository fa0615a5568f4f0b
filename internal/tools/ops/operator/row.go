package operator

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Row is a task as listings show it. Scripts rely on its JSON.
type Row struct {
	ID       string       `json:"id"`
	EventID  string       `json:"eventId"`
	Function string       `json:"function"`
	State    layout.State `json:"state"`
	Reason   string       `json:"reason"` // why it is not done

	Kind      layout.Kind `json:"kind"`
	Type      string      `json:"type"`
	Effect    string      `json:"effect,omitempty"`    // the name of a Once
	Key       string      `json:"key,omitempty"`       // of a job that was given one
	Partition string      `json:"partition,omitempty"` // of a job, as table/key
	Time      time.Time   `json:"time"`                // when its event was published, it is due, or it was claimed; for a workflow, when it was started
	Created   time.Time   `json:"created"`
	Updated   time.Time   `json:"updated"`
	Due       time.Time   `json:"due,omitzero"` // of its next run
	Attempts  int         `json:"attempts"`

	Workflow layout.Phase `json:"workflow,omitempty"` // its state as a workflow, if it is one
	Paused   bool         `json:"paused,omitempty"`   // it is pending, and its function is paused

	Plan    string `json:"plan,omitempty"`    // how a debounced or recurring key starts its jobs
	LastJob string `json:"lastJob,omitempty"` // the id of the one that it started last

	Outcome    work.Outcome `json:"outcome,omitempty"`    // the last in its history
	Invocation string       `json:"invocation,omitempty"` // of its last run
	Build      string       `json:"build,omitempty"`      // of its last run
}

// RowOf describes a task.
func RowOf(t layout.Task) Row {
	r := Row{
		ID: t.Ref.ID, EventID: t.EventID, Function: t.Function, State: t.State, Reason: reasonOf(t),
		Kind: t.Kind, Type: t.Type, Effect: t.Name, Time: timeOf(t).UTC(), Created: t.Created.UTC(), Updated: t.Updated.UTC(),
		Attempts: t.Attempts, Outcome: t.Outcome, Plan: t.Plan.String(), Workflow: t.Phase(), Paused: t.Halt.Paused,
	}
	if t.Plan.Last != "" {
		r.LastJob = layout.TaskRef{Partition: t.Ref.Partition, ID: t.Plan.Last}.String()
	}
	if t.Traits().UsersOwn {
		r.ID = t.Ref.String() // a job lives in a partition of the user's
		r.Partition = t.Ref.Partition.Table + "/" + layout.UnescapeKey(t.Ref.Partition.Key)
	}
	if t.IsJob() && t.Instance != "" && t.Parent == "" {
		r.Key = layout.UnescapeKey(t.Ref.ID)
	}
	if t.State == layout.Pending {
		r.Due = t.Due.UTC()
	}
	for _, a := range slices.Backward(t.History) {
		if a.Invocation != "" {
			r.Invocation = a.Invocation
			r.Build = a.Build
			break
		}
	}
	return r
}

// reasonOf says why a task is not done. For a dead letter that was quarantined without ever running,
// it starts with the reason why Event Grid gave up.
func reasonOf(t layout.Task) string {
	gaveUp := t.Diagnostics[deadletter.ReasonField]
	if gaveUp != "" && gaveUp != t.Reason && len(t.History) == 0 {
		return gaveUp + "; " + t.Reason
	}
	return t.CurrentReason()
}

func timeOf(t layout.Task) time.Time {
	switch {
	case t.Workflow.On: // whose due time moves with each wait
		return t.Created
	case t.Traits().UsersOwn:
		return t.Due
	case t.Published.IsZero():
		return t.Created
	}
	return t.Published
}

// asJSON returns text that is not JSON, as a rejected delivery may be, as a JSON string.
func asJSON(text []byte) jsontext.Value {
	if len(text) == 0 {
		return nil
	}
	if jsontext.Value(text).IsValid(codec.Lenient) {
		return text
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // broken Unicode is replaced
	return quoted
}

// Pretty lays JSON out for a person, and changes no value. Deep nesting would
// make that many times longer than the text, so such text stays as it is.
func Pretty(value jsontext.Value) string {
	const deepest = 32
	depth := 0
	for _, c := range value { // brackets in strings count too, which at worst costs the layout
		switch c {
		case '{', '[':
			depth++
			if depth > deepest {
				return string(value)
			}
		case '}', ']':
			depth = max(depth-1, 0)
		}
	}
	pretty := value.Clone()
	_ = pretty.Indent(jsontext.WithIndent("  ")) // on failure it is unchanged
	return string(pretty)
}

// Noun is what a person calls the task.
func (r Row) Noun() string {
	if r.Workflow != "" {
		return "workflow"
	}
	return r.Kind.Traits().Name
}

// Subject is what the task is about: its event, its effect, its key, or else its type.
func (r Row) Subject() string { return cmp.Or(r.EventID, r.Effect, r.Key, r.Type) }

// Status is the task's state in one word. A workflow has states of its own.
func (r Row) Status() string {
	switch {
	case r.Workflow != "":
		return string(r.Workflow)
	case r.Paused:
		return string(layout.PhasePaused)
	}
	return string(r.State)
}
