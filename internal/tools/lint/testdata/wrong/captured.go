package wrong

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
)

type cart = onceward.Event[h.Cart]

func addsUpOutside(ctx context.Context, e cart) error {
	var (
		total  int
		skus   []string
		text   strings.Builder
		report h.Report
		counts = map[string]int{}
		seen   = map[string]bool{}
	)
	note := func(sku string) { skus = append(skus, sku) }
	_, err := onceward.Commit(ctx, h.Of(e.ID), "price", func(tx *onceward.Tx) error {
		for _, line := range e.Data.Lines {
			if seen[line.SKU] {
				continue
			}
			seen[line.SKU] = true        // want `seen is declared outside the commit's closure, which runs again .* onceward.CommitResult`
			total += line.Price          // want `total is declared outside`
			counts[line.SKU]++           // want `counts is declared outside`
			note(line.SKU)               // want `skus is declared outside`
			fmt.Fprintln(&text, line.ID) // want `text is declared outside`
			report.Add(line.Price)       // want `report.Total is declared outside`
		}
		tx.Put("bill", []any{total, skus, text.String(), report, counts})
		return nil
	})
	return err
}

func usesUpTheEvent(ctx context.Context, e onceward.Event[h.Line]) error {
	_, err := h.Update(ctx, e.ID, func(tx *onceward.Tx) error {
		return onceward.Update(tx, "level", func(level *h.Level) error {
			taken := min(level.Free, e.Data.Count)
			level.Free -= taken
			e.Data.Count -= taken // want `e.Data.Count is declared outside`
			return nil
		})
	})
	return err
}

func keepsAnEarlierRunsDecision(ctx context.Context, e cart) error {
	order, best := e.Data, 0
	_, err := h.Update(ctx, e.ID, func(tx *onceward.Tx) error {
		var level h.Level
		if err := h.Load(tx, "level", &level); err != nil {
			return err
		}
		if level.Free == 0 {
			order.Status = "backordered" // want `order.Status is declared outside`
		}
		best = max(best, level.Free) // want `best is declared outside`
		tx.Put("order", order)
		tx.Put("best", h.Level{Free: best})
		return nil
	})
	return err
}

func tellsTheTailOfAnEarlierRun(ctx context.Context, e cart) error {
	low := false
	tail, err := h.Update(ctx, e.ID, func(tx *onceward.Tx) error {
		return onceward.Update(tx, "level", func(level *h.Level) error {
			if level.Free--; level.Free < 3 {
				low = true // want `low is declared outside`
			}
			return nil
		})
	})
	if low {
		tail.Do("alert", "nobody restocks", func(ctx context.Context) error { return h.Mail(ctx, "buyer") })
	}
	return err
}

func answersFromTheClosure(w http.ResponseWriter, r *http.Request) {
	var (
		number int
		token  string
		level  h.Level
	)
	_, err := onceward.Commit(r.Context(), h.Of("shop"), "place", func(tx *onceward.Tx) error {
		if err := tx.Get("last", &level); err != nil { // want `level is set in the commit's closure`
			return err
		}
		number = level.Free + 1 // want `number is set in the commit's closure and used on line \d+, .* onceward.CommitResult`
		token = rand.Text()     // want `token is set in the commit's closure`
		tx.Put(token, h.Level{Free: number})
		return nil
	})
	if err != nil {
		h.Fail(w, err)
		return
	}
	answer := fmt.Sprint(number, token, level.Free)
	fmt.Fprint(w, answer)
}

func actsOnWhatUpdateSaw(ctx context.Context, e cart) error {
	var left int
	if _, err := h.Update(ctx, e.ID, func(tx *onceward.Tx) error {
		return onceward.Update(tx, "level", func(level *h.Level) error {
			level.Free--
			left = level.Free // want `left is set in the commit's closure`
			return nil
		})
	}); err != nil {
		return err
	}
	if left > 0 {
		return nil
	}
	_, err := h.Charge(ctx, h.Order{})
	return err
}

func returnsWhetherItCreated(ctx context.Context, id string) (created bool, err error) {
	_, err = h.Update(ctx, id, func(tx *onceward.Tx) error {
		if err := tx.Get(id, &h.Cart{}); !errors.Is(err, onceward.ErrNotFound) {
			return nil
		}
		tx.Put(id, h.Cart{})
		created = true // want `created is set in the commit's closure`
		return nil
	})
	return
}

func addsUpItsItems(ctx context.Context, ids []string) (int, error) {
	moved := 0
	err := onceward.Each(ctx, ids, strings.ToLower, func(ctx context.Context, id string) error {
		_, err := h.Update(ctx, id, func(tx *onceward.Tx) error {
			tx.Delete(id)
			moved++ // want `moved is declared outside`
			return nil
		})
		return err
	})
	return moved, err
}

type tally struct{ sold int }

func (t *tally) sell(tx *onceward.Tx) error {
	t.sold++ // want `t.sold is declared outside`
	return nil
}

func (t *tally) handle(ctx context.Context, e cart) error {
	_, err := h.Update(ctx, e.ID, t.sell)
	return err
}

func Take(n int) func(*onceward.Tx) error {
	return func(tx *onceward.Tx) error {
		n-- // want `n is declared outside`
		tx.Put("level", h.Level{Free: n})
		return nil
	}
}

func usesItInTheSameItem(ctx context.Context, e cart) error {
	return onceward.Each(ctx, e.Data.Lines, func(l h.Line) string { return l.ID }, func(ctx context.Context, line h.Line) error {
		var level h.Level
		_, err := onceward.Commit(ctx, h.Of(line.SKU), "take", func(tx *onceward.Tx) error {
			if err := tx.Get("level", &level); err != nil { // want `level is set in the commit's closure and used on line`
				return err
			}
			tx.Put("level", h.Level{Free: level.Free - line.Count})
			return nil
		})
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, h.Of(e.ID), "note", func(tx *onceward.Tx) error {
			tx.Put(line.ID, level)
			return nil
		})
		return err
	})
}
