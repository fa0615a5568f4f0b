// Command matrix is the fault matrix. It runs real app processes under load while
// it kills them and breaks what they depend on, and then counts what was lost or
// doubled. The method is in docs/contributing/fault-matrix.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/bench/matrix/ledger"
	"github.com/onceward/onceward/brokers/brokertest"
	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/local/azurite"
)

func main() {
	if isNode() {
		ledger.Main()
		return
	}
	debug.SetGCPercent(400) // the hosts and the grid make much garbage and keep little
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// isNode reports whether the matrix started this process, as its app.
func isNode() bool { return os.Getenv(nodeSetting) != "" }

// run returns the exit code: 1 if a cell failed, and 2 for wrong usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var chosen selection
	flags := flag.NewFlagSet("matrix", flag.ContinueOnError)
	flags.SetOutput(stderr)
	names := func(list *[]string) func(string) error {
		return func(text string) error {
			*list = append(*list, strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))...)
			return nil
		}
	}
	flags.BoolVar(&chosen.quick, "quick", false, "run small cells, and unless some are chosen, only a sample")
	flags.Func("store", "only these `stores`: sqlite, azurite, postgres", names(&chosen.stores))
	flags.Func("backbone", "only these `backbones`: eventgrid, native, kafka, nats, rabbitmq", names(&chosen.backbones))
	flags.Func("fault", "only these `faults`: none, kill, rolling, storage, outage, restart", names(&chosen.faults))
	flags.IntVar(&chosen.nodes, "nodes", 0, "only cells with this many nodes: 1 or 3")
	flags.IntVar(&chosen.writes, "writes", 0, "the writes in each cell, in place of its own size")
	list := flags.Bool("list", false, "list the chosen cells, and run none")
	markdown := flags.Bool("markdown", false, "print the table as Markdown")
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	cells, err := chosen.cells()
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case chosen.writes < 0:
		err = errors.New("-writes cannot be negative")
	}
	if err != nil {
		fmt.Fprintln(stderr, "matrix:", err)
		return 2
	}
	if *list {
		for _, c := range cells {
			fmt.Fprintf(stdout, "%s: %d writes\n", c, c.writes)
		}
		return 0
	}
	failed := runAll(ctx, chosen, cells, table{stdout, *markdown}, stderr)
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "matrix: interrupted")
	case failed > 0:
		fmt.Fprintf(stderr, "matrix: %d of %d cells failed\n", failed, len(cells))
	default:
		return 0
	}
	return 1
}

func runAll(ctx context.Context, chosen selection, cells []cell, t table, stderr io.Writer) (failed int) {
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(1)
	if chosen.quick { // small cells spend most of their time waiting
		group.SetLimit(3)
	}
	ci, _ := strconv.ParseBool(os.Getenv("CI"))
	t.header()
	for _, c := range cells {
		group.Go(func() error {
			res := result{cell: c, err: context.Cause(ctx)}
			if res.err == nil {
				res = runCell(ctx, c)
			}
			mu.Lock()
			defer mu.Unlock()
			problem := res.problem()
			switch {
			case problem == nil:
				t.row(res)
			case ctx.Err() != nil: // its result means nothing
			case isMissing(problem) && chosen.isSample() && !ci:
				fmt.Fprintf(stderr, "skipped %s: %v\n", c, problem)
			default:
				failed++
				t.row(res)
				fmt.Fprintf(stderr, "%s: %v\n", c, problem)
			}
			return nil
		})
	}
	_ = group.Wait() // failures are counted, and stop no other cell
	return failed
}

func isMissing(err error) bool {
	return errors.Is(err, azurite.ErrNotInstalled) || errors.Is(err, pgserver.ErrNotInstalled) || errors.Is(err, brokertest.ErrMissing)
}
