package dev

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// printer turns the app's JSON log, and the news of the host and the grid, into lines for a person.
type printer struct {
	mu sync.Mutex
	w  io.Writer // nil discards

	guest manifest.Guest // named in each entry
}

func (p *printer) printf(format string, args ...any) {
	if p.w == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.w, format+"\n", args...)
}

// entry indents the text's further lines, so that none can pass for an entry of its own.
func (p *printer) entry(level, source, text string) {
	if p.guest != "" {
		source = string(p.guest) + "/" + source
	}
	p.printf("%s %-5s %s: %s", time.Now().Format("15:04:05.000"), terminal.Line(level), terminal.Line(source),
		strings.ReplaceAll(terminal.Lines(text), "\n", "\n    "))
}

func (p *printer) from(source string) func(string, ...any) {
	return func(format string, args ...any) { p.entry("", source, fmt.Sprintf(format, args...)) }
}

func (p *printer) line(l devhost.Line) {
	if p.w == nil {
		return
	}
	var level, message, fields, blocks string
	for m, err := range codec.Members([]byte(l.Text)) {
		if err != nil {
			message = ""
			break
		}
		text, _ := codec.Text(m.Value)
		switch {
		case m.Name == "level":
			level = strings.ToUpper(text)
		case m.Name == "msg":
			message = text
		case m.Name == "ts" || m.Name == "time" || m.Name == "function" || m.Name == "invocation":
		case strings.Contains(text, "\n"): // a stack
			blocks += "\n" + m.Name + ": " + strings.TrimSpace(text)
		case text != "" && !strings.ContainsAny(text, ` "=`):
			fields += " " + m.Name + "=" + text
		default:
			fields += " " + m.Name + "=" + string(m.Value)
		}
	}
	source := cmp.Or(l.Function, "app")
	switch {
	case message == "":
		p.entry("", source, l.Text)
	case l.Function == manifest.SweepFunction && (level == "INFO" || level == "DEBUG"): // its heartbeat
	default:
		p.entry(level, source, message+fields+blocks)
	}
}

func (p *printer) invocation(inv devhost.Invocation) {
	if p.w == nil || inv.Success && inv.Function == manifest.SweepFunction {
		return
	}
	level := "OK"
	what := "ran"
	switch {
	case inv.Request != "":
		what = fmt.Sprintf("%s %d", inv.Request, inv.Status)
	case inv.Events > 1:
		what = fmt.Sprintf("%d events", inv.Events)
	case inv.Task != "":
		level = "" // A job-due event is acknowledged whatever came of its task, which the app's own lines tell.
		what = "wake-up of " + inv.Task
	case inv.EventID != "":
		what = "event " + inv.EventID
	}
	text := fmt.Sprintf("%s in %s", what, inv.Duration.Round(100*time.Microsecond))
	if !inv.Success {
		level = "FAIL"
		text += ": " + inv.Error
	}
	p.entry(level, inv.Function, text)
}

func (p *printer) functions(m manifest.Manifest) {
	width := 0
	for _, f := range m.Functions {
		width = max(width, len(f.Name))
	}
	p.printf("")
	for _, f := range m.Functions {
		if !f.BuiltIn {
			p.printf("  %-*s  %s", width, f.Name, terminal.Line(trigger.Describe(f)))
		}
	}
}
