package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
)

// comparisons are the table's rows, in order.
var comparisons = []comparison{
	dispatchSmall, dispatchLarge, exactlyOnce, publishing, publishingOften, readmeHandler, update, hotRow, stream, onTheWire,
	onPostgres, withSQL, workflows, workflowRequests, resuming, limited, blobDeletion, startUp,
}

func main() {
	serveIfAsked()
	var names []string
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	quick := flag.Bool("quick", false, "do less work in each round: quicker, and noisier")
	markdown := flag.Bool("markdown", false, "print the tables as Markdown")
	rows := flag.String("rows", strings.Join(names, ","), "the comparisons to run")
	rounds := flag.Int("rounds", minRounds, "how often each contender runs")
	profile := flag.String("cpuprofile", "", "write a CPU profile of this process to that file")
	flag.Parse()

	var chosen []comparison
	for name := range strings.SplitSeq(*rows, ",") {
		i := slices.Index(names, strings.TrimSpace(name))
		if i < 0 {
			exit(2, fmt.Errorf("-rows: there is no row %q: choose from %s", name, strings.Join(names, ", ")))
		}
		chosen = append(chosen, comparisons[i])
	}
	if *rounds < minRounds || flag.NArg() > 0 {
		exit(2, fmt.Errorf("it takes only flags, and -rounds is at least %d", minRounds))
	}

	stopProfile, err := startProfile(*profile)
	if err != nil {
		exit(2, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, chosen, plan{quick: *quick, rounds: *rounds, progress: os.Stderr}, os.Stdout, *markdown)
	stop()
	stopProfile()
	if err != nil {
		exit(1, err)
	}
}

// startProfile does nothing for the empty path.
func startProfile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return pprof.StopCPUProfile, pprof.StartCPUProfile(file)
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, "compare:", err)
	os.Exit(status)
}

// run prints what it could measure, and returns every failure and missed target.
func run(ctx context.Context, chosen []comparison, p plan, out io.Writer, markdown bool) error {
	var results []result
	var errs []error
	for _, c := range chosen {
		r, err := c.measure(ctx, p)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.name, err))
			continue
		}
		results = append(results, r)
		for _, t := range c.targets {
			if !t.judge(r).met {
				errs = append(errs, fmt.Errorf("%s: missed the target for %s", c.name, t.metric.name))
			}
		}
	}
	return errors.Join(append(errs, report(out, results, p, markdown))...)
}
