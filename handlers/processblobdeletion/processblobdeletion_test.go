package processblobdeletion_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/apptest"
	"github.com/onceward/onceward/handlers/processblobdeletion"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const container = chat.Attachments

func upload(w *oncetest.World, names ...string) {
	for _, name := range names {
		w.PutBlob(container, name, []byte(name))
	}
}

func TestOnlyADevelopersMachineHasADefaultContainer(t *testing.T) {
	for _, c := range []struct{ environment, listed, want string }{
		{"Development", "", container},
		{"Development", "one, two", "one two"},
		{"Production", "", ""},
		{"", "", ""},
	} {
		values := map[string]string{"AZURE_FUNCTIONS_ENVIRONMENT": c.environment, processblobdeletion.ContainersSetting: c.listed}
		got, err := processblobdeletion.Containers(func(name string) string { return values[name] })
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		request    chat.BlobDeletion
		left, kept []string
	}{
		"names":  {chat.BlobDeletion{Names: []string{"r1/old", "r1/edge", "r1/new", "r1/absent", "r1/old"}}, []string{"r1/new", "r10/other"}, []string{"r1/new"}},
		"prefix": {chat.BlobDeletion{Prefix: "r1/"}, []string{"r1/edge", "r1/new", "r10/other"}, []string{"r1/edge"}},
	} {
		t.Run(name, func(t *testing.T) {
			oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
				upload(w, "r1/old", "r1/new", "r10/other")
				w.Advance(time.Minute)
				decided := time.Now()
				upload(w, "r1/edge")
				w.Advance(time.Minute)
				upload(w, "r1/new")

				request := c.request
				request.Container = container
				oncetest.Send(w, chat.BlobDeletionRequested, request, oncetest.Time(decided))
				apptest.Equal(t, "left", w.Blobs(container), c.left)
				report := oncetest.Published(w, chat.BlobsKept)[0].Data
				apptest.Equal(t, "reported", []string{report.Blobs[0].Name}, c.kept)
				apptest.Equal(t, "count", report.Count, 1)
			})
		})
	}
}

// The kit's storage is never slow, so a function of the test's own schedules the job.
func TestTheRestOfAPrefixSurvivesEveryFault(t *testing.T) {
	const rest onceward.JobType[chat.BlobDeletion] = "chat.blobs.deletion.rest"
	oncetest.Explore(t, func() *runtime.App {
		app := apptest.NewApp()
		runtime.OnQueue(app, "HandOver", "rest", idempotency.Receipt("one commit"), func(ctx context.Context, d chat.BlobDeletion) error {
			_, err := onceward.Commit(ctx, chat.RequestPartition("00"), "hand over", func(tx *onceward.Tx) error {
				rest.Schedule(tx, time.Now(), d)
				return nil
			})
			return err
		})
		return app
	}, func(t testing.TB, w *oncetest.World) {
		upload(w, "r1/old")
		w.Advance(time.Minute)
		upload(w, "r1/edge")
		w.Enqueue("rest", chat.BlobDeletion{Container: container, Prefix: "r1/", CreatedBefore: time.Now()})
		apptest.Equal(t, "left", w.Blobs(container), []string{"r1/edge"})
		apptest.Equal(t, "reports", len(oncetest.Published(w, chat.BlobsKept)), 1)
	})
}

func TestCreatedBeforeOverridesTheEventsTime(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		upload(w, "r1/old")
		w.Advance(2 * time.Minute)
		upload(w, "r1/new")
		w.Advance(time.Minute)
		cutOff := time.Now().Add(-2 * time.Minute).In(time.FixedZone("", 5*3600))
		oncetest.Send(w, chat.BlobDeletionRequested, chat.BlobDeletion{Container: container, Names: []string{"r1/new"}, CreatedBefore: cutOff})
		oncetest.Send(w, chat.BlobDeletionRequested, chat.BlobDeletion{Container: container, Prefix: "r1/", CreatedBefore: cutOff})
		apptest.Equal(t, "left", w.Blobs(container), []string{"r1/new"})
	})
}

func TestRejectedWithNothingDeleted(t *testing.T) {
	const timed = `"time":"2030-01-01T00:00:00Z",`
	for _, c := range []struct{ time, data, reason string }{
		{timed, `{"container":"attachments","prefix":""}`, "not empty"},
		{timed, `{"container":"attachments","prefix":"r1"}`, `must end in "/"`},
		{timed, `{"container":"attachments","prefix":"r1/../"}`, `".." segment`},
		{timed, `{"container":"attachments","names":["r1/a","./b"]}`, `"." segment`},
		{timed, `{"container":"attachments","names":["r1/a"],"prefix":"r1/"}`, "not both"},
		{timed, `{"container":"attachments","names":["r1/a"],"etags":{"r1/a":"*"}}`, "ETag"},
		{timed, `{"container":"private","prefix":"r1/"}`, "BLOB_DELETION_CONTAINERS"},
		{"", `{"container":"attachments","prefix":"r1/"}`, "neither a time nor createdBefore"},
	} {
		oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
			upload(w, "r1/a")
			w.PutBlob("private", "r1/a", nil)
			w.Deliver("ProcessBlobDeletion", `{"specversion":"1.0","id":"e1","source":"/t","type":"chat.blobs.deletion.requested",`+c.time+`"data":`+c.data+`}`)
			if held := w.Quarantined(); len(held) != 1 || !strings.Contains(held[0].Reason, c.reason) {
				t.Errorf("%s: %+v", c.data, held)
			}
			apptest.Equal(t, "blobs", len(w.Blobs(container))+len(w.Blobs("private")), 2)
		})
	}
}

func TestMissingContainerIsNotTakenForDeleted(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, chat.BlobDeletionRequested, chat.BlobDeletion{Container: container, Names: []string{"r1/a"}})
		apptest.Equal(t, "quarantined", len(w.Quarantined()), 1)
	})
}
