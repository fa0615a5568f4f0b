package main

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	os.Exit(m.Run())
}

var once = plan{rounds: 1, progress: io.Discard}

// The next test has write, publish and readme. Start is left out: it compiles an app and installs packages.
func TestEveryContenderDoesTheWork(t *testing.T) {
	for _, c := range []comparison{dispatchLarge, onPostgres, withSQL, workflows, hotRow, blobDeletion} {
		t.Run(c.name, func(t *testing.T) {
			if c.name == dispatchLarge.name && runtime.GOOS != "linux" {
				t.Skip("needs Linux, to read a process's CPU time")
			}
			t.Parallel()
			c.full = 20
			r, err := c.measure(t.Context(), once)
			if errors.Is(err, pgserver.ErrNotInstalled) {
				testenv.Missing(t, "PostgreSQL: run `apt-get install postgresql`")
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, target := range c.targets {
				if v := target.judge(r); v.rival == "-" {
					t.Errorf("no rival has a figure for %s", target.metric.name)
				}
			}
		})
	}
}

// On a simulated clock only round trips take time, so the machine has no say.
func TestRoundTripsMeetTheirTargets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		write, publish, readme := exactlyOnce, publishing, readmeHandler
		write.full, publish.full, readme.full = 2048, 512, 2048 // an app's very first event also waits four round trips for its roster and pauses
		batches := stream
		batches.full = 60
		var out strings.Builder
		if err := run(t.Context(), []comparison{write, publish, readme, batches}, once, &out, false); err != nil {
			t.Error(err, out.String())
		}
	})
}

func TestALossOrADoubleFailsTheRun(t *testing.T) {
	careless := func(ctx context.Context, w world, e gridEvent[order]) (err error) {
		if e.Data.Number != 1 {
			_, err = w.store.Apply(ctx, partitionOf(e.Data.Number), []store.Op{insertRow(e.Data.reservation())})
		}
		return err
	}
	c := comparison{name: "write", full: 3, prepare: commits(chore{}, "careless", careless)}
	err := run(t.Context(), []comparison{c}, once, io.Discard, false)
	if want := "write: careless: of 3 rows, 1 were lost and 2 doubled"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTargetsAreJudgedOnMediansAgainstTheBestRival(t *testing.T) {
	var turns []string
	scripted := func(name string, aside bool, speeds ...float64) contender {
		return contender{name: name, aside: aside, run: func(context.Context) (figures, error) {
			got := figures{throughput: speeds[0], latency: 600 / speeds[0]}
			turns, speeds = append(turns, name), speeds[1:]
			return got, nil
		}}
	}
	c := comparison{
		name: "row", title: "Work",
		targets: []target{{metric: throughput, times: 2}, {metric: latency, times: 4}, {metric: latency, atMost: 1}},
		prepare: func(context.Context, *stage) ([]contender, error) {
			return []contender{
				scripted("a", false, 900, 1, 300), scripted("b", false, 10, 10, 10), scripted("c", false, 100, 500, 90), scripted("d", true, 999, 999, 999),
			}, nil
		},
	}
	var out strings.Builder
	err := run(t.Context(), []comparison{c}, plan{rounds: 3, progress: io.Discard}, &out, true)
	if err == nil || strings.Count(err.Error(), "missed") != 2 {
		t.Errorf("got %v, want two missed targets", err)
	}
	if got := strings.Join(turns, ""); got != "abcdbcdacdab" {
		t.Errorf("the turns were %s", got)
	}
	for _, want := range []string{
		"| row | a | throughput | 300/s | 1/s | 900/s | 1.00x |",
		"| row | d | throughput | 999/s | 999/s | 999/s | 0.30x |",
		"| Work | throughput | 300/s | 100/s (c) | 3.00x | over 2x | met |",
		"| Work | median latency | 2.0 ms | 6.0 ms (c) | 3.00x | over 4x | MISSED |",
		"| at most 1.0 ms | MISSED |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:%s", want, out.String())
		}
	}
}
