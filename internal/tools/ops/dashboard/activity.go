package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

type activity struct {
	Types       []string // that functions take
	Invocations []invocation
	Pager       pager
	Notice      *notice
}

// invocation is what the host saw, corrected by what the app logged. To the host, a delivery that was
// only stored looks like a success, and every replay looks like a call of one built-in function.
type invocation struct {
	devhost.Invocation
	Replay bool
	Marks  []string
	Traced string // the id that leads to its work, if it had any
}

// marks are the log messages worth a badge.
var marks = map[string]string{
	work.LogDuplicate:   "duplicate",
	work.LogTailFailed:  "tail-failed",
	work.LogFailed:      "failed",
	work.LogQuarantined: "quarantined",
	work.LogParked:      "paused",
	work.LogStranded:    "stranded",
}

func activityPage(v *visit) (page activity, _ error) {
	page.Types = v.dashboard.dev.EventTypes()
	var all []invocation
	for _, seen := range v.dashboard.dev.Host.Recent() {
		inv := describe(seen)
		if inv.Function != manifest.SweepFunction || len(inv.Marks) > 0 {
			all = append(all, inv)
		}
	}
	page.Invocations, page.Pager = paged(v, all, false)
	page.Notice = v.Notice
	return page, nil
}

// invocationsOf returns dev's recent invocations for an id. Outside dev there are none.
func (v *visit) invocationsOf(id string) []invocation {
	if v.dashboard.dev == nil {
		return nil
	}
	var found []invocation
	for _, seen := range v.dashboard.dev.Host.Recent() {
		inv := describe(seen)
		if len(found) < pageRows && (inv.Traced == id || inv.ID == id) {
			found = append(found, inv)
		}
	}
	return found
}

func describe(seen devhost.Invocation) invocation {
	replays := seen.Function == manifest.ReplayFunction || seen.Function == manifest.SlowReplayFunction
	inv := invocation{Invocation: seen, Replay: replays}
	if replays || seen.Trigger == manifest.Job {
		inv.EventID = "" // that of a job-due event, which is stored nowhere
	}
	var ran []string // by a replay
	mark := func(text string) {
		if text != "" && text != string(work.Applied) && !slices.Contains(inv.Marks, text) {
			inv.Marks = append(inv.Marks, text)
		}
	}
	if !inv.Success && !inv.Running {
		mark("failed")
	} else if inv.Status >= http.StatusBadRequest {
		mark("refused")
	}
	for _, line := range inv.Lines {
		var logged struct {
			Message  string    `json:"msg"`
			Function string    `json:"function"`
			Event    string    `json:"event"`
			Outcome  string    `json:"outcome"`
			State    string    `json:"state"`
			Code     work.Code `json:"code"`
		}
		_ = json.Unmarshal([]byte(line.Text), &logged, codec.Lenient) // a line that is not JSON has no mark
		if inv.Replay && logged.Function != "" && logged.Function != seen.Function && !slices.Contains(ran, logged.Function) {
			ran = append(ran, logged.Function)
			inv.EventID = cmp.Or(logged.Event, inv.EventID)
		}
		switch {
		case logged.Message == work.LogStored && logged.Code == work.CodePaused:
			mark("paused")
		case logged.Message == work.LogDuplicate && inv.Replay: // Only one step was a duplicate. The replay's outcome says whether all were.
		case logged.Message == work.LogWorkflowRan:
			inv.Marks = slices.DeleteFunc(inv.Marks, func(m string) bool { return m == "failed" }) // a run that fails is not a workflow that has
			mark(logged.State)
		case logged.Message == work.LogStored, logged.Message == work.LogTaskRan:
			mark(logged.Outcome)
		default:
			mark(marks[logged.Message])
		}
	}
	inv.Replay = len(ran) > 0
	if inv.Replay {
		inv.Function = strings.Join(ran, ", ")
	} else if replays && !inv.Running && len(inv.Marks) == 0 {
		mark("nothing was due")
	}
	inv.Traced = cmp.Or(inv.EventID, inv.Task, inv.ID)
	return inv
}

func (d *dashboard) send(ctx context.Context, _ *operator.Operator, form *submission) (string, error) {
	field := func(name string) string { return strings.TrimSpace(form.Get(name)) }
	e := event.Event{ID: cmp.Or(field("id"), uuid.NewString()), Source: dev.SendSource, Type: field("type"), Subject: field("subject"), Time: time.Now()}
	if e.Type == "" {
		return "", errors.New("the event's type is empty")
	}
	err := d.dev.CheckTaken(e.Type, e.Subject)
	if err != nil {
		return "", refusal{error: err, field: "type"}
	}
	text := field("data")
	if text != "" {
		var data jsontext.Value
		err := json.Unmarshal([]byte(text), &data)
		if err != nil {
			return "", refusal{error: fmt.Errorf("the data is not JSON: %w", err), field: "data"}
		}
		e.Data = data
	}
	return fmt.Sprintf("Sent %s %s.", e.Type, e.ID), d.dev.Grid.Publish(ctx, []event.Event{e})
}
