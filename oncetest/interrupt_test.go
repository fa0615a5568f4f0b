package oncetest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const (
	ledgers onceward.Table                 = "ledgers"
	payout  onceward.Workflow[int, string] = "payout"
	payOne  onceward.Workflow[string, int] = "pay one"
)

// flow is the body of a workflow. Its result is the workflow's.
type flow func(context.Context) (string, error)

// paying is an app in which POST /api/pay starts the flow. Its child moves one coin to an account.
func paying(body flow) func() *runtime.App {
	return appOf(func(app *runtime.App) {
		runtime.OnWorkflow(app, "Payout", payout, func(ctx context.Context, _ onceward.Job[int]) (string, error) { return body(ctx) })
		runtime.OnWorkflow(app, "PayOne", payOne, func(ctx context.Context, job onceward.Job[string]) (int, error) {
			return 1, transfer(ctx, job.Data, 1)
		})
		runtime.OnHTTP(app, "Pay", "POST /api/pay", receipt, func(w http.ResponseWriter, r *http.Request) {
			_, err := onceward.Commit(r.Context(), ledgers.Partition("all"), "start", func(tx *onceward.Tx) error {
				payout.Start(tx, "p1", 0)
				return nil
			})
			if err != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	})
}

type balance struct {
	Coins int `json:"coins"`
}

func move(ctx context.Context, step, account string, coins int) error {
	_, err := onceward.Commit(ctx, ledgers.Partition("all"), step, func(tx *onceward.Tx) error {
		return onceward.Update(tx, account, func(b *balance) error {
			b.Coins += coins
			return nil
		})
	})
	return err
}

// transfer moves a coin from the bank. Its Undo gives the bank that many back. Nothing takes back its last step.
func transfer(ctx context.Context, to string, refund int) error {
	err := move(ctx, "debit", "bank", -1)
	if err != nil {
		return err
	}
	onceward.Undo(ctx, "refund", func(ctx context.Context, _ string) error { return move(ctx, "back", "bank", refund) })
	return move(ctx, "credit", to, 1)
}

// noCoinIsMade checks nothing but its invariant.
func noCoinIsMade(t testing.TB, w *oncetest.World) {
	w.Invariant(func() error {
		total := 0
		for _, account := range w.Keys(ledgers.Partition("all")) {
			total += oncetest.Get[balance](w, ledgers.Partition("all"), account).Coins
		}
		if total != 0 {
			return fmt.Errorf("the accounts add up to %d", total)
		}
		return nil
	})
	w.Call("POST", "/api/pay", nil).Want(http.StatusOK)
	w.Advance(2 * time.Hour)
}

// send takes a step whose effect has the step's name.
func send(ctx context.Context, name string, data any) error {
	_, err := onceward.Step(ctx, name, func(ctx context.Context, _ string) (bool, error) { return true, oncetest.Effect(ctx, name, data) })
	return err
}

// chargeInto takes a step whose closure sets a variable.
func chargeInto(ctx context.Context, id *string) error {
	_, err := onceward.Step(ctx, "charge", func(context.Context, string) (bool, error) {
		*id = "ch_1"
		return true, nil
	})
	return err
}

func TestExploreTellsWhatAResumeOrACancelBreaks(t *testing.T) {
	for name, c := range map[string]struct {
		body flow
		says []string
	}{
		"a variable that a closure set": {func(ctx context.Context) (string, error) {
			var id string
			err := chargeInto(ctx, &id)
			return "", errors.Join(err, send(ctx, "ship", id))
		}, []string{`Payout, a workflow`, `resumed after its step "charge"; the "ship" effect has "", want "ch_1"`, "a variable that a closure sets"}},
		"such a variable after a sleep, in the result": {func(ctx context.Context) (string, error) {
			var id string
			err := chargeInto(ctx, &id)
			return id, errors.Join(err, onceward.Sleep(ctx, "wait", time.Hour))
		}, []string{`resumed after its step "charge"; the "payout" job has result="", want result="ch_1"`}},
		"such a variable in an Undo": {func(ctx context.Context) (string, error) {
			var id string
			err := chargeInto(ctx, &id)
			onceward.Undo(ctx, "refund", func(ctx context.Context, _ string) error { return oncetest.Effect(ctx, "refund", id) })
			return "", errors.Join(err, onceward.Sleep(ctx, "wait", time.Hour))
		}, []string{`cancelled after its step "charge"; resumed; the "refund" effect has "", want "ch_1"`}},
		"a date in two steps": {func(ctx context.Context) (string, error) {
			today := time.Now().UTC().Format(time.DateOnly)
			return "", errors.Join(send(ctx, "book", today), send(ctx, "confirm", today))
		}, []string{`resumed after its step "book"; the "confirm" effect has "2001-01-01", want "2000-12-31"`}},
		"a random id in two steps": {func(ctx context.Context) (string, error) {
			id := rand.Text()
			return "", errors.Join(send(ctx, "book", id), send(ctx, "confirm", id))
		}, []string{`resumed after its step "book"; the "book" effect and the "confirm" effect differ`}},
		"a path that follows the clock": {func(ctx context.Context) (string, error) {
			if time.Now().UTC().Year() == 2000 {
				_ = send(ctx, "discount", 1)
			}
			return "", send(ctx, "bill", 1)
		}, []string{`resumed after its step "discount"; Payout is held: the handler no longer comes to the Step "discount"`}},
		"a path that follows chance": {func(ctx context.Context) (string, error) {
			return "", errors.Join(send(ctx, "open", 1), onceward.Sleep(ctx, "lane "+rand.Text(), 0), send(ctx, "close", 1))
		}, []string{"Payout is held", `no longer comes to the Sleep "lane `}},
		"an effect between steps": {func(ctx context.Context) (string, error) {
			err := oncetest.Effect(ctx, "email", "hello")
			if err != nil {
				return "", err
			}
			return "", send(ctx, "bill", 1)
		}, []string{`resumed after its step "bill"; 2 "email" effects, want 1`, "Put it in a Step or a Once"}},
		"a step in a defer": {func(ctx context.Context) (string, error) {
			defer send(ctx, "unlock", 1) //nolint:errcheck // the mistake under test
			err := send(ctx, "lock", 1)
			if err != nil {
				return "", err
			}
			return "", send(ctx, "work", 1)
		}, []string{`cancelled after its step "lock"; its step "unlock" is in a defer, and was not taken`, "Undo"}},
		"a defer around items": {func(ctx context.Context) (string, error) {
			err := send(ctx, "lock", 1)
			if err != nil {
				return "", err
			}
			defer func() { _ = send(ctx, "unlock", 1) }()
			work := func(ctx context.Context, item string) error { return send(ctx, "work", item) }
			return "", onceward.Each(ctx, []string{"a", "b"}, strings.Clone, work)
		}, []string{`cancelled after its step "lock"; its step "unlock" is in a defer`}},
		"a missing Undo": {func(ctx context.Context) (string, error) {
			return "", errors.Join(move(ctx, "debit", "bank", -1), move(ctx, "credit", "ann", 1))
		}, []string{`cancelled after its step "debit"; it was undone; the invariant fails: the accounts add up to -1`, "Call Undo"}},
		"a wrong Undo": {func(ctx context.Context) (string, error) {
			return "", transfer(ctx, "ann", 2)
		}, []string{`cancelled after its step "debit"; it was undone; the invariant fails: the accounts add up to 1`}},
		"an Undo that cannot run": {func(ctx context.Context) (string, error) {
			err := send(ctx, "book", 1)
			onceward.Undo(ctx, "unbook", func(context.Context, string) error { return onceward.Reject(errors.New("no such booking")) })
			return "", errors.Join(err, send(ctx, "confirm", 1))
		}, []string{`cancelled after its step "book"; Payout is held`, "no such booking"}},
		"a result that holds the workflow": {func(ctx context.Context) (string, error) {
			_, err := onceward.Step(ctx, "look", func(context.Context, string) (struct{ hidden int }, error) { return struct{ hidden int }{1}, nil })
			return "", err
		}, []string{"the workflow Payout is held, with no fault", "would not survive storage"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantText(t, oncetest.ExamineWorkflows(t, paying(c.body), noCoinIsMade), c.says...)
		})
	}
}

func TestAResumeIsTheShortestStoryOfACapturedVariable(t *testing.T) {
	report := oncetest.Examine(t, paying(func(ctx context.Context) (string, error) {
		var id string
		err := chargeInto(ctx, &id)
		return "", errors.Join(err, send(ctx, "ship", id))
	}), noCoinIsMade)
	wantText(t, report.Failure, `resumed after its step "charge"`, "workflow-step1-resume")
}

func TestExplorePassesWorkflowsThatAreRight(t *testing.T) {
	itself := func(account string) string { return account }
	undoCredit := func(ctx context.Context, account string) {
		onceward.Undo(ctx, "take back", func(ctx context.Context, _ string) error { return move(ctx, "back", account, -1) })
	}
	for name, body := range map[string]flow{
		"a cancel that comes too late leaves a success": func(ctx context.Context) (string, error) { return "paid", transfer(ctx, "ann", 1) },
		"a point of no return": func(ctx context.Context) (string, error) {
			return "", errors.Join(send(ctx, "ask", 1), onceward.PointOfNoReturn(ctx), move(ctx, "debit", "bank", -1),
				onceward.Sleep(ctx, "wait", time.Hour), move(ctx, "credit", "ann", 1))
		},
		"the clock and chance within steps, a gate, and an error that is swallowed": func(ctx context.Context) (string, error) {
			stamp := func(context.Context, string) (string, error) { return time.Now().String() + rand.Text(), nil }
			id, err := onceward.Step(ctx, onceward.Renamed(ctx, "draw", "stamp"), stamp)
			if err != nil {
				return "", err
			}
			if onceward.Added(ctx, "a greeting") {
				_ = send(ctx, "greet", id)
			}
			return id, onceward.Sleep(ctx, "wait", time.Hour)
		},
		"items side by side": func(ctx context.Context) (string, error) {
			return "", onceward.Each(ctx, []string{"ann", "bob"}, itself, func(ctx context.Context, account string) error {
				err := transfer(ctx, account, 1)
				if err == nil {
					undoCredit(ctx, account)
				}
				return err
			})
		},
		"children, one at a time": func(ctx context.Context) (string, error) {
			return "", onceward.Each(ctx, []string{"ann", "bob"}, itself, func(ctx context.Context, account string) error {
				_, err := payOne.Call(ctx, "pay", account)
				return err
			}, onceward.AtMost(1))
		},
		"items that take their time, and note it": func(ctx context.Context) (string, error) {
			return "", onceward.Each(ctx, []string{"a", "bbb"}, itself, func(ctx context.Context, item string) error {
				_, err := onceward.Step(ctx, "work", func(context.Context, string) (bool, error) {
					time.Sleep(time.Duration(len(item)) * time.Second)
					return true, nil
				})
				_, noted := onceward.Step(ctx, "note", func(ctx context.Context, _ string) (bool, error) {
					return true, oncetest.Effect(ctx, "note", time.Now())
				})
				return errors.Join(err, noted)
			})
		},
		"a Once, a tail, a refusal and a wait that times out": func(ctx context.Context) (string, error) {
			_, err := onceward.Once(ctx, "wire", func(ctx context.Context, _ string) (bool, error) { return true, oncetest.Effect(ctx, "wire", 1) })
			if err != nil {
				return "", err
			}
			tail, err := onceward.Commit(ctx, ledgers.Partition("notes"), "note", func(tx *onceward.Tx) error {
				tx.Put("note", struct{ At time.Time }{time.Now()})
				return nil
			})
			if err != nil {
				return "", err
			}
			tail.Do("ping", "a ping", func(ctx context.Context) error { return oncetest.Effect(ctx, "ping", 1) })
			_, _ = onceward.Commit(ctx, ledgers.Partition("notes"), "try", func(*onceward.Tx) error { return errors.New("not today") })
			_, err = onceward.Signal[bool]("thanks").Await(ctx, "thanks", time.Hour)
			return "", err
		},
		"polling for ever": func(ctx context.Context) (string, error) {
			for turn := 0; ; turn++ {
				err := errors.Join(send(ctx, fmt.Sprint("poll ", turn), 1), onceward.Sleep(ctx, fmt.Sprint("wait ", turn), 90*time.Minute))
				if err != nil {
					return "", err
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failure := oncetest.ExamineWorkflows(t, paying(body), noCoinIsMade)
			if failure != "" {
				t.Error(failure)
			}
		})
	}
}

func TestAWorkflowWithAChildPassesEveryFault(t *testing.T) {
	oncetest.Explore(t, paying(func(ctx context.Context) (string, error) {
		_, err := payOne.Call(ctx, "pay", "ann")
		return "paid", err
	}), noCoinIsMade, oncetest.Parallel())
}
