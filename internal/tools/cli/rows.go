package cli

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type rowsCmd struct {
	Table     given `arg:"" optional:"" help:"List this table's partitions. Without it, the tables are listed."`
	Partition given `arg:"" optional:"" help:"List this partition's rows."`
	Key       given `arg:"" optional:"" help:"Show this row."`
	Prefix    given `placeholder:"TEXT" help:"Only the rows whose keys start with this."`
	Limit     uint  `placeholder:"N" help:"Stop after this many rows."`
	storeFlags
	JSON bool `help:"Print one JSON array, or for one row an object."`
}

// Run lists tables, partitions or rows, or shows one row.
func (c *rowsCmd) Run(ctx context.Context, con *console) error {
	listsRows := c.Partition != "" && c.Key == ""
	if !listsRows && (c.Prefix != "" || c.Limit > 0) {
		return usagef("--prefix and --limit choose among a partition's rows: name a table and a partition, and no key")
	}
	table := string(c.Table)
	partition := string(c.Partition)
	format := jsonFlag{c.JSON}
	names := func(header string) listing[string] {
		return listing[string]{Header: []string{header}, Row: func(name string) []string { return []string{name} }}
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		switch {
		case table == "":
			tables, err := inspect.Tables(ctx, s.Engine)
			if err != nil {
				return err
			}
			return names("TABLE").print(con.Out, format, seq.Of(tables, nil))
		case partition == "":
			return names("PARTITION").print(con.Out, format, inspect.Partitions(ctx, s.Engine, table))
		case c.Key == "":
			rows := listing[inspect.Row]{Header: []string{"KEY", "COLUMNS"}, Row: func(r inspect.Row) []string { return []string{r.Key, string(r.Columns)} }}
			return rows.print(con.Out, format, inspect.Rows(ctx, s.Engine, table, partition, layout.Range{Prefix: string(c.Prefix), Limit: int(c.Limit)}))
		}
		row, err := inspect.GetRow(ctx, s.Engine, table, partition, string(c.Key))
		if err != nil {
			return err
		}
		return con.print(c.JSON, row, terminal.JSON(operator.Pretty(row.Columns))+"\n")
	})
}
