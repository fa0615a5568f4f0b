package sensible

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
	"github.com/onceward/onceward/runtime"
)

const reminded onceward.Progress[int] = "reminded"

// A plain handler never resumes, so none of this is wrong in it.
func plainHandler(ctx context.Context, e onceward.Event[h.Order]) (err error) {
	defer func() {
		_, unlockErr := onceward.Commit(ctx, h.Of("locks"), "unlock", func(*onceward.Tx) error { return nil })
		err = errors.Join(err, unlockErr)
	}()
	cart, err := h.LoadCart(ctx, h.Of(e.Data.Customer))
	if err != nil || cart.Total == 0 || h.IsWeekend() {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		_, err := h.Save(ctx, h.Order{Customer: os.Getenv("TENANT")})
		return err
	})
	return group.Wait()
}

func decidesByRecordedValues(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	var cart h.Cart
	err := job.Partition.Get(ctx, "cart", &cart)
	if errors.Is(err, onceward.ErrNotFound) || cart.Status == "paid" {
		return "", nil
	}
	late, err := onceward.Step(ctx, "look at the clock", func(context.Context, string) (bool, error) {
		if h.Enabled("STRICT") && time.Since(job.Due) > time.Hour {
			return true, nil
		}
		return false, nil
	})
	if err != nil {
		return "", err
	}
	if late || job.Due.Weekday() == time.Sunday || onceward.Added(ctx, "fraud check") {
		if err := h.Do(ctx, onceward.Renamed(ctx, "check", "check fraud"), h.Nothing); err != nil {
			return "", err
		}
	}
	for _, line := range cart.Lines {
		if _, err := onceward.Commit(ctx, h.Of(line.SKU), "reserve "+line.ID, func(*onceward.Tx) error { return nil }); err != nil {
			return "", err
		}
	}
	return "", onceward.PointOfNoReturn(ctx)
}

func usesTheClockAndSettingsWithoutDeciding(ctx context.Context, job onceward.Job[h.Order]) (time.Time, error) {
	began := time.Now()
	defer func() { onceward.Slog(ctx).Info("ran", "for", time.Since(began)) }()
	hours, err := strconv.Atoi(os.Getenv("HOURS"))
	if err != nil {
		return time.Time{}, err
	}
	if os.Getenv("API_KEY") == "" {
		return time.Time{}, errors.New("API_KEY is not set")
	}
	wait := time.Duration(hours)*time.Hour + rand.N(time.Minute)
	if h.IsWeekend() {
		wait *= 2
	}
	if err := onceward.Sleep(ctx, "jitter", wait); err != nil {
		return time.Time{}, err
	}
	if time.Since(job.Due) > time.Hour {
		onceward.Slog(ctx).Warn("late")
	}
	if _, err := verdict.Await(ctx, "verdict", time.Until(job.Due.Add(time.Hour))); err != nil {
		return time.Time{}, err
	}
	if time.Now().Year() > 2100 {
		return time.Now(), nil
	}
	return time.Time{}, job.Restart(job.Data)
}

func keepsVariablesInsideSteps(ctx context.Context, job onceward.Job[h.Order]) (id string, err error) {
	var scratch h.Cart
	tries, order := 0, job.Data
	if order.Customer == "" {
		return "", onceward.Reject(h.ErrRefused)
	}
	id, err = onceward.Step(ctx, "look up", func(ctx context.Context, _ string) (string, error) {
		tries++
		order.Token = h.Token()
		id, err = h.Lookup(ctx, order.Token)
		return id, err
	})
	if err != nil {
		return "", err
	}
	onceward.Slog(ctx).Info("looked up", "tries", tries)
	for _, name := range []string{"reserve", "confirm"} {
		_, err = onceward.Commit(ctx, job.Partition, name, func(tx *onceward.Tx) error {
			if err := tx.Get("cart", &scratch); err != nil {
				return err
			}
			tx.Put(order.ID, &scratch)
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	_, err = onceward.Commit(ctx, job.Partition, "close", func(tx *onceward.Tx) error {
		if err := tx.Get("cart", &scratch); err != nil {
			return err
		}
		tx.Put("closed", scratch)
		return nil
	})
	return id, err
}

func usesGoroutinesInsideAStep(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return "", h.Do(ctx, "notify", func(inner context.Context) error {
		onceward.Slog(ctx).Info("notifying")
		group, inner := errgroup.WithContext(inner)
		group.Go(func() error { return h.Mail(inner, job.Data.Customer) })
		group.Go(func() error { return h.Text(inner, job.Data.Customer) })
		if err := group.Wait(); err != nil {
			return err
		}
		_, err := h.LoadCart(inner, job.Partition)
		return err
	})
}

func collectsFromItems(ctx context.Context, job onceward.Job[[]string]) ([]string, error) {
	id := func(customer string) string { return customer }
	bill := func(ctx context.Context, customer string) (int, error) { return h.Bill.Call(ctx, "bill", customer) }
	var failures []string
	for i, outcome := range onceward.EachResult(ctx, job.Data, id, bill, onceward.AtMost(20)) {
		reminded.Report(ctx, i)
		if outcome.Err != nil {
			failures = append(failures, outcome.Key)
		}
	}
	for turn := 0; ; turn++ {
		var yes *bool
		var more *string
		err := onceward.AwaitFirst(ctx, fmt.Sprint("turn ", turn), time.Hour, verdict.Into(&yes), onceward.Signal[string]("more").Into(&more))
		if err != nil || yes != nil {
			return failures, err
		}
		failures = append(failures, *more)
	}
}

type plan struct {
	Customer string
	Month    int
}

func billsEveryMonth(ctx context.Context, job onceward.Job[plan]) (string, error) {
	_, err := onceward.Commit(ctx, job.Partition, "bill", func(tx *onceward.Tx) error {
		h.Bill.Start(tx, fmt.Sprint(job.ID, job.Data.Month), "")
		h.Bill.Start(tx, job.Due.Format(time.DateOnly), "")
		h.Bill.Start(tx, onceward.StableID(ctx, "bill"), "")
		h.Bill.Start(tx, "reused", "", onceward.ReuseKey())
		if job.Data.Month == 0 {
			h.Bill.Start(tx, "welcome", "")
		}
		if !h.Bill.Start(tx, "checked", "") {
			return h.ErrRefused
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	_, err = onceward.Commit(ctx, h.Of(strconv.Itoa(job.Data.Month)), "report", func(tx *onceward.Tx) error {
		h.Bill.Start(tx, "report", "")
		return nil
	})
	if err != nil {
		return "", err
	}
	return "", job.Restart(plan{Customer: job.Data.Customer, Month: job.Data.Month + 1})
}

type audit struct{ By string }

type storable struct {
	audit
	At     time.Time
	Amount *big.Int
	Extra  map[string]any
	Next   *storable
	Log    io.Writer `json:"-"`
	_      struct{}
}

func typedStep[R any](ctx context.Context, name string, result R) (R, error) {
	return onceward.Step(ctx, name, func(context.Context, string) (R, error) { return result, nil })
}

func registerStorable(app *runtime.App) {
	runtime.OnWorkflow(app, "Store", onceward.Workflow[string, storable]("store"), matchesErrorsAndUndoesInTurn)
}

func matchesErrorsAndUndoesInTurn(ctx context.Context, job onceward.Job[string]) (storable, error) {
	result, err := onceward.Step(ctx, "call", func(ctx context.Context, key string) (storable, error) {
		err := h.Mail(ctx, key)
		var offline net.Error
		if errors.As(err, &offline) || err == io.EOF {
			return storable{}, onceward.NotHappened(err)
		}
		return storable{}, err
	})
	var refused *net.DNSError
	if errors.As(err, &refused) || errors.Is(err, h.ErrRefused) {
		return result, nil
	}
	if err == nil {
		onceward.Undo(ctx, "take back", notifyApprover)
	}
	_, err = strconv.Atoi(job.Data)
	if err == io.EOF {
		return result, nil
	}
	onceward.Undo(ctx, "apologise", notifyApprover)
	return typedStep(ctx, "keep", result)
}

// A backfill's function has a Tx, like a commit's closure.
func registerBackfill(app *runtime.App) {
	runtime.OnBackfill(app, "Totals", h.Orders, "cart", func(tx *onceward.Tx, at onceward.Place, cart *h.Cart) error {
		cart.Total = len(cart.Lines)
		tx.Put(at.Key, cart)
		return nil
	})
}

// gateway is shared by all workflows, and renews its token in whichever step finds none.
type gateway struct {
	mu    sync.Mutex
	token string
	url   string
	tries int
}

func newGateway() *gateway { return &gateway{url: os.Getenv("GATEWAY"), tries: 2} }

func (g *gateway) call(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.token == "" {
			g.token = h.Token()
		}
		return h.Mail(ctx, g.url+path+g.token)
	}
}

func (g *gateway) pay(ctx context.Context) error {
	if err := h.Do(ctx, "reserve", g.call("/reserve")); err != nil || g.tries == 0 {
		return err
	}
	return h.Do(ctx, "capture", g.call("/capture"))
}
