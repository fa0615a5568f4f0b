package main

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"
)

// A target is how many times better than its best rival Onceward should be, or
// the most that its own figure may be.
type target struct {
	metric  metric
	times   float64
	atMost  float64
	against string // if set, the one rival that it is judged against
}

type verdict struct {
	own, rival, ratio, target string
	met                       bool
}

func (t target) judge(r result) verdict {
	own := median(r.entries[0].samples[t.metric])
	v := verdict{own: t.metric.show(own), rival: "-", ratio: "-"}
	worst := 0.0
	for _, e := range r.entries[1:] {
		if e.aside || e.samples[t.metric] == nil || t.against != "" && e.name != t.against {
			continue
		}
		theirs := median(e.samples[t.metric])
		ratio := t.metric.lead(own, theirs)
		if worst == 0 || ratio < worst {
			worst = ratio
			v.rival = t.metric.show(theirs) + " (" + e.name + ")"
			v.ratio = fmt.Sprintf("%.2fx", ratio)
		}
	}
	if t.atMost > 0 {
		v.target = "at most " + t.metric.show(t.atMost)
		v.met = own <= t.atMost
	} else {
		v.target = fmt.Sprintf("over %gx", t.times)
		v.met = worst > t.times
	}
	return v
}

// lead returns how many times better own is than theirs.
func (m metric) lead(own, theirs float64) float64 {
	if m.moreIsBetter {
		return own / theirs
	}
	return theirs / own
}

func (m metric) show(value float64) string { return fmt.Sprintf(m.format, value) }

// report prints every contender's figures, and then the targets.
func report(out io.Writer, results []result, p plan, markdown bool) error {
	all := table{{"Row", "Contender", "Figure", "Median", "Least", "Most", "Onceward's lead"}}
	targets := table{{"Work", "Figure", "Onceward", "Best rival", "Ratio", "Target", "Result"}}
	for _, r := range results {
		for _, m := range r.metrics() {
			for _, e := range r.entries {
				s := e.samples[m]
				if s != nil {
					lead := fmt.Sprintf("%.2fx", m.lead(median(r.entries[0].samples[m]), median(s)))
					all = append(all, []string{r.name, e.name, m.name, m.show(median(s)), m.show(s[0]), m.show(s[len(s)-1]), lead})
				}
			}
		}
		for _, t := range r.targets {
			v := t.judge(r)
			outcome := "MISSED"
			if v.met {
				outcome = "met"
			}
			targets = append(targets, []string{r.title, t.metric.name, v.own, v.rival, v.ratio, v.target, outcome})
		}
	}
	render := table.text
	size := "full"
	if markdown {
		render = table.markdown
	}
	if p.quick {
		size = "quick"
	}
	_, err := fmt.Fprintf(out, "\nMedians of %d %s rounds; %s on %s/%s, %d cores.\n\n%s\n%s",
		p.rounds, size, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), render(all), render(targets))
	return err
}

// table is rows of cells, the headings first.
type table [][]string

func (t table) text() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = columns.Flush()
	return text.String()
}

func (t table) markdown() string {
	var text strings.Builder
	for i, row := range t {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}
