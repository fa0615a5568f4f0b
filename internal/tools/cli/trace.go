package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/trace"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type traceCmd struct {
	ID idArg `arg:"" help:"An event's or a message's id, a business key, an idempotency key, or a job's id or key."`
	storeFlags
	JSON bool `help:"Print one JSON object."`
}

// Run fails when the store has nothing under the id.
func (c *traceCmd) Run(ctx context.Context, con *console) error {
	if strings.TrimSpace(string(c.ID)) == "" {
		return usagef("the id is empty")
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		scanning := con.progress("Scanning")
		t, err := trace.Follow(ctx, s.Engine, string(c.ID), func(table string, rows int) { scanning.Set("Scanning %s: %d rows read", table, rows) })
		scanning.Done()
		if err != nil {
			return err
		}
		err = con.print(c.JSON, t, traceText(t))
		if err != nil || t.Found {
			return err
		}
		return errReported
	})
}

func traceText(t *trace.Trace) string {
	var text outline
	if !t.Found {
		text.line(0, "Found nothing about %.200q.", t.ID)
		text.line(0, "")
	}
	for _, w := range t.Work {
		text.work(0, w)
		text.line(0, "")
	}
	for _, note := range t.Notes {
		text.line(0, "%s", note)
	}
	return text.String()
}

// outline is indented text, in which nothing can start a line of its own.
type outline struct{ strings.Builder }

func (o *outline) line(depth int, format string, args ...any) {
	o.WriteString(strings.Repeat("  ", depth) + strings.TrimSpace(terminal.Line(fmt.Sprintf(format, args...))) + "\n")
}

func (o *outline) work(depth int, w *trace.Work) {
	o.line(depth, "%s %s %s", w.Heading(), w.ID, parenthesised(w.Type))
	c := w.CausedBy
	if c != nil {
		o.line(depth+1, "%s  %s  caused it in commit %q, for %s %s", trace.Stamp(c.At), c.Function, c.Commit, c.For(), c.ID)
	}
	for _, e := range w.Entries {
		o.line(depth+1, "%s  %s  %s: %s", trace.Stamp(e.At), e.Function, e.Summary, e.Status())
		for text := range strings.Lines(operator.WithoutStack(e.Error)) {
			o.line(depth+2, "error: %s", strings.TrimSpace(text))
		}
		if len(e.Rows)+e.MoreRows > 0 {
			o.line(depth+2, "wrote: %s", rowsOf(e))
		}
		if e.NeedsPerson() {
			o.line(depth+2, "needs a person; its task is %s", e.Task)
		}
		for _, caused := range e.Caused {
			o.work(depth+2, caused)
		}
	}
	for _, note := range w.Notes {
		o.line(depth+1, "note: %s", note)
	}
}

func rowsOf(e *trace.Entry) string {
	var rows []string
	for _, key := range e.Rows {
		rows = append(rows, strconv.Quote(key))
	}
	if e.MoreRows > 0 {
		rows = append(rows, fmt.Sprintf("%d more", e.MoreRows))
	}
	return strings.Join(rows, ", ")
}

func parenthesised(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}
