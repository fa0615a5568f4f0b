package operator_test

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

var (
	incidentSize = flag.Int("events", 40_000, "how many events BenchmarkIncident quarantines")
	listingSize  = flag.Int("rows", 100_000, "how many jobs BenchmarkListings lists")
)

// BenchmarkIncident replays a quarantine with one command that is killed halfway,
// under dev with its real ten-second sweep, and fails below a third of the live rate.
func BenchmarkIncident(b *testing.B) {
	for b.Loop() {
		shop, n := optest.Start(b, dev.Options{TimeScale: 1}), *incidentSize
		start := time.Now()
		deliver(shop, optest.Orders("live", n))
		live := float64(n) / time.Since(start).Seconds()
		b.ReportMetric(peakMB(shop.Host.PID()), "app-live-MB")

		took, commandMB := replayIncident(b, shop, n)
		replay := float64(n) / took.Seconds()
		b.ReportMetric(live, "live/s")
		b.ReportMetric(replay, "replayed/s")
		b.ReportMetric(replay/live, "of-live")
		b.ReportMetric(commandMB, "cli-peak-MB")
		b.ReportMetric(peakMB(shop.Host.PID()), "app-peak-MB")
		if replay < live/3 {
			b.Errorf("replayed %.0f a second, under a third of the live %.0f", replay, live)
		}
	}
}

func TestAKilledReplayCanBeRunAgain(t *testing.T) {
	t.Parallel()
	replayIncident(t, optest.Start(t, dev.Options{TimeScale: 20}), 200, "--rate", "200")
}

func deliver(shop *optest.Shop, orders []string) {
	shop.Send("order.placed", orders...)
	for tick := time.Tick(10 * time.Millisecond); shop.Grid.Pending() > 0; {
		<-tick
	}
}

// replayIncident returns the time from the first command to the last task's end, and the command's peak memory.
func replayIncident(t testing.TB, shop *optest.Shop, n int, flags ...string) (took time.Duration, commandMB float64) {
	orders := optest.Orders("order", n)
	deliver(shop, orders[:n/5])
	mend := shop.Break("ReserveStock", "rejects")
	deliver(shop, orders)
	mend()
	shop.Await("ReserveStock", layout.Quarantined, n)

	start, args := time.Now(), append([]string{"deadletters", "replay", "--all", "--json", "--data", shop.Data}, flags...)
	_, firstMB, err := command(t, n/2, args...)
	if err == nil {
		t.Fatal("the command finished before it was killed")
	}
	rest, secondMB, err := command(t, 0, args...)
	if must(t, err); rest < n/4 {
		t.Fatalf("the kill left only %d of %d events", rest, n)
	}
	t.Logf("the two commands took %s", time.Since(start).Round(time.Millisecond))
	for tick := time.Tick(100 * time.Millisecond); shop.Grid.Pending() > 0 || unfinished(t, shop); <-tick {
		if time.Since(start) > 2*time.Minute+time.Duration(n)*20*time.Millisecond {
			t.Fatal("the replay never finished")
		}
	}
	took = time.Since(start)

	appliedOnce(t, shop, "ReserveStock", orders...)
	outcomes := map[work.Outcome]int{}
	for _, row := range shop.Rows("ReserveStock", layout.Done) {
		outcomes[row.Outcome]++
	}
	if outcomes[work.Duplicate] != n/5 || outcomes[work.Applied] != n-n/5 {
		t.Errorf("the outcomes are %v", outcomes)
	}
	return took, max(firstMB, secondMB)
}

func unfinished(t testing.TB, shop *optest.Shop) bool {
	for _, err := range shop.Tasks(t.Context(), operator.Filter{States: operator.Unfinished}) {
		must(t, err)
		return true
	}
	return false
}

// command runs onceward as a process, and kills it once it has printed killAt lines, unless that is zero.
func command(t testing.TB, killAt int, args ...string) (lines int, mb float64, err error) {
	cmd := exec.CommandContext(t.Context(), optest.CLI(t), args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	for scanner := bufio.NewScanner(out); scanner.Scan(); {
		if lines++; lines%500 == 1 {
			mb = max(mb, peakMB(cmd.Process.Pid))
		}
		if lines == killAt {
			must(t, cmd.Process.Kill())
		}
	}
	return lines, mb, cmd.Wait()
}

// peakMB returns a process's highest resident memory so far, where Linux tells it, and otherwise zero.
func peakMB(pid int) (mb float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &mb)
	return mb / 1024
}

// BenchmarkListings times each listing over a large quarantine.
func BenchmarkListings(b *testing.B) {
	shop, n := optest.Start(b, dev.Options{TimeScale: 1}), *listingSize
	var seeding errgroup.Group
	seeding.SetLimit(256)
	for _, order := range optest.Orders("order", n) {
		seeding.Go(func() error {
			raw := fmt.Appendf(nil, `{"id":%[1]q,"source":"/shop","type":"order.placed","data":{"order":%[1]q}}`, order)
			return shop.Engine.Tasks.Quarantine(b.Context(), work.Call{ID: order, Log: zap.NewNop()}, "ReserveStock", raw, fmt.Errorf("order %s has no known warehouse", order))
		})
	}
	must(b, seeding.Wait())

	for _, line := range []string{
		"status --json", "deadletters list", "deadletters list --json", "deadletters list --group", "deadletters list --limit 20",
		"jobs list --all --json", "deadletters show order-1000", "deadletters replay --all --dry-run", "trace order-1000",
	} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				lines, mb, err := command(b, 0, append(strings.Fields(line), "--data", shop.Data)...)
				if lines < 2 || err != nil && !strings.HasPrefix(line, "status") {
					b.Fatalf("%d lines: %v", lines, err)
				}
				b.ReportMetric(float64(lines), "lines")
				b.ReportMetric(mb, "peak-MB")
			}
		})
	}
}
