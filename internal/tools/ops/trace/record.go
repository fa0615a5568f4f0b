package trace

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// record is a receipt, a task or a request's row. Of those three fields, one is set.
type record struct {
	partition store.Partition
	usersOwn  bool // the partition is not in the framework's table
	key       string
	at        time.Time
	owner     owner
	digest    string // of its work's key

	receipt layout.TracedReceipt
	task    layout.Task
	request layout.Request
}

// lastStarted links a recurrence to the job that it started last. Only traces use it, and it is never
// stored.
const lastStarted layout.Act = "last started"

// owner is the work that a record belongs to.
type owner struct {
	kind Kind
	id   string         // for a request, the digest of its key
	job  layout.TaskRef // of a job
}

// debounced ends the id of the job that a debounce starts.
var debounced = regexp.MustCompile(`@[0-9a-f]{32}$`)

// jobOwner takes a debounce and the job that it starts for one piece of work, as their user does.
func jobOwner(ref layout.TaskRef) owner {
	ref.ID = debounced.ReplaceAllString(ref.ID, "")
	return owner{Job, ref.ID, ref}
}

// refLabel ignores the case of a table's name, as the stores do.
func refLabel(ref layout.TaskRef) string {
	ref.Partition.Table = strings.ToLower(ref.Partition.Table)
	return ref.String()
}

// label returns a text that identifies the work uniquely.
func (o owner) label() string {
	if o.kind == Job {
		return refLabel(o.job)
	}
	return "\x00" + string(o.kind) + " " + o.id // The NUL keeps it from matching anything that a person types.
}

// names returns what a person may call the work.
func (o owner) names() []string { return []string{o.id, o.label()} }

func (o owner) work() *Work {
	w := &Work{Kind: o.kind, ID: o.id, owner: o}
	switch o.kind {
	case Job:
		w.ID = o.job.String()
	case Request:
		w.ID = ""
	}
	return w
}

func recordOf(own layout.Table, p store.Partition, row store.Row) (r record, err error) {
	r = record{partition: p, usersOwn: !own.Holds(p), key: row.Key}
	var job, eventID, run string
	switch {
	case strings.HasPrefix(row.Key, layout.ReceiptPrefix):
		r.receipt, err = layout.Decode[layout.TracedReceipt](row)
		if r.receipt.Step.Kind != layout.GateStep { // whose answer is shown
			r.receipt.Result = nil
		}
		r.at = r.receipt.At
		r.digest = r.receipt.Key
		job = r.receipt.Job
		eventID = r.receipt.EventID
		run = r.receipt.Invocation
	case strings.HasPrefix(row.Key, layout.RequestPrefix):
		r.request, err = layout.Decode[layout.Request](row)
		r.at = r.request.At
		r.digest = r.request.Key
	default:
		r.task, err = layout.TaskFrom(p, row)
		r.task.Body = layout.Body{}
		r.task.Result = nil
		t := r.task
		switch {
		case !t.Exists():
		case t.Traits().Staged:
			r.at = t.Created
			r.digest = t.Instance
			job = t.Ref.String()
		default:
			r.at = t.Created
			r.digest = t.Key
			eventID = t.EventID
			run = t.Ref.ID
			if len(t.History) > 0 { // so that a tick's Once is shown with its commits
				run = cmp.Or(t.History[0].Invocation, run)
			}
			if !own.Holds(own.ParseRef(t.Parent).Partition) {
				job = t.Parent
			}
		}
	}
	switch {
	case job != "":
		r.owner = jobOwner(own.ParseRef(job))
	case eventID != "":
		r.owner = owner{kind: Event, id: eventID}
	case r.digest != "":
		r.owner = owner{kind: Request, id: r.digest}
	default:
		r.owner = owner{kind: Run, id: run}
	}
	return r, err
}

// nameless reports whether the record is a receipt that no id leads to.
func (r record) nameless() bool { return r.receipt.Run != "" && r.owner.id == "" }

// names returns all that leads a person to the record's work.
func (r record) names() []string {
	names := append(r.owner.names(), r.digest, r.receipt.Invocation, r.receipt.MessageID)
	if r.task.Exists() {
		names = append(names, r.task.Ref.ID, r.task.MessageID, refLabel(r.task.Ref))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// labels returns its names, and those of the work that it caused.
func (r record) labels() []string {
	labels := r.names()
	for _, link := range r.links() {
		labels = append(labels, r.target(link).names()...)
	}
	return labels
}

// links returns what a commit caused, or the job that a recurrence last started.
func (r record) links() []layout.Link {
	plan := r.task.Plan
	if plan.Schedule != "" && plan.Last != "" {
		return []layout.Link{{Act: lastStarted, ID: plan.Last, Type: r.task.Type}}
	}
	return r.receipt.Links
}

func (r record) target(link layout.Link) owner {
	if link.Act == layout.Published {
		return owner{kind: Event, id: layout.ClipID(link.ID)}
	}
	return jobOwner(layout.TaskRef{Partition: r.partition, ID: link.ID})
}

// isOf reports whether the record may belong to the job with that instance token. Several jobs can
// have had the same key, one after another. The empty token matches them all.
func (r record) isOf(instance string) bool {
	if instance != "" && r.receipt.Step.Kind != "" {
		workflow := layout.Task{Instance: instance, JobPart: layout.JobPart{Workflow: layout.Workflow{On: true}}}
		return strings.HasPrefix(r.key, workflow.ReceiptPrefix())
	}
	return instance == "" || r.digest == "" || r.digest == instance
}

func (r record) workType() string { return cmp.Or(r.receipt.Type, r.task.Type) }
