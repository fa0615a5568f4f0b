package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/tools/local/harness"
)

// trial is one row at one size. Trials share nothing.
type trial struct {
	ctx     context.Context
	dir     string
	closers harness.Closers

	took, cpu time.Duration
	peak      int // bytes
	found     string
}

func try(ctx context.Context, r row, size int) (t *trial, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	t = &trial{ctx: ctx}
	t.dir, err = t.closers.TempDir("onceward-wide-")
	if err != nil {
		return t, err
	}
	err = r.run(t, size)
	return t, errors.Join(err, t.closers.Close())
}

func (t *trial) note(format string, args ...any) { t.found = fmt.Sprintf(format, args...) }

// measure times work, and records what it cost a process.
func (t *trial) measure(pid int, work func() error) error {
	before, _, err := usage(pid)
	if err != nil {
		return err
	}
	began := time.Now()
	err = work()
	t.took = time.Since(began)
	after, peak, gone := usage(pid)
	t.cpu = max(after-before, 0)
	t.peak = peak
	return errors.Join(err, gone)
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// usage returns a live process's CPU time, and the most bytes that it has had resident.
func usage(pid int) (cpu time.Duration, peak int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if err != nil || match == nil {
		return 0, 0, fmt.Errorf("process %d has ended, or this is not Linux", pid)
	}
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads { // finer than the process's own count, which is in ticks
		var ran time.Duration
		stat, err := os.ReadFile(thread)
		if err == nil {
			_, _ = fmt.Sscan(string(stat), &ran) // a thread that has just ended counts as nothing
		}
		cpu += ran
	}
	kB, _ := strconv.Atoi(string(match[1]))
	return cpu, kB << 10, err
}

// until polls done.
func (t *trial) until(what string, done func() (bool, error)) error {
	for began := time.Now(); ; {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		select {
		case <-t.ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(t.ctx))
		case <-time.After(time.Millisecond + time.Since(began)/200): // This is cheap, and adds at most half a percent to a timing.
		}
	}
}

// latencies are sorted.
type latencies []time.Duration

func (l latencies) String() string {
	return fmt.Sprintf("median %s, p99 %s", short(l[len(l)/2]), short(l[len(l)*99/100]))
}

// each calls do for 0 to n-1, width at a time, and stops at the first error.
func (t *trial) each(n, width int, do func(i int) error) (latencies, error) {
	took := make(latencies, n)
	err := harness.InParallel(t.ctx, n, width, func(_ context.Context, i int) error {
		began := time.Now()
		err := do(i)
		took[i] = time.Since(began)
		return err
	})
	slices.Sort(took)
	return took, err
}

func want(what string, got, wanted int) error {
	if got != wanted {
		return fmt.Errorf("%s: got %d, want %d", what, got, wanted)
	}
	return nil
}
