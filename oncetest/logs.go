package oncetest

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Log is a line that reached the host.
type Log struct {
	Level   string
	Message string
	Fields  map[string]string // "function", "invocation" and the rest; what is not text is JSON
}

// Logs returns what the app has logged, from the debug level up, without the sweep's status lines.
func (w *World) Logs() (all []Log) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, line := range w.logLines {
		var members map[string]jsontext.Value
		w.must(json.Unmarshal([]byte(line), &members, codec.Lenient))
		fields := make(map[string]string, len(members))
		for name, value := range members {
			fields[name] = string(value)
			text, err := jsontext.AppendUnquote(nil, value)
			if err == nil {
				fields[name] = string(text)
			}
		}
		log := Log{Level: fields["level"], Message: fields["msg"], Fields: fields}
		delete(fields, "level")
		delete(fields, "msg")
		if log.Message != work.LogStatus {
			all = append(all, log)
		}
	}
	return all
}

// LostStep is a tail step that failed.
type LostStep struct {
	Function, Step, Cost, Error string
}

// LostSteps returns the tail steps that have failed, in order.
func (w *World) LostSteps() (lost []LostStep) {
	w.t.Helper()
	for _, log := range w.Logs() {
		f := log.Fields
		if log.Message == work.LogTailFailed {
			lost = append(lost, LostStep{Function: f["function"], Step: f["step"], Cost: f["cost"], Error: f["error"]})
		}
	}
	return lost
}

// console collects the log lines of a process, or of the operator's engine if process is nil.
type console struct {
	world   *World
	process *process
}

func (c console) Write(line []byte) (int, error) {
	if c.process == nil || !c.process.dead() {
		text := strings.TrimSpace(string(line))
		c.world.locked(func() { c.world.logLines = append(c.world.logLines, text) })
		if c.world.plan.checked && strings.Contains(text, work.LogNoKey) {
			c.world.t.Log("oncetest:", text)
		}
	}
	return len(line), nil
}

// writeReply takes the lines that the app attached to its answer to the host.
func (c console) writeReply(body []byte) {
	var reply struct{ Logs []string }
	_ = json.Unmarshal(body, &reply) // a failure's answer has none
	for _, line := range reply.Logs {
		_, _ = c.Write([]byte(line))
	}
}
