package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	sweepCheck, jobsCheck, outboxCheck, functionsCheck = "sweep", "jobs", "outbox", "functions"

	// late is how long the sweep or an event may be missing: one missed sweep, and any sane clock error.
	late = manifest.SweepInterval * 5 / 2
	// statusRows is how many rows of each shard are counted.
	statusRows = 1000

	checkTopic = "Check " + settings.TopicEndpoint + " in the app's settings, and its key or the role EventGrid Data Sender."
)

// Running checks what the app has left in its store. The operator's manifest
// says which functions there should be. Idle says that the app is known not to
// be running, so that lateness means nothing.
func (r *Report) Running(ctx context.Context, op *operator.Operator, idle bool) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	status, err := op.Engine.Sweeper.Status(ctx, statusRows)
	var survey inspect.Survey
	if err == nil {
		survey, err = inspect.TakeSurvey(ctx, op.Engine)
	}
	if err != nil {
		r.Add(sweepCheck, Problem, "the app's records could not be read: "+err.Error(), "Try again, with a CLI that is as new as the deployed app.")
		return
	}
	if idle {
		r.Add(sweepCheck, Skipped, "onceward dev is not running, so nothing is due", "")
	} else {
		r.sweep(status.LastSweep)
		r.outbox(status)
		r.jobs(survey, manifest.GuestOf(op.Engine.DB.Table))
	}
	held := status.Stranded + status.Quarantined
	if held > 0 {
		r.Add(jobsCheck, Warning, fmt.Sprintf("%d stranded and %d quarantined wait for a person", status.Stranded, status.Quarantined), "Run onceward status.")
	}
	if len(op.App.Functions) == 0 {
		r.Add(functionsCheck, Skipped, "the app's functions are not known", "Name its source with --app.")
	} else {
		r.functions(survey)
	}
}

func (r *Report) sweep(last time.Time) {
	const fix = "Check that the app is deployed and started with this storage and " + settings.Table + ", that " +
		manifest.SweepFunction + " is not disabled, and what the host has logged about it."
	age := time.Since(last).Round(time.Second)
	switch {
	case last.IsZero():
		r.Add(sweepCheck, Problem, "no sweep has ever run on this store, so no job starts and nothing is recovered", fix)
	case age > late:
		r.Add(sweepCheck, Problem, fmt.Sprintf("the last sweep was %s ago, and one is due every %s", age, manifest.SweepInterval), fix)
	default:
		r.Add(sweepCheck, OK, fmt.Sprintf("the last sweep was %s ago", max(age, 0)), "")
	}
}

func (r *Report) outbox(s sweep.Status) {
	switch {
	case s.OutboxError != "":
		r.Add(outboxCheck, Problem, "committed events cannot be published: "+s.OutboxError, checkTopic+" They are kept, and go out by themselves.")
	case s.OutboxAge() > sweep.Patience:
		r.Add(outboxCheck, Problem, fmt.Sprintf("committed events have waited for %s", s.OutboxAge().Round(time.Second)), "Get the sweep running; it sends them.")
	default:
		r.Add(outboxCheck, OK, "no event is stuck", "")
	}
}

func (r *Report) jobs(s inspect.Survey, guest manifest.Guest) {
	defer r.otherwise(jobsCheck, "no job-due event has gone unanswered")
	if s.PublishError != "" {
		r.Add(jobsCheck, Problem, "due jobs cannot be started: "+s.PublishError, checkTopic)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Unanswered)) {
		r.Add(jobsCheck, Problem, fmt.Sprintf("job-due events are not arriving at %s: %s still waiting after two were sent", name, count(s, s.Unanswered[name], "job")),
			fmt.Sprintf("Run onceward infra and deploy subscriptions.bicep. The topic needs the subscription %s, for the type %s.", guest.Subscription(name), manifest.JobDueType))
	}
}

func (r *Report) functions(s inspect.Survey) {
	sampled := ""
	if s.Partial {
		sampled = " that were sampled"
	}
	defer r.otherwise(functionsCheck, "the app has the function of all receipts and jobs%s", sampled)
	lost := maps.Clone(s.LostReceipts)
	maps.Copy(lost, s.LostJobs)
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		// Receipts alone are harmless if the function was removed on purpose.
		level := Warning
		has := []string{}
		fix := fmt.Sprintf("If it was renamed, register it with runtime.Formerly(%q), or an event that comes again is applied twice. If it was removed, ", name)
		ending := "its receipts expire by themselves."
		n := s.LostReceipts[name]
		if n > 0 {
			has = append(has, count(s, n, "receipt"))
		}
		n = s.LostJobs[name]
		if n > 0 {
			level = Problem
			has = append(has, count(s, n, "unfinished job"))
			ending = "cancel its jobs with onceward jobs cancel."
		}
		r.Add(functionsCheck, level, fmt.Sprintf("the app has no function %s, which still has %s", name, strings.Join(has, " and ")), fix+ending)
	}
}

func count(s inspect.Survey, n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	if s.Partial {
		return fmt.Sprintf("at least %d %s", n, noun)
	}
	return fmt.Sprintf("%d %s", n, noun)
}
