package scheduledmessagejob_test

import (
	"crypto/rand"
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/apptest"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/oncetest"
)

type (
	body   = apptest.JSON
	status struct{ State, Outcome, Reason string }
)

var ann = []string{"ann"}

// schedule returns the new job's path.
func schedule(w *oncetest.World, jobType, text string, after time.Duration) string {
	r := w.Call("POST", "/api/rooms/r1/jobs", body{"type": jobType, "userId": "ann", "text": text, "runAt": time.Now().Add(after)})
	return "/api/rooms/r1/jobs/" + oncetest.Decode[struct{ ID string }](r.Want(http.StatusCreated)).ID
}

func statusOf(w *oncetest.World, job string) status {
	return oncetest.Decode[status](w.Call("GET", job, nil).Want(http.StatusOK))
}

func TestMessageIsPostedExactlyOnce(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann, "slowmodeSeconds": 600})
		job := schedule(w, "message", "later", time.Hour)
		w.Advance(time.Hour - time.Second)
		apptest.Equal(t, "messages, a second early", apptest.Texts(w, "r1"), nil)
		w.Advance(time.Minute)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), []string{"later"})
		apptest.Equal(t, "events", len(oncetest.Published(w, chat.MessageCreated)), 1)
		apptest.Equal(t, "job", statusOf(w, job), status{State: "done", Outcome: "posted"})
		apptest.Equal(t, "slowmode clocks", len(oncetest.Rows[struct{}](w, chat.Rooms.Partition("r1"), "slowmode:")), 1)
	})
}

func TestReminder(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann, "readOnly": true})
		job := schedule(w, "reminder", "stretch", time.Minute)
		w.Advance(2 * time.Minute)
		apptest.Equal(t, "job", statusOf(w, job), status{State: "done", Outcome: "reminded"})
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), nil)
		bells := apptest.Bells(w, "ann")
		if len(bells) != 1 || bells[0].Type != "reminder" || bells[0].Body != "stretch" {
			t.Errorf("bells: %+v", bells)
		}
	})
}

func TestBlockedWordEndsTheJob(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann, "blockedWords": []string{"spam"}})
		job := schedule(w, "message", "spam", time.Minute)
		w.Advance(time.Hour)
		apptest.Equal(t, "job", statusOf(w, job), status{"done", "refused", `the text holds the blocked word "spam"`})
		apptest.Equal(t, "records", len(oncetest.Rows[struct{}](w, chat.Rooms.Partition("r1"), "moderation:")), 1)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), nil)
	})
}

func TestLostMembershipEndsTheJob(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann})
		jobs := []string{schedule(w, "message", "hi", time.Minute), schedule(w, "reminder", "hi", time.Minute)}
		apptest.PutRoom(w, "r1", body{"members": []string{"bob"}})
		w.Advance(time.Hour)
		for _, job := range jobs {
			apptest.Equal(t, "job", statusOf(w, job), status{"done", "refused", "the user is not a member of the room"})
		}
		apptest.Equal(t, "notifications", len(oncetest.Published(w, chat.NotificationRequested)), 0)
	})
}

func TestSlowmodeDelaysTheMessage(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann, "slowmodeSeconds": 3600})
		w.CallWithKey("", "POST", "/api/rooms/r1/messages", body{"userId": "ann", "text": "live"}).Want(http.StatusCreated)
		job := schedule(w, "message", "scheduled", time.Minute)
		w.Advance(59 * time.Minute)
		apptest.Equal(t, "job", statusOf(w, job), status{State: "pending"})
		w.Advance(2 * time.Minute)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), []string{"live", "scheduled"})
	})
}

func TestReadOnlyRoomUsesNoAttempts(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann, "readOnly": true})
		job := schedule(w, "message", "patient", time.Minute)
		w.Advance(24 * time.Hour)
		apptest.Equal(t, "job", statusOf(w, job), status{State: "pending"})
		apptest.PutRoom(w, "r1", body{"members": ann})
		w.Advance(16 * time.Minute)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), []string{"patient"})
	})
}

func TestCancelledJobNeverPosts(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann})
		job := schedule(w, "message", "never", 24*time.Hour)
		w.Call("PATCH", job, body{"runAt": time.Now().Add(12 * time.Hour)}).Want(http.StatusOK)
		w.Call("DELETE", job, nil).Want(http.StatusOK)
		w.Advance(25 * time.Hour)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), nil)
	})
}

func TestRescheduleAndCancel(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann})
		moved, cancelled := schedule(w, "message", "moved", 24*time.Hour), schedule(w, "message", "cancelled", 24*time.Hour)
		w.Call("PATCH", moved, body{"runAt": time.Now().Add(48 * time.Hour)}).Want(http.StatusOK)
		apptest.Equal(t, "answer", oncetest.Decode[status](w.Call("DELETE", cancelled, nil).Want(http.StatusOK)), status{State: "cancelled"})
		w.Advance(47 * time.Hour)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), nil)
		w.Advance(2 * time.Hour)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), []string{"moved"})
	})
}

func TestYearsAhead(t *testing.T) {
	const years = 3 * 365 * 24 * time.Hour
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": ann})
		job := schedule(w, "message", "from the past", years)
		w.Advance(years + time.Minute)
		apptest.Equal(t, "messages", apptest.Texts(w, "r1"), []string{"from the past"})
		w.Call("DELETE", job, nil).Want(http.StatusConflict)
		w.Call("PATCH", job, body{"runAt": time.Now()}).Want(http.StatusConflict)
	})
}

func TestCancelRacesTheClaim(t *testing.T) {
	for name, settings := range apptest.Stores {
		t.Run(name, func(t *testing.T) {
			shared := settings(t)
			api, worker := apptest.Start(t, nil, shared), apptest.Start(t, nil, shared)
			answers := map[int]int{}
			for round := range testenv.Rounds(24) {
				room := "/api/rooms/" + rand.Text()
				var job struct {
					ID string `json:"id"`
				}
				api.Call("PUT", room, body{"members": ann}, nil)
				api.Call("POST", room+"/jobs", body{"type": "message", "userId": "ann", "text": "hi", "runAt": time.Now().Add(-time.Second)}, &job)
				worker.Invoke(manifest.SweepFunction, nil)
				due := append(api.Take(), worker.Take()...)
				if len(due) == 0 {
					t.Fatal("the job did not come due")
				}

				var answer int
				apptest.Concurrently(3, 3, func(i int) {
					if i == 0 {
						answer = api.Call("DELETE", room+"/jobs/"+job.ID, nil, nil)
						return
					}
					for range round % 4 { // a handicap, so that either side can win
						api.Call("GET", room+"/jobs/"+job.ID, nil, nil)
					}
					for _, ev := range due {
						worker.Deliver(ev)
					}
				})
				worker.Drain()
				var page chat.Page[chat.Message]
				api.Call("GET", room+"/messages", nil, &page)
				if got := [2]int{answer, len(page.Items)}; got != [2]int{http.StatusOK, 0} && got != [2]int{http.StatusConflict, 1} {
					t.Fatalf("the cancel was answered %d, and the room has %d messages", got[0], got[1])
				}
				answers[answer]++
			}
			t.Logf("answers: %v", answers)
		})
	}
}
