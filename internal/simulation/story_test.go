package simulation

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/store"
)

// story is what has happened in a world. Its lines are formatted only if someone is to read them.
type story struct {
	began time.Time

	mu       sync.Mutex
	lines    []line
	problems []problem
}

type line struct {
	at      time.Duration
	who     string
	format  string
	args    []any
	general bool // it concerns every piece of work
}

// problem is a broken guarantee.
type problem struct {
	subject string // the id of the work, by which its lines are found
	text    string
}

func (s *story) add(l line) {
	l.at = time.Since(s.began)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, l)
}

func (s *story) tell(who, format string, args ...any) {
	s.add(line{who: who, format: format, args: args})
}

// announce tells of something that belongs in the story of every problem, such as a death.
func (s *story) announce(who, format string, args ...any) {
	s.add(line{who: who, format: format, args: args, general: true})
}

// request tells of a write as it lands, and of any request that meets a fault.
func (s *story) request(who string, r request, f fate, sent time.Duration, err error) {
	if r.verb == write || f.name != "" {
		s.tell(who, "%v", requestText{r, f, sent, err})
	}
}

// fail records a broken guarantee.
func (w *world) fail(subject, format string, args ...any) {
	p := problem{subject, subject + ": " + fmt.Sprintf(format, args...)}
	s := w.story
	s.announce("", "PROBLEM: %s", p.text)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems = append(s.problems, p)
}

// report fails the test if there was a problem. It logs the lines about the first, and writes the whole
// story to a file, because the same seed may not fail in the same way again.
func (s *story) report(t *testing.T, of setting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *tellAll {
		t.Logf("%v\n%s", of, s.about(""))
	}
	if len(s.problems) == 0 {
		return
	}
	var texts []string
	for _, p := range s.problems[:min(len(s.problems), 10)] {
		texts = append(texts, p.text)
	}
	t.Errorf("%v\n%s", of, strings.Join(texts, "\n"))
	subject := s.problems[0].subject
	t.Logf("the story of %s:\n%s", subject, s.about(subject))

	file, err := os.CreateTemp("", fmt.Sprintf("onceward-seed-%d-*.txt", of.seed))
	if err != nil {
		t.Fatal(err)
	}
	_, err = fmt.Fprintf(file, "%v\n%s", of, s.about(""))
	err = errors.Join(err, file.Close())
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("the whole story is in %s\nto try again: go test ./internal/simulation -run Seeds -from %d -seeds 1 -count 20", file.Name(), of.seed)
}

// about returns the lines that mention a subject, among those that concern everything.
func (s *story) about(subject string) string {
	var b strings.Builder
	for _, l := range s.lines {
		text := fmt.Sprintf(l.format, l.args...)
		if l.general || strings.Contains(text, subject) {
			fmt.Fprintf(&b, "%s %-3s %s\n", clock(s.began.Add(l.at)), l.who, text)
		}
	}
	return b.String()
}

// clock shows a time of the bubble, which begins at midnight on the first of January.
func clock(t time.Time) string {
	t = t.UTC()
	if t.Year() == 2000 && t.YearDay() > 1 {
		return fmt.Sprintf("day %d %s", t.YearDay(), t.Format(time.TimeOnly))
	}
	return t.Format("15:04:05.000")
}

// console puts the warnings and errors that a process logs into the story.
type console struct{ p *process }

func (c console) Write(text []byte) (int, error) {
	if !c.p.isDead() {
		c.p.tell("logs %.500s", strings.TrimSpace(string(text)))
	}
	return len(text), nil
}

type eventsText []event.Event

func (events eventsText) String() string {
	var texts []string
	for _, ev := range events {
		texts = append(texts, fmt.Sprintf("%s %s %.300s", ev.Type, ev.ID, ev.Data))
	}
	return strings.Join(texts, ", ")
}

type requestText struct {
	request
	fate fate
	sent time.Duration
	err  error
}

func (r requestText) String() string {
	var b strings.Builder
	if r.fate.name != "" {
		fmt.Fprintf(&b, "%s (sent at %s) ", r.fate.name, r.sent.Round(time.Millisecond))
	}
	if r.verb != write {
		fmt.Fprintf(&b, "%s %s/%s", r.verb, r.partition, r.key)
		return b.String()
	}
	if r.err != nil {
		fmt.Fprintf(&b, "is refused (%v): ", r.err)
	}
	actions := map[store.Action]string{store.Insert: "insert", store.Replace: "replace", store.Upsert: "put", store.Delete: "delete"}
	for _, batch := range r.batches {
		fmt.Fprintf(&b, "in %s", batch.Partition)
		for _, op := range batch.Ops {
			fmt.Fprintf(&b, "\n                     %s %s%s", actions[op.Action], op.Key, columnsText(op.Columns))
		}
	}
	return b.String()
}

// dull are the columns that seldom help a reader.
var dull = []string{"format", "stamp", "created", "updated", "history", "body", "fingerprint", "links", "invocation", "type", "function", "subject", "at", "lane", "shard", "table", "instance", "resultShape"}

func columnsText(columns store.Columns) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		v := columns[name]
		switch {
		case slices.Contains(dull, name):
		case v.Kind() == store.KindString:
			fmt.Fprintf(&b, " %s=%.300s", name, strings.ReplaceAll(v.Text(), "\n", " "))
		case v.Kind() == store.KindTime:
			fmt.Fprintf(&b, " %s=%s", name, clock(v.Time()))
		case v.Kind() == store.KindBool:
			fmt.Fprintf(&b, " %s=%t", name, v.Bool())
		case v.Kind() == store.KindBinary:
			fmt.Fprintf(&b, " %s=%.200s", name, v.Bytes())
		default:
			fmt.Fprintf(&b, " %s=%d", name, v.Int())
		}
	}
	return b.String()
}
