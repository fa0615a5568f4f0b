// Package processblobdeletion deletes blobs by name or by prefix, with their
// snapshots and earlier versions, and never one written after the deletion was decided.
package processblobdeletion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// ContainersSetting lists, with commas between, the containers that the function may touch.
const ContainersSetting = "BLOB_DELETION_CONTAINERS"

// Containers reads [ContainersSetting]. On a developer's machine, the default is the container
// of attachments. A deployed app has none, so that it deletes only where it is told to.
func Containers(get func(name string) string) ([]string, error) {
	containers := strings.Fields(strings.ReplaceAll(get(ContainersSetting), ",", " "))
	if len(containers) == 0 && get("AZURE_FUNCTIONS_ENVIRONMENT") == "Development" { // as onceward dev and Core Tools set it
		return []string{chat.Attachments}, nil
	}
	for _, name := range containers {
		err := blobs.ValidateContainer(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ContainersSetting, err)
		}
	}
	return containers, nil
}

// restOfPrefix goes on with a prefix that one event had no time for.
const restOfPrefix onceward.JobType[chat.BlobDeletion] = "chat.blobs.deletion.rest"

// jobTimeout is within the host's five minutes. An event cannot have as long, because Event Grid
// would deliver it again after 30 seconds, and the two would work side by side. A job is claimed.
const jobTimeout = 4 * time.Minute

// Register adds the functions ProcessBlobDeletion and ContinueBlobDeletion, which may touch only the given containers.
func Register(app *runtime.App, containers []string) {
	const harmless = "an absent blob counts as deleted, and the cut-off spares any written since"
	h := handler{containers}
	runtime.OnEvent(app, "ProcessBlobDeletion", chat.BlobDeletionRequested, idempotency.Converges(harmless), h.begin)
	runtime.OnJob(app, "ContinueBlobDeletion", restOfPrefix, idempotency.Leased(harmless), h.goOn, runtime.Timeout(jobTimeout))
}

type handler struct{ containers []string }

func (h handler) begin(ctx context.Context, e onceward.Event[chat.BlobDeletion]) error {
	if e.Data.CreatedBefore.IsZero() {
		e.Data.CreatedBefore = e.Time // and so it stays, in all that continues this event
	}
	return h.handle(ctx, e.Data)
}

func (h handler) goOn(ctx context.Context, job onceward.Job[chat.BlobDeletion]) error {
	return h.handle(ctx, job.Data)
}

func (h handler) handle(ctx context.Context, request chat.BlobDeletion) error {
	if !slices.Contains(h.containers, request.Container) {
		return onceward.Reject(fmt.Errorf("the container %q is not allowed: it is not in %s", request.Container, ContainersSetting))
	}
	if request.CreatedBefore.IsZero() {
		return onceward.Reject(errors.New("the event has neither a time nor createdBefore, so newer blobs could not be told from older"))
	}
	store, err := onceward.Blobs(ctx)
	if err != nil {
		return err
	}

	d := &deletion{store: store, request: request}
	if request.Prefix != "" {
		err = d.byPrefix(ctx)
	} else {
		err = d.byName(ctx)
	}
	if errors.Is(err, blobs.ErrNoContainer) {
		// The app may be looking at the wrong account, where "deleted" would be a lie.
		return onceward.Reject(fmt.Errorf("%q: %w", request.Container, err))
	}
	if err != nil {
		return err
	}
	return d.conclude(ctx)
}
