// Package rehearsal is how the onceward command asks a new build of an app what it would
// make of the workflows that are running.
//
// The command starts the app with manifest.RehearseFlag, and writes each workflow's id on a line of
// its standard input. The app calls that workflow's handler with the steps that are stored,
// on a store that refuses every write, and answers with a Verdict on its standard output.
package rehearsal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// StorageVariable is the environment variable that holds the store's settings, as a JSON object.
	// They do not go under their own names, so that the app's main function cannot act on that store.
	StorageVariable = "ONCEWARD_REHEARSAL_STORAGE"
	// Mark begins each line that holds a Verdict, since the app may print lines of its own.
	Mark = "onceward-verdict "

	// width is how many workflows are in memory at once.
	width = 8
	// looks is how many looks are taken at a workflow that moves on while it is read.
	looks = 3
)

// Fate is what a build would make of a workflow.
type Fate string

// The fates.
const (
	GoesOn Fate = "goes on"
	Held   Fate = "held"
	// Fails means that the handler fails before it has come to all its steps, so that in the end the workflow is held.
	Fails      Fate = "fails"
	NoFunction Fate = "no function"
	BadPayload Fate = "bad payload"
	// Unknown means that the workflow could not be read, or its handler does between steps what a rehearsal refuses.
	Unknown Fate = "unknown"
)

// Verdict is the answer about one workflow.
type Verdict struct {
	ID          string `json:"id"`
	Function    string `json:"function"`
	Fate        Fate   `json:"fate"`
	Reason      string `json:"reason,omitzero"`
	AlreadyHeld bool   `json:"alreadyHeld,omitzero"`
}

// Answer writes a Verdict for each id that it reads. Of the configuration's
// services it uses only the rows and the blobs, and only to read them.
func Answer(ctx context.Context, config engine.Config, ids io.Reader, verdicts io.Writer) error {
	e := engine.New(engine.Config{
		Store: readOnly(config.Store), Blobs: readOnlyBlobs{config.Blobs},
		Table: config.Table, Functions: config.Functions, Retention: config.Retention,
	})
	var writing sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	lines := bufio.NewScanner(ids)
	for groupCtx.Err() == nil && lines.Scan() {
		ref := e.DB.Table.ParseRef(lines.Text())
		group.Go(func() error {
			line, err := json.Marshal(judge(groupCtx, e, ref), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				return err
			}
			writing.Lock()
			defer writing.Unlock()
			_, err = fmt.Fprintf(verdicts, "\n%s%s\n", Mark, line)
			return err
		})
	}
	return errors.Join(group.Wait(), lines.Err(), context.Cause(ctx), e.Close(ctx))
}

// judge rehearses a workflow. The deployed app may be running it, and its steps are not
// read as a snapshot. So a bad verdict counts only if the job's row has stayed as it was.
func judge(ctx context.Context, e *engine.Engine, ref layout.TaskRef) Verdict {
	v := Verdict{ID: ref.String()}
	var judged layout.Task
	for range looks {
		job, payload, err := load(ctx, e, ref)
		switch {
		case err != nil:
			return Verdict{ID: v.ID, Function: v.Function, Fate: Unknown, Reason: err.Error()}
		case !job.Exists() || !job.Watched():
			return Verdict{ID: v.ID, Fate: GoesOn}
		case judged.Exists() && job.Version == judged.Version:
			return v
		}
		judged = job
		err = e.Rehearse(ctx, work.Call{Log: zap.NewNop()}, job, payload)
		v = Verdict{ID: v.ID, Function: job.Function, Fate: fateOf(err), AlreadyHeld: job.State.NeedsPerson()}
		if v.Fate == GoesOn {
			return v
		}
		v.Reason = layout.Clip(err.Error())
	}
	return v
}

func load(ctx context.Context, e *engine.Engine, ref layout.TaskRef) (layout.Task, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	job, err := e.Tasks.Load(ctx, ref)
	if err != nil || !job.Exists() {
		return job, nil, err
	}
	payload, err := e.Tasks.Payload(ctx, job)
	return job, payload, err
}

func fateOf(err error) Fate {
	_, unread := errors.AsType[readError](err)
	switch {
	case errors.Is(err, dispatch.ErrNoWorkflow):
		return NoFunction
	case errors.Is(err, dispatch.ErrPayload):
		return BadPayload
	case unread, errors.Is(err, errRefused):
		return Unknown
	case work.OutcomeOf(err) == work.Refused:
		return Held
	case work.OutcomeOf(err) == work.Failed:
		return Fails
	}
	return GoesOn
}
