package doctor

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/rehearsal"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	workflowsCheck = "workflows"

	maxCauses   = 20 // of each fate; any more are counted together
	maxExamples = 3
)

// Build is the app as it is about to be deployed.
type Build struct {
	App manifest.Manifest
	// Rehearse runs it as package rehearsal describes.
	Rehearse func(ctx context.Context, ids io.Reader, verdicts io.Writer) error
}

// Workflows has a build rehearse every unfinished workflow in the operator's store.
// It calls progress with the number that have been rehearsed.
func (r *Report) Workflows(ctx context.Context, op *operator.Operator, build Build, progress func(int)) {
	deployed, _ := op.Engine.Roster.StoredManifest(ctx) // without it, every job is looked at
	isWorkflow := func(fn manifest.Function) bool { return fn.Workflow }
	if len(deployed.Functions) > 0 && !slices.ContainsFunc(slices.Concat(deployed.Functions, build.App.Functions), isWorkflow) {
		return
	}
	t := tally{progress: progress, causes: map[cause]*examples{}, ofFate: map[rehearsal.Fate]int{}}
	err := t.rehearse(ctx, unfinishedWorkflows(ctx, op, deployed, build.App), build)
	t.report(r)
	if err != nil {
		r.Add(workflowsCheck, Problem, fmt.Sprintf("the check stopped after %s: %v", plural(t.answered, "workflow"), err),
			"Correct that and try again. The app must be built with the same version of Onceward as this command.")
	}
	if t.answered == 0 {
		r.otherwise(workflowsCheck, "no workflow is running")
	}
	r.otherwise(workflowsCheck, "this build would hold no running workflow: it has rehearsed %d", t.answered)
}

// unfinishedWorkflows also yields the jobs that the build would make workflows of.
func unfinishedWorkflows(ctx context.Context, op *operator.Operator, deployed, next manifest.Manifest) iter.Seq2[layout.TaskRef, error] {
	types := map[string]bool{}
	for _, fn := range next.Functions {
		types[fn.JobType] = fn.Workflow
	}
	q := inspect.Query{Kinds: []layout.Kind{layout.Scheduled}, Unfinished: true}
	for _, fn := range deployed.Functions {
		if !fn.Workflow && !types[fn.JobType] {
			q.NotOf = append(q.NotOf, fn.Name)
		}
	}
	return func(yield func(layout.TaskRef, error) bool) {
		for job, err := range inspect.Tasks(ctx, op.Engine, q) {
			wanted := (job.Workflow.On || types[job.Type]) && !job.IsPlan()
			if (err != nil || wanted) && !yield(job.Ref, err) {
				return
			}
		}
	}
}

// cause is what the workflows of one finding have in common.
type cause struct {
	fate        rehearsal.Fate
	alreadyHeld bool
	function    string
	reason      string // without ids and numbers
}

// examples are the workflows that have one cause.
type examples struct {
	count  int
	reason string // of the first
	ids    []string
}

// tally adds verdicts up, in memory that does not grow with their number.
type tally struct {
	progress func(int)
	answered int
	causes   map[cause]*examples
	ofFate   map[rehearsal.Fate]int // how many causes
}

// rehearse starts the build only if there is a workflow to ask it about.
func (t *tally) rehearse(ctx context.Context, workflows iter.Seq2[layout.TaskRef, error], build Build) error {
	idsOut, idsIn := io.Pipe()
	verdictsOut, verdictsIn := io.Pipe()
	var running errgroup.Group
	var unlisted error
	asked := 0
	for ref, err := range workflows {
		if err != nil {
			unlisted = err
			break
		}
		if asked == 0 {
			running.Go(func() error { return t.read(verdictsOut) })
			running.Go(func() error {
				defer idsOut.Close()
				defer verdictsIn.Close()
				return build.Rehearse(ctx, idsOut, verdictsIn)
			})
		}
		asked++
		_, err = fmt.Fprintln(idsIn, ref)
		if err != nil {
			break // the build has ended, and its own error says why
		}
	}
	_ = idsIn.Close() // it never fails
	err := cmp.Or(running.Wait(), unlisted)
	if err == nil && t.answered < asked {
		return errors.New("the app ended before it had answered for them all")
	}
	return err
}

// read passes over whatever else the app prints, however long.
func (t *tally) read(output io.Reader) error {
	const longest = 64 << 10 // far more than any verdict
	lines := bufio.NewReaderSize(output, longest)
	for {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		var v rehearsal.Verdict
		encoded, isVerdict := bytes.CutPrefix(line, []byte(rehearsal.Mark))
		if isVerdict && json.Unmarshal(encoded, &v) == nil {
			t.add(v)
		}
	}
}

func (t *tally) add(v rehearsal.Verdict) {
	t.answered++
	t.progress(t.answered)
	if v.Fate == rehearsal.GoesOn {
		return
	}
	reason, _, _ := strings.Cut(v.Reason, "\n")
	c := cause{fate: v.Fate, alreadyHeld: v.AlreadyHeld, function: v.Function, reason: operator.CauseOf(reason)}
	if t.causes[c] == nil && t.ofFate[v.Fate] >= maxCauses {
		c = cause{fate: v.Fate, alreadyHeld: v.AlreadyHeld}
		reason = "for other reasons, such as this: " + reason
	}
	if t.causes[c] == nil {
		t.causes[c] = &examples{reason: reason}
		t.ofFate[v.Fate]++
	}
	found := t.causes[c]
	found.count++
	if len(found.ids) < maxExamples {
		found.ids = append(found.ids, v.ID)
	}
}

// outlooks says what each fate means, and its fix.
var outlooks = map[rehearsal.Fate]struct{ means, fix string }{
	rehearsal.Held:       {"would be held", "Change the code as that says, before you deploy it."},
	rehearsal.Fails:      {"would fail on every resume, and in the end be held", "Correct the code between its steps, before you deploy it."},
	rehearsal.NoFunction: {"would have no function", "Keep a runtime.OnWorkflow for that type until they have ended, or cancel them before you deploy."},
	rehearsal.BadPayload: {"would be held", "Keep the payload's old fields, or give it a DataVersion method and the function a runtime.Upcast."},
	rehearsal.Unknown:    {"could not be checked", "If the store failed, try again. If the handler writes or runs SQL between its steps, put that in a step."},
}

// report adds a finding for each cause, the most common first.
func (t *tally) report(r *Report) {
	causes := slices.SortedFunc(maps.Keys(t.causes), func(a, b cause) int {
		return cmp.Or(t.causes[b].count-t.causes[a].count, cmp.Compare(a.function, b.function), cmp.Compare(a.reason, b.reason))
	})
	for _, c := range causes {
		found := t.causes[c]
		outlook := outlooks[c.fate]
		level := Problem
		subject := plural(found.count, "workflow")
		if c.function != "" {
			subject += " of " + c.function
		}
		if c.alreadyHeld {
			level = Warning // the deployment makes nothing worse
			subject += ", held already,"
		}
		slices.Sort(found.ids)
		ids := strings.Join(found.ids, ", ")
		if found.count > len(found.ids) {
			ids += fmt.Sprintf(" and %d more", found.count-len(found.ids))
		}
		r.Add(workflowsCheck, level, fmt.Sprintf("%s %s (%s): %s", subject, outlook.means, ids, found.reason), outlook.fix)
	}
}

func plural(n int, noun string) string { return count(inspect.Survey{}, n, noun) }
