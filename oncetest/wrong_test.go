package oncetest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

func randomPartition(ctx context.Context, e onceward.Event[order]) error {
	_, err := save(ctx, rand.Text(), e.Data)
	return err
}

func stablePartition(ctx context.Context, e onceward.Event[order]) error {
	_, err := save(ctx, onceward.StableID(ctx, "order"), e.Data)
	return err
}

func countOrders(ctx context.Context, _ onceward.Event[order]) error { return count(ctx, "orders") }

func saveThenEmailOnce(ctx context.Context, e onceward.Event[order]) error {
	if _, err := save(ctx, e.Data.ID, e.Data); err != nil {
		return err
	}
	return emailOnce(ctx, e.Data)
}

func saveAndAccept(ctx context.Context, e onceward.Event[order]) error {
	return commit(ctx, orders.Partition(e.Data.ID), func(tx *onceward.Tx) error {
		tx.Put("order", e.Data)
		accepted.Publish(tx, e.Data)
		return nil
	})
}

func postOrder(onFailure int) func() *runtime.App {
	return onRequest("POST /api/orders", receipt, func(w http.ResponseWriter, r *http.Request) {
		if _, err := save(r.Context(), "o1", order{}); err != nil {
			w.WriteHeader(onFailure)
		}
	})
}

func keepLatest(newer func(stored, sent order) bool) func() *runtime.App {
	return onPlaced(converges, func(ctx context.Context, e onceward.Event[order]) error {
		return commit(ctx, totals, func(tx *onceward.Tx) error {
			var latest order
			if err := orZero(tx.Get("latest", &latest)); err != nil {
				return err
			}
			if newer(latest, e.Data) {
				tx.Put("latest", e.Data)
			}
			return nil
		})
	})
}

func wantStory(t *testing.T, newApp func() *runtime.App, scenario oncetest.Scenario, story string) {
	t.Helper()
	if report := oncetest.Examine(t, newApp, scenario); report.Shortest != story {
		t.Errorf("the story is\n\t%s\nwant\n\t%s\nof\n\t%s", report.Shortest, story, strings.Join(report.Stories, "\n\t"))
	}
}

func TestWrongHandlersAreCaughtAndRightOnesPass(t *testing.T) {
	for _, c := range []struct {
		name         string
		wrong, right func() *runtime.App
		scenario     oncetest.Scenario
		story        string
	}{{
		name:  "a partition from a random id",
		wrong: onPlaced(receipt, randomPartition),
		right: onPlaced(receipt, stablePartition),
		story: `died after step 1, commit "save"; redelivered; 2 rows in orders, want 1`,
	}, {
		name: "an outside effect inside the closure",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, orders.Partition(e.Data.ID), func(tx *onceward.Tx) error {
				tx.Put("order", e.Data)
				return email(ctx, e.Data)
			})
		}),
		right: onPlaced(receipt, saveThenEmailOnce),
		story: `died after step 1, effect "email"; redelivered; 2 "email" effects, want 1`,
	}, {
		name:  "a counter under Converges",
		wrong: onPlaced(converges, countOrders),
		right: onPlaced(receipt, countOrders),
		story: `died after step 2, commit "count"; redelivered; row stats/totals/orders has n=2, want n=1`,
	}, {
		name: "an e-mail before the commit under Receipt",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if err := email(ctx, e.Data); err != nil {
				return err
			}
			return stablePartition(ctx, e)
		}),
		right: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			tail, err := save(ctx, e.Data.ID, e.Data)
			tail.Do("email", "no confirmation", func(ctx context.Context) error { return email(ctx, e.Data) })
			return err
		}),
		story: `died after step 1, effect "email"; redelivered; 2 "email" effects, want 1`,
	}, {
		name: "a direct publish after the commit",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if tail, err := save(ctx, e.Data.ID, e.Data); !tail.Changed() {
				return err
			}
			return oncetest.Effect(ctx, "publish", e.Data)
		}),
		right: onPlaced(receipt, saveAndAccept),
		story: `died after step 1, commit "save"; redelivered; 0 "publish" effects, want 1`,
	}, {
		name: "a partition from the clock",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			_, err := save(ctx, time.Now().Format(time.DateTime), e.Data)
			return err
		}),
		story: `died after step 1, commit "save"; redelivered; 2 rows in orders, want 1`,
	}, {
		name: "a counter beside a timestamp in JSON",
		wrong: onPlaced(converges, func(ctx context.Context, _ onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				var row struct{ Seen struct{ N, At int64 } }
				if err := orZero(tx.Get("seen", &row)); err != nil {
					return err
				}
				row.Seen.N, row.Seen.At = row.Seen.N+1, time.Now().Unix()
				tx.Put("seen", row)
				return nil
			})
		}),
		story: `died after step 2, commit "write"; redelivered; row stats/totals/seen has Seen.N=2, want Seen.N=1`,
	}, {
		name: "a time-out taken for proof that nothing happened",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			_, err := onceward.Once(ctx, "email", func(ctx context.Context, _ string) (bool, error) {
				return true, onceward.NotHappened(email(ctx, e.Data))
			})
			return err
		}),
		story: `lost the reply to step 3, effect "email"; redelivered; 2 "email" effects, want 1`,
	}, {
		name: "a storage error rejected as poison",
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if err := stablePartition(ctx, e); err != nil {
				return onceward.Reject(err)
			}
			return nil
		}),
		story: `failed at step 1, commit "save"; 0 rows in orders, want 1`,
	}, {
		name: "a rerun that fails for good",
		wrong: onPlaced(converges, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				if tx.Get("order", new(order)) == nil {
					return errors.New("it exists")
				}
				tx.Put("order", e.Data)
				return nil
			})
		}),
		story: `died after step 2, commit "write"; redelivered; swept; 1 quarantined item in Accept, want 0 ("it exists")`,
	}, {
		name:     "a storage error blamed on the client",
		wrong:    postOrder(http.StatusBadRequest),
		right:    postOrder(http.StatusServiceUnavailable),
		scenario: func(_ testing.TB, w *oncetest.World) { w.Call("POST", "/api/orders", nil) },
		story:    `failed at step 1, commit "save"; 0 rows in orders, want 1`,
	}, {
		name:     "an old event that overwrites a newer one",
		wrong:    keepLatest(func(order, order) bool { return true }),
		right:    keepLatest(func(stored, sent order) bool { return sent.Count > stored.Count }),
		scenario: twoOrders,
		story:    `passed step 3, reply; the scenario ended; redelivered; row stats/totals/latest has count=1 id=o1, want count=2 id=o2`,
	}, {
		name: "a check outside the commit",
		wrong: onPlaced(converges, func(ctx context.Context, e onceward.Event[order]) error {
			if err := totals.Get(ctx, e.Data.ID, new(order)); !errors.Is(err, onceward.ErrNotFound) {
				return err
			}
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				tx.Put(e.Data.ID, e.Data)
				_, err := add(tx, "orders")
				return err
			})
		}),
		story: `a duplicate came before step 2, read from stats; it ran to its end; the first went on; row stats/totals/orders has n=2, want n=1`,
	}} {
		if c.scenario == nil {
			c.scenario = oneOrder
		}
		t.Run(c.name, func(t *testing.T) {
			wantStory(t, c.wrong, c.scenario, c.story)
		})
		if c.right != nil {
			t.Run(c.name+", corrected", func(t *testing.T) { oncetest.Explore(t, c.right, withNothingHeld(c.scenario)) })
		}
	}
}

func TestAFailedCheckInTheScenarioHidesNothing(t *testing.T) {
	report := oncetest.Examine(t, onPlaced(converges, countOrders), func(t testing.TB, w *oncetest.World) {
		oneOrder(t, w)
		if n := oncetest.Get[counter](w, totals, "orders").N; n != 1 {
			t.Fatalf("counted %d", n)
		}
		oneOrder(t, w)
	})
	if want := `died after step 2, commit "count"; redelivered; row stats/totals/orders has n=2, want n=1`; !slices.Contains(report.Stories, want) {
		t.Errorf("the stories are %q, want among them %q", report.Stories, want)
	}
}

func TestScenariosThatProveNothingAreRefused(t *testing.T) {
	plays := 0
	for want, scenario := range map[string]oncetest.Scenario{
		"nothing to explore": func(testing.TB, *oncetest.World) {},
		"ends differently": func(t testing.TB, w *oncetest.World) {
			if plays++; plays > 1 {
				oneOrder(t, w)
			}
		},
	} {
		wantText(t, oncetest.Examine(t, onPlaced(receipt, stablePartition), scenario).Failure, want)
	}
}

// TestMeantToFail is run by the tests below, in a process of its own.
func TestMeantToFail(t *testing.T) {
	switch os.Getenv("ONCETEST_FAIL") {
	case "promise":
		oncetest.Explore(t, onPlaced(receipt, randomPartition), oneOrder)
	case "loop":
		oncetest.Run(t, onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				placed.Publish(tx, e.Data)
				return nil
			})
		}), oneOrder)
	case "mutex":
		*oncetest.Patience = 100 * time.Millisecond
		var mu sync.Mutex
		oncetest.Run(t, onPlaced(leased, func(ctx context.Context, e onceward.Event[order]) error {
			return onceward.Each(ctx, []string{"a", "b"}, strings.ToLower, func(ctx context.Context, _ string) error {
				mu.Lock()
				defer mu.Unlock()
				return email(ctx, e.Data)
			})
		}), oneOrder)
	case "check":
		oncetest.Explore(t, onPlaced(receipt, stablePartition), func(t testing.TB, w *oncetest.World) {
			oneOrder(t, w)
			oncetest.Get[order](w, totals, "absent")
		})
	case "held":
		rejects := func(context.Context, order) error { return onceward.Reject(errSoldOut) }
		oncetest.Run(t, onFollowUp(receipt, rejects), thenWant(oneOrder, "jobs", counter{1}))
	case "snooze":
		oncetest.Explore(t, eachMinute(commitAs(oneName)), wantTwoLines)
	case "registration":
		oncetest.Run(t, onPlaced(receipt, nil), oneOrder)
	case "type":
		oncetest.Run(t, onPlaced(receipt, stablePartition), func(_ testing.TB, w *oncetest.World) { oncetest.Send(w, accepted, order{}) })
	}
}

func failing(t *testing.T, how, pattern string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	cmd.Env = append(os.Environ(), "ONCETEST_FAIL="+how)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() < 1 {
		t.Fatalf("it should have failed, and ended with %v:\n%s", err, output)
	}
	return string(output)
}

func TestAFailureSaysHowToRunItAlone(t *testing.T) {
	const story = `died after step 1, commit "save"; redelivered; 2 rows in orders, want 1`
	all := failing(t, "promise", "^TestMeantToFail$")
	pattern := regexp.MustCompile(`-run '(.*)'`).FindStringSubmatch(all)
	if pattern == nil || !strings.Contains(all, story) || !strings.Contains(all, "Accept, declared Receipt") {
		t.Fatalf("no story, function or command in:\n%s", all)
	}
	one := failing(t, "promise", pattern[1])
	if strings.Count(one, "=== RUN") != 2 || !strings.Contains(one, story) || !strings.Contains(one, `commit "save"   <- death-after`) {
		t.Errorf("want that fault alone, with its story and steps:\n%s", one)
	}
}

func TestMistakesFailTheTestAndSayWhy(t *testing.T) {
	for how, want := range map[string]string{
		"loop":         "the last to Accept: does a function trigger itself?",
		"mutex":        "waiting for a mutex",
		"check":        `get "absent" in stats/totals`,
		"registration": "its handler is nil",
		"type":         `no function that takes events of type "order.accepted"`,
	} {
		wantText(t, failing(t, how, "^TestMeantToFail$"), want)
	}
}
