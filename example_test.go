package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/testkit/playground"
	"github.com/onceward/onceward/runtime"
)

type Signup struct {
	User string `json:"user"`
}

const (
	Users    onceward.Table             = "users"
	SignedUp onceward.EventType[Signup] = "user.signedup"
	Welcomed onceward.EventType[Signup] = "user.welcomed"
	CheckIn  onceward.JobType[Signup]   = "user.checkin"
)

// deliverSignup delivers one event to the app several times, and then runs the jobs that are due.
func deliverSignup(app *runtime.App, times int) {
	host := playground.Start(app)
	for range times {
		host.Send(event.Event{ID: "1", Type: string(SignedUp)}, `{"user":"u1"}`)
	}
	host.Sweep()
}

// The row and the event are stored together, once, however often the event comes.
func ExampleCommit() {
	welcome := func(ctx context.Context, e onceward.Event[Signup]) error {
		tail, err := onceward.Commit(ctx, Users.Partition(e.Data.User), "welcome", func(tx *onceward.Tx) error {
			tx.Put("profile", e.Data)
			Welcomed.Publish(tx, e.Data)
			return nil
		})
		fmt.Println("changed:", tail.Changed())
		return err
	}

	app := runtime.New()
	runtime.OnEvent(app, "Welcome", SignedUp, idempotency.Receipt("one commit"), welcome)
	deliverSignup(app, 2)
	// Output:
	// published user.welcomed {"user":"u1"}
	// changed: true
	// changed: false
}

// A request that is repeated with its Idempotency-Key gets the first answer.
func ExampleCommitResult() {
	const Tickets onceward.Table = "tickets"
	take := func(w http.ResponseWriter, r *http.Request) {
		number, _, err := onceward.CommitResult(r.Context(), Tickets.Partition("desk"), "take", func(tx *onceward.Tx) (int, error) {
			var roll struct{ Last int }
			err := tx.Get("roll", &roll)
			if err != nil && !errors.Is(err, onceward.ErrNotFound) {
				return 0, err
			}
			roll.Last++
			tx.Put("roll", roll)
			return roll.Last, nil
		})
		if err != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ticket", number)
	}

	app := runtime.New()
	runtime.OnHTTP(app, "Take", "POST /api/tickets", idempotency.Receipt("one commit"), take)
	host := playground.Start(app)
	for _, key := range []string{"a", "b", "a"} {
		host.Post("/api/tickets", key)
	}
	// Output:
	// 200 ticket 1
	// 200 ticket 2
	// 200 ticket 1
}

// One item's failure stops no other, and the redelivery writes only what is missing.
func ExampleEach() {
	var helpIsUp, joined atomic.Int32
	join := func(ctx context.Context, e onceward.Event[Signup]) error {
		const Members onceward.Table = "members"
		rooms := []string{"general", "help", "news"}
		err := onceward.Each(ctx, rooms, func(room string) string { return room }, func(ctx context.Context, room string) error {
			if room == "help" && helpIsUp.Swap(1) == 0 {
				return errors.New("unavailable")
			}
			tail, err := onceward.Commit(ctx, Members.Partition(room), "join", func(tx *onceward.Tx) error {
				tx.Put(e.Data.User, e.Data)
				return nil
			})
			if tail.Changed() {
				joined.Add(1)
			}
			return err
		})
		fmt.Println("joined", joined.Swap(0))
		return err
	}

	app := runtime.New()
	runtime.OnEvent(app, "Join", SignedUp, idempotency.Receipt("one commit for each room"), join)
	deliverSignup(app, 2)
	// Output:
	// joined 2
	// log: invocation failed error="1 of 3 items failed; item \"help\": unavailable"
	// joined 1
}

// The effect runs once. A redelivery gets its stored result.
func ExampleOnce() {
	issue := func(ctx context.Context, e onceward.Event[Signup]) error {
		card, err := onceward.Once(ctx, "print card", func(context.Context, string) (int, error) {
			fmt.Println("printing a card for", e.Data.User)
			return 4711, nil
		})
		fmt.Println("card", card)
		return err
	}

	app := runtime.New()
	runtime.OnEvent(app, "Issue", SignedUp, idempotency.Receipt("its one effect is in Once"), issue)
	deliverSignup(app, 2)
	// Output:
	// printing a card for u1
	// card 4711
	// card 4711
}

// A job is scheduled in one commit, and ends in another, together with its effect.
func ExampleJobType_Schedule() {
	schedule := func(ctx context.Context, e onceward.Event[Signup]) error {
		_, err := onceward.Commit(ctx, Users.Partition(e.Data.User), "schedule", func(tx *onceward.Tx) error {
			CheckIn.Schedule(tx, time.Now().Truncate(time.Second), e.Data) // or any time ahead
			return nil
		})
		return err
	}
	checkIn := func(ctx context.Context, job onceward.Job[Signup]) error {
		_, err := onceward.Commit(ctx, job.Partition, "check in", func(tx *onceward.Tx) error {
			Welcomed.Publish(tx, job.Data)
			job.Finish(tx, "welcomed")
			return nil
		})
		return err
	}

	app := runtime.New()
	runtime.OnEvent(app, "Schedule", SignedUp, idempotency.Receipt("one commit"), schedule)
	runtime.OnJob(app, "CheckIn", CheckIn, idempotency.Receipt("finishes in its commit"), checkIn)
	deliverSignup(app, 2)
	// Output: published user.welcomed {"user":"u1"}
}

// A step that fails is logged with its cost, and skips no other. A duplicate runs none.
func ExampleTail() {
	welcome := func(ctx context.Context, e onceward.Event[Signup]) error {
		tail, err := onceward.Commit(ctx, Users.Partition(e.Data.User), "welcome", func(tx *onceward.Tx) error {
			tx.Put("profile", e.Data)
			return nil
		})
		if err != nil {
			return err
		}
		greeting := onceward.TailValue(tail, "translate", "the greeting is in English", "hello", func(context.Context) (string, error) {
			return "", errors.New("unavailable")
		})
		tail.Do("greet", "the user is not greeted", func(context.Context) error {
			fmt.Println(greeting, e.Data.User)
			return nil
		})
		return nil
	}

	app := runtime.New()
	runtime.OnEvent(app, "Welcome", SignedUp, idempotency.Receipt("one commit"), welcome)
	deliverSignup(app, 2)
	// Output:
	// log: tail step failed step="translate" cost="the greeting is in English" error="unavailable"
	// hello u1
}

// An event that no retry can help is set aside for a person at once.
func ExampleReject() {
	welcome := func(_ context.Context, e onceward.Event[Signup]) error {
		return onceward.Reject(fmt.Errorf("no region is known for %s", e.Data.User))
	}

	app := runtime.New()
	runtime.OnEvent(app, "Welcome", SignedUp, idempotency.Converges("it writes nothing"), welcome)
	deliverSignup(app, 1)
	// Output: log: quarantined reason="no region is known for u1"
}
