package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// column is one of the table's. Text has a negative width, and is set to the left.
type column struct {
	title   string
	width   int
	checker bool // it has a value only if the checker ran
	value   func(result) string
}

func count(title string, checker bool, of func(result) int) column {
	return column{title, len(title), checker, func(r result) string { return strconv.Itoa(of(r)) }}
}

var columns = []column{
	{"Store", -8, false, func(r result) string { return r.store }},
	{"Backbone", -9, false, func(r result) string { return r.backbone }},
	count("Nodes", false, func(r result) int { return r.nodes }),
	{"Fault", -14, false, result.faultName},
	count("Injected", false, func(r result) int { return r.injected }),
	count("Writes", false, func(r result) int { return r.acknowledged }),
	count("Jobs", true, func(r result) int { return r.jobs }),
	count("Workflows", true, func(r result) int { return r.workflows }),
	count("5xx replies", false, func(r result) int { return r.failed }),
	count("Writes missing", true, func(r result) int { return r.writesMissing }),
	count("Events missing", true, func(r result) int { return r.eventsMissing }),
	count("Without a write", true, func(r result) int { return r.withoutWrite }),
	count("Doubled", true, func(r result) int { return r.doubled }),
	count("Jobs lost", true, func(r result) int { return r.jobsLost }),
	count("Workflows lost", true, func(r result) int { return r.workflowsLost }),
	{"Catch-up", 8, true, func(r result) string { return fmt.Sprintf("%.1f s", r.catchUp.Seconds()) }},
	{"Took", 5, false, func(r result) string { return fmt.Sprintf("%.0f s", r.took.Seconds()) }},
	{"Verdict", -7, false, verdict},
}

func verdict(r result) string {
	switch {
	case r.problem() != nil:
		return "FAILED"
	case r.control:
		return "caught"
	}
	return "ok"
}

// table prints each row as it comes.
type table struct {
	out      io.Writer
	markdown bool
}

func (t table) header() {
	if t.markdown {
		t.line(func(c column) string { return c.title })
		t.line(func(c column) string {
			if c.width < 0 {
				return "---"
			}
			return "--:"
		})
		return
	}
	t.line(func(c column) string { above, _ := c.split(); return above })
	t.line(func(c column) string { _, below := c.split(); return below })
}

// split breaks a title over two lines, to keep a terminal's table narrow.
func (c column) split() (above, below string) {
	above, below, ok := strings.Cut(c.title, " ")
	if ok {
		return above, below
	}
	return "", c.title
}

func (t table) row(r result) {
	t.line(func(c column) string {
		if c.checker && !r.checked {
			return "-"
		}
		return c.value(r)
	})
}

func (t table) line(text func(column) string) {
	var cells []string
	for _, c := range columns {
		width := c.width
		above, below := c.split()
		if above != "" && !t.markdown {
			width = max(len(above), len(below))
		}
		cells = append(cells, fmt.Sprintf("%*s", width, text(c)))
	}
	if t.markdown {
		fmt.Fprintln(t.out, "|", strings.Join(cells, " | "), "|")
	} else {
		fmt.Fprintln(t.out, strings.TrimRight(strings.Join(cells, " "), " "))
	}
}
