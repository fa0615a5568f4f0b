package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

// program is a random closure over a few rows. What it writes is its own number,
// so every read shows whose write it saw.
type program struct {
	number int64
	steps  []programStep
	refuse bool
	saw    []string // by its last run
}

type programStep struct{ verb, key string }

var programKeys = []string{"a", "b", "c", "d"}

func randomProgram(random *rand.Rand, number int64) *program {
	verbs := []string{"get", "get", "get", "scan", "first", "put", "put", "put", "delete"}
	p := &program{number: number, refuse: random.IntN(8) == 0}
	for range 1 + random.IntN(3) {
		p.steps = append(p.steps, programStep{verbs[random.IntN(len(verbs))], programKeys[random.IntN(len(programKeys))]})
	}
	return p
}

var errRefused = errors.New("refused")

func (p *program) run(tx *onceward.Tx) error {
	p.saw = nil
	for _, step := range p.steps {
		var row counter
		switch step.verb {
		case "get":
			if err := tx.Get(step.key, &row); err != nil && !errors.Is(err, onceward.ErrNotFound) {
				return err
			}
			p.saw = append(p.saw, fmt.Sprint(step.key, row.N))
		case "scan", "first":
			for key, err := range tx.Scan(onceward.Range{Limit: map[string]int{"first": 1}[step.verb]}, &row) {
				if err != nil {
					return err
				}
				p.saw = append(p.saw, fmt.Sprint(key, row.N))
			}
			p.saw = append(p.saw, "end")
		case "put":
			tx.Put(step.key, counter{p.number})
		case "delete":
			tx.Delete(step.key)
		}
	}
	if p.refuse {
		return errRefused
	}
	return nil
}

// alone returns what the program would see and leave if nothing ran beside it.
func (p *program) alone(before map[string]int64) (saw []string, after map[string]int64) {
	after = maps.Clone(before)
	for _, step := range p.steps {
		switch step.verb {
		case "get":
			saw = append(saw, fmt.Sprint(step.key, after[step.key]))
		case "scan", "first":
			for i, key := range slices.Sorted(maps.Keys(after)) {
				if i == 0 || step.verb == "scan" {
					saw = append(saw, fmt.Sprint(key, after[key]))
				}
			}
			saw = append(saw, "end")
		case "put":
			after[step.key] = p.number
		case "delete":
			delete(after, step.key)
		}
	}
	if p.refuse {
		return saw, before
	}
	return saw, after
}

// explains reports whether some order of the programs gives every read, and leads from rows to final.
func explains(programs []*program, rows, final map[string]int64) bool {
	for i, p := range programs {
		if saw, after := p.alone(rows); slices.Equal(saw, p.saw) && explains(slices.Concat(programs[:i], programs[i+1:]), after, final) {
			return true
		}
	}
	return len(programs) == 0 && maps.Equal(rows, final)
}

// checkSerial runs rounds of six programs at once, in one partition.
func checkSerial(r *rig, rounds, instances int, delay fault) {
	programs := make([]*program, 6)
	r.handle(receipt, func(ctx context.Context, in input) error {
		i, _ := strconv.Atoi(in.Do)
		_, err := onceward.Commit(ctx, counters.Partition(in.Key), "run", programs[i].run)
		if errors.Is(err, errRefused) {
			return nil
		} else if err == nil && programs[i].refuse {
			r.Errorf("a refusal was taken for a success: %+v", *programs[i])
		}
		return err
	})
	processes := r.startMany(instances)
	for _, p := range processes {
		p.always(func(request) bool { return delay != nil }, delay)
	}
	random, rows, key := rand.New(rand.NewPCG(1, 2)), map[string]int64{}, fmt.Sprint("serial", r.table)
	for round := range rounds {
		for i := range programs {
			programs[i] = randomProgram(random, int64(round*10+i+1))
		}
		together(len(programs), func(i int) {
			if !processes[i%instances].send(fmt.Sprint(round, "-", i), fmt.Sprintf(`{"Key":%q,"Do":"%d"}`, key, i)) {
				r.Errorf("round %d: program %d failed", round, i)
			}
		})
		final := map[string]int64{}
		for row, err := range r.store.Range(r.Context(), store.Partition{Table: string(counters), Key: key}, store.Range{From: "a"}) {
			r.must(err)
			final[row.Key] = row.Columns["N"].Int()
		}
		if !explains(programs, rows, final) {
			for _, p := range programs {
				r.Logf("%+v", *p)
			}
			r.Fatalf("round %d: no serial order leads from %v to %v", round, rows, final)
		}
		rows = final
	}
}

func TestCommitsInAPartitionAreSerialisable(t *testing.T) {
	for instances := 1; instances <= 3; instances++ { // one process shares batches, and several race
		t.Run(fmt.Sprint("Memory", instances), func(t *testing.T) {
			bubble(t, func(r *rig) {
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(3, 4))
				checkSerial(r, testenv.Rounds(400), instances, func(_ request, do func() error) error {
					mu.Lock()
					wait := time.Duration(random.ExpFloat64() * float64(10*time.Millisecond))
					mu.Unlock()
					time.Sleep(wait) // on the bubble's clock
					return do()
				})
			})
		})
	}
	onRealStores(t, func(r *rig) { checkSerial(r, 15, 2, nil) })
}
