package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// row is one feature, and the sizes that it is timed at.
type row struct {
	name, unit string
	sizes      []int
	quick      int // the one size of a quick run; zero leaves the row out of it
	run        func(t *trial, size int) error
}

var rows = []row{
	{"notification", "people", []int{10, 1_000, 10_000}, 150, on(asApp, notification)},
	{"hot-room", "messages", []int{640, 6_400}, 64, on(asApp, hotRoom)},
	{"big-room", "messages", []int{100_000, 1_000_000}, 500, on(asApp, bigRoom)},
	{"lone-job", "job", []int{1}, 0, on(asApp, loneJob)},
	{"jobs", "jobs", []int{10_000, 100_000}, 100, dueJobs},
	{"soak", "messages", []int{18_000}, 100, on(asApp, soak)},
	{"overload-requests", "requests", []int{4_000, 20_000}, 0, on(asApp, overloadRequests)},
	{"overload-bytes", "MiB", []int{256, 2_560}, 0, on(asApp, overloadBytes)},
	{"limit-request", "MiB", []int{17, 1_700}, 17, on(asCappedApp, limitRequest)},
	{"limit-event", "MiB", []int{1, 10}, 1, on(asCappedApp, limitEvent)},
	{"limit-depth", "levels", []int{10_001, 1_000_000}, 10_001, on(asCappedApp, limitDepth)},
	{"limit-audience", "members", []int{20_001, 200_000}, 20_001, on(asCappedApp, limitAudience)},
	{"limit-letter", "MiB", []int{17, 120}, 0, on(asCappedApp, limitLetter)},
	{"limit-file", "MiB", []int{129}, 0, on(asCappedApp, limitFile)},
	{"strain-hot-row", "times", []int{10}, 0, strained(setup{distant: true}, hotRow)},
	{"strain-shared-row", "writers", []int{64}, 0, strained(setup{instances: 3, distant: true}, sharedRow)},
	{"strain-neighbour", "jobs", []int{500}, 0, strained(setup{native: true}, slowNeighbour)},
	{"strain-backlog", "jobs", []int{20_000}, 0, strained(setup{}, backlog)},
	{"strain-stall-many", "bodies", []int{2_048}, 0, strained(setup{}, stalledBodies(0))},
	{"strain-stall-large", "bodies", []int{9}, 0, strained(setup{}, stalledBodies(15))},
	{"strain-deep", "events", []int{256}, 4, strained(setup{}, deepEvents)},
	{"strain-wide", "events", []int{32}, 0, strained(setup{}, wideEvents)},
	{"strain-stuck", "handlers", []int{3_000}, 0, strained(setup{}, stuckHandlers)},
	{"strain-connections", "connections", []int{20_000}, 0, strained(setup{}, idleConnections)},
	{"strain-frozen", "waiters", []int{24}, 0, strained(setup{instances: 2}, frozenLock)},
	{"strain-pool", "writers", []int{96}, 0, strained(setup{instances: 3, maxConnections: 40}, scarceConnections)},
	{"strain-all", "run", []int{1}, 0, strained(setup{instances: 3, maxConnections: 40, together: true}, everything)},
	{"dev", "handlers", []int{20, 200}, 0, devCycle},
	{"lint-reference", "app", []int{1}, 0, lintReference},
	{"lint", "handlers", []int{20, 200}, 0, lintGenerated},
	{"explorer", "messages", []int{1, 10}, 1, explorer},
	{"explorer-parallel", "messages", []int{1, 10}, 1, parallelExplorer},
}

// trialTimeout is far more than any trial needs, even on a busy machine.
const trialTimeout = 10 * time.Minute

func main() {
	playRole()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit code: 1 if a row failed, and 2 for wrong usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("wide", flag.ContinueOnError)
	flags.SetOutput(stderr)
	only := flags.String("only", "", "only the `rows` whose names start with one of these, comma-separated")
	quick := flags.Bool("quick", false, "run one small size of the rows that have one")
	size := flags.Int("size", 0, "run this size in place of a row's own")
	markdown := flags.Bool("markdown", false, "print the table as Markdown")
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	chosen, err := choose(*only, *quick, *size)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(stderr, "wide:", err)
		return 2
	}

	layout := "%-18s %17s %9s %9s %12s  %s\n"
	if *markdown {
		layout = "| %s | %s | %s | %s | %s | %s |\n"
	}
	fmt.Fprintf(stdout, layout, "Work", "Size", "Time", "CPU", "Peak memory", "Found")
	if *markdown {
		fmt.Fprintln(stdout, "|---|--:|--:|--:|--:|---|")
	}
	code := 0
	for _, r := range chosen {
		for _, size := range r.sizes {
			t, err := try(ctx, r, size)
			if ctx.Err() != nil {
				fmt.Fprintln(stderr, "wide: interrupted")
				return 1
			} else if err != nil {
				code = 1
				t.found = "FAILED"
				fmt.Fprintf(stderr, "%s, %d %s: %v\n", r.name, size, r.unit, err)
			}
			fmt.Fprintf(stdout, layout, r.name, grouped(size)+" "+r.unit, short(t.took), short(t.cpu), megabytes(t.peak), t.found)
		}
	}
	return code
}

func choose(only string, quick bool, size int) ([]row, error) {
	prefixes := strings.Fields(strings.ToLower(strings.ReplaceAll(only, ",", " ")))
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
			return nil, fmt.Errorf("there is no row %q: choose from %s", prefix, strings.Join(names, ", "))
		}
	}
	var chosen []row
	for _, r := range rows {
		named := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(r.name, prefix) })
		switch {
		case !named && (len(prefixes) > 0 || quick && r.quick == 0):
			continue
		case size > 0:
			r.sizes = []int{size}
		case quick && r.quick > 0:
			r.sizes = []int{r.quick}
		case quick:
			r.sizes = r.sizes[:1]
		}
		chosen = append(chosen, r)
	}
	return chosen, nil
}

func grouped(n int) string { return humanize.Comma(int64(n)) }

func short(d time.Duration) string {
	ms := d.Seconds() * 1000
	switch {
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func megabytes(n int) string { return fmt.Sprintf("%.0f MB", float64(n)/1e6) }
