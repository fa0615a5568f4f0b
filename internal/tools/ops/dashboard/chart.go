package dashboard

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/sweep"
)

const (
	chartBars   = 60
	chartHeight = 100 // in the units of the template's viewBox
)

// spans are the hours that the charts can cover. The first is the default.
var spans = []int{1, 6, 24}

// trends is the overview's charts.
type trends struct {
	Hours  int
	Spans  []int
	From   time.Time
	Charts []chart
}

// chart is two figures over time, one stacked on the other.
type chart struct {
	Title        string
	Lower, Upper series
	Peak         string
	Bars         []bar
}

type series struct {
	Name  string
	Class string // gives its colour
	of    func(layout.Sample) int
}

// bar is the highest sample of its stretch of time. A stretch in which nothing swept has no bar.
type bar struct {
	X            int
	Lower, Total float64 // heights
	Label        string
	sample       layout.Sample
}

var charts = []chart{
	{
		Title: "Failures",
		Lower: series{"quarantined", "quarantined", func(s layout.Sample) int { return s.Quarantined }},
		Upper: series{"stranded", "stranded", func(s layout.Sample) int { return s.Stranded }},
	},
	{
		Title: "Backlog",
		Lower: series{"waiting to run", "pending", func(s layout.Sample) int { return s.Waiting }},
		Upper: series{"in the outbox", "outbox", func(s layout.Sample) int { return s.Outbox }},
	},
}

func trendsOf(v *visit) (trends, error) {
	t := trends{Spans: spans}
	t.Hours, _ = strconv.Atoi(v.query.Get("hours"))
	if !slices.Contains(spans, t.Hours) {
		t.Hours = spans[0]
	}
	span := time.Duration(t.Hours) * time.Hour
	t.From = time.Now().Add(-span)
	samples, err := v.Engine.Sweeper.History(v.ctx)
	for _, c := range charts {
		c.draw(samples, t.From, span/chartBars)
		t.Charts = append(t.Charts, c)
	}
	return t, err
}

func (c *chart) total(s layout.Sample) int { return c.Lower.of(s) + c.Upper.of(s) }

// draw makes the bars from samples that are in order of time. Each sample counts until the next one,
// or until it is too old.
func (c *chart) draw(samples []layout.Sample, from time.Time, step time.Duration) {
	var peak layout.Sample
	for i, s := range samples {
		until := s.At.Add(sweep.SampleLasts)
		if i+1 < len(samples) && samples[i+1].At.Before(until) {
			until = samples[i+1].At
		}
		for x := max(int(s.At.Sub(from)/step), 0); x < chartBars && from.Add(time.Duration(x)*step).Before(until); x++ {
			last := len(c.Bars) - 1
			if last < 0 || c.Bars[last].X != x {
				c.Bars = append(c.Bars, bar{X: x, sample: s})
			} else if c.total(s) > c.total(c.Bars[last].sample) {
				c.Bars[last].sample = s
			}
			if c.total(s) > c.total(peak) {
				peak = s
			}
		}
	}
	count := func(s layout.Sample, n int) string { return atLeast(n, s.Partial && n > 0) }
	height := func(n int) float64 { // so that one among thousands can still be seen
		return max(float64(n*chartHeight/max(c.total(peak), 1)), float64(3*min(n, 1)))
	}
	c.Peak = count(peak, c.total(peak))
	for i := range c.Bars {
		b := &c.Bars[i]
		lower := c.Lower.of(b.sample)
		upper := c.Upper.of(b.sample)
		b.Total = min(height(lower)+height(upper), chartHeight)
		b.Lower = b.Total - height(upper)
		b.Label = fmt.Sprintf("%s: %s %s, %s %s", from.Add(time.Duration(b.X)*step).UTC().Format("15:04 UTC"),
			count(b.sample, lower), c.Lower.Name, count(b.sample, upper), c.Upper.Name)
	}
}
