package devhost

import (
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
)

// The bounds on what Recent keeps. Timers have a ring of their own, or the
// sweep would push everything else out.
const (
	keptInvocations = 1000
	keptTicks       = 50
	keptLogBytes    = 64 << 10 // of each invocation
)

// Invocation is one run of a function.
type Invocation struct {
	ID       string
	Function string
	Trigger  manifest.Trigger
	EventID  string // of the first event, or of the queue message
	Task     string // the id of the task that a job-due event is for
	Events   int    // how many events it was given
	Request  string // HTTP: the method and path

	Start    time.Time
	Duration time.Duration
	Running  bool
	Success  bool   // false for an HTTP function's 5xx too
	Status   int    // the app's HTTP status; zero if it gave none
	Error    string // why it failed

	Lines        []Line
	DroppedLines int // those past the bound on one invocation's log
	logBytes     int
}

// Line is one line of the app's log.
type Line struct {
	Invocation string // empty if the line names none
	Function   string
	Console    bool   // written to the console, not sent in a reply's Logs
	Text       string // as written: usually a JSON object
}

type history struct {
	mu           sync.Mutex
	ticks, other []*Invocation // oldest first
	byID         map[string]*Invocation
}

func (h *history) begin(inv Invocation) *Invocation {
	inv.ID = uuid.NewString()
	inv.Start = time.Now()
	inv.Running = true
	h.mu.Lock()
	defer h.mu.Unlock()
	ring := &h.other
	limit := keptInvocations
	if inv.Trigger == manifest.Timer {
		ring = &h.ticks
		limit = keptTicks
	}
	if len(*ring) == limit {
		delete(h.byID, (*ring)[0].ID)
		*ring = (*ring)[1:]
	}
	if h.byID == nil {
		h.byID = map[string]*Invocation{}
	}
	*ring = append(*ring, &inv)
	h.byID[inv.ID] = &inv
	return &inv
}

func (h *history) attach(l Line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	inv := h.byID[l.Invocation]
	if inv == nil {
		return
	}
	if inv.logBytes+len(l.Text) > keptLogBytes {
		inv.DroppedLines++
		return
	}
	inv.logBytes += len(l.Text)
	inv.Lines = append(inv.Lines, l)
}

func (h *history) recent() []Invocation {
	h.mu.Lock()
	defer h.mu.Unlock()
	var recent []Invocation
	for _, inv := range slices.Concat(h.ticks, h.other) {
		recent = append(recent, inv.snapshot())
	}
	slices.SortFunc(recent, func(a, b Invocation) int { return b.Start.Compare(a.Start) })
	return recent
}

func (inv *Invocation) snapshot() Invocation {
	s := *inv
	s.Lines = slices.Clone(s.Lines)
	return s
}

func (h *Host) end(inv *Invocation, status int, err error) {
	h.history.mu.Lock()
	inv.Duration = time.Since(inv.Start)
	inv.Running = false
	inv.Status = status
	inv.Success = err == nil
	if err != nil {
		inv.Error = err.Error()
	}
	ended := inv.snapshot()
	h.history.mu.Unlock()
	if h.opts.OnInvocation != nil {
		h.opts.OnInvocation(ended)
	}
}

func (h *Host) line(l Line) {
	h.history.attach(l)
	if h.opts.OnLine != nil {
		h.opts.OnLine(l)
	}
}

// consoleLine ties a line to the invocation that it names, which the real host does not.
func (h *Host) consoleLine(text string) {
	var names struct {
		Invocation string `json:"invocation"`
		Function   string `json:"function"`
	}
	_ = json.Unmarshal([]byte(text), &names, codec.Lenient) // a line that is not JSON names nothing
	h.line(Line{Invocation: names.Invocation, Function: names.Function, Console: true, Text: text})
}
