package backfill_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

func backfillOf(p *parttest.Process, table, prefix string) backfill.Backfill {
	fn := manifest.Function{Name: "Bonus", Trigger: manifest.Job, JobType: "bonus", Backfill: manifest.Backfill{Table: table, Prefix: prefix}}
	return backfill.New(p.DB, p.Tasks, p.Clock).Of(&work.Function{Function: fn})
}

// begin starts a backfill of five rows, at two a second.
func begin(p *parttest.Process) backfill.Backfill {
	for n := range 5 {
		rows := []store.Op{{Action: store.Insert, Key: "balance"}, {Action: store.Insert, Key: "profile"}}
		p.Must(p.DB.Writes.Write(p.Context(), layout.UserPartition("accounts", fmt.Sprint("a", n)), rows...))
	}
	b := backfillOf(p, "accounts", "balance")
	p.Must(b.Start(p.Context(), 2))
	return b
}

// run returns the partitions of the page that one run takes, whose commits end with the failure.
func run(p *parttest.Process, b backfill.Backfill, failure error) (page string, err error) {
	err = b.Run(p.Context(), layout.Task{}, func(rows []layout.Found) error {
		for _, row := range rows {
			page += row.Partition
		}
		return failure
	})
	return page, err
}

func TestCursorMovesOnlyPastAPageThatWasApplied(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		b := begin(p)
		var pages []string
		for _, failure := range []error{nil, errors.New("a bad row"), nil, nil, nil} {
			page, _ := run(p, b, failure)
			pages = append(pages, page)
		}
		progress, err := b.Progress(p.Context())
		p.Must(err)
		if !slices.Equal(pages, []string{"a0a1", "a2a3", "a2a3", "a4", ""}) || !progress.Done || progress.Rows != 5 || progress.Cursor != "" {
			p.Errorf("the pages were %q, and the progress is %+v", pages, progress)
		}
	})
}

func TestRunWaitsUntilTheRateAllowsTheNext(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		_, err := run(p, begin(p), nil)
		wait := time.Until(work.VerdictOf(err).Until)
		if wait != time.Second {
			p.Errorf("after two rows at two a second, it waits %s (%v)", wait, err)
		}
	})
}

func TestBackfillVisitsNoOtherRowsThanItBeganOn(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		_, _ = run(p, begin(p), nil)
		page, err := run(p, backfillOf(p, "accounts", "profile"), nil)
		if page != "" || err == nil || !strings.Contains(err.Error(), "under a new name") {
			p.Errorf("with another prefix it visited %q (%v)", page, err)
		}
	})
	parttest.Run(t, func(p *parttest.Process) {
		_, err := run(p, backfillOf(p, "Onceward", ""), nil)
		if work.OutcomeOf(err) != work.Refused {
			p.Errorf("on the framework's own table: %v", err)
		}
	})
}
