package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

const (
	// listedRows is how many of a partition's rows can be paged through. A prefix reaches the others.
	listedRows = 2000
	// scanPatience is how long a page waits for a list of tables or partitions.
	// The store scans for those, so their work cannot be counted in rows.
	scanPatience = 200 * time.Millisecond
)

type rowList struct {
	Table, Partition, Prefix string

	Names []string // of tables or of partitions
	Rows  []inspect.Row
	Row   *inspect.Row
	Pager pager
	Empty bool
}

func rowsPage(v *visit) (page rowList, _ error) {
	page.Table = strings.TrimSpace(v.query.Get("table"))
	page.Partition = v.query.Get("partition")
	page.Prefix = v.query.Get("prefix")
	key := v.query.Get("key")
	switch {
	case page.Table == "" || page.Partition == "":
		err := v.lookFor(func() (bool, error) {
			err := page.listNames(v)
			return len(page.Names) > 0, err
		})
		return page, err
	case key != "":
		row, err := inspect.GetRow(v.ctx, v.Engine, page.Table, page.Partition, key)
		page.Row = &row
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("%w: if a commit wrote that row, it has been deleted since", &operator.NotFoundError{ID: key})
		}
		return page, err
	}
	all, err := page.readRows(v, page.Prefix)
	trimmed := strings.TrimSpace(page.Prefix)
	if err == nil && len(all) == 0 && trimmed != page.Prefix {
		all, err = page.readRows(v, trimmed)
	}
	page.Rows, page.Pager = paged(v, all, len(all) == listedRows)
	page.Empty = len(all) == 0
	return page, err
}

func (page *rowList) readRows(v *visit, prefix string) ([]inspect.Row, error) {
	rows := inspect.Rows(v.ctx, v.Engine, page.Table, page.Partition, layout.Range{Prefix: prefix, Limit: listedRows})
	return seq.Collect(seq.Map(rows, func(row inspect.Row) inspect.Row {
		return inspect.Row{Key: row.Key, Columns: []byte(brief(string(row.Columns)))}
	}))
}

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (page *rowList) listNames(v *visit) error {
	e := v.Engine
	table := page.Table
	list := &v.dashboard.tables
	if table != "" {
		list = v.dashboard.partitions.of(table, 1)
	}
	names, err := list.get(v, func(ctx context.Context, work *meter) (names []string, _ error) {
		defer time.AfterFunc(scanPatience, func() { work.add(smallRows + 1) }).Stop()
		if table == "" {
			return inspect.Tables(ctx, e)
		}
		for key, err := range inspect.Partitions(ctx, e, table) {
			if err != nil || len(names) == censusLimit {
				return names, err
			}
			names = append(names, key)
		}
		return names, nil
	})
	found := withPrefix(names, page.Prefix)
	if len(found) == 0 { // A key may begin with a space, but more often one was copied with it.
		found = withPrefix(names, strings.TrimSpace(page.Prefix))
	}
	page.Names, page.Pager = paged(v, found, len(names) == censusLimit)
	page.Empty = len(found) == 0 && !v.Counting
	return err
}
