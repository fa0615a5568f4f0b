package dispatch

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// JobDueFilter is the subscription of a function that runs tasks.
func JobDueFilter(function string) manifest.Filter {
	return manifest.Filter{Types: []string{manifest.JobDueType}, SubjectPrefix: "/jobs/" + function + "/"}
}

// DueEvent returns the event that starts a task. It carries the wake-up, so that
// the worker can move or drop that without a search.
func (d *Dispatcher) DueEvent(w layout.Wakeup) event.Event {
	data, err := json.Marshal(w)
	if err != nil {
		panic(err) // a wake-up always encodes
	}
	return event.Event{
		ID: rand.Text(), Source: work.Source, Type: manifest.JobDueType,
		Subject: JobDueFilter(d.RunnerOf(w)).SubjectPrefix + string(d.DB.Table), Time: time.Now().UTC(), Data: data,
	}
}

// RunnerOf returns the function whose subscription takes the wake-up's job-due events.
func (d *Dispatcher) RunnerOf(w layout.Wakeup) string {
	fn := d.Functions.ByName[w.Function]
	switch {
	case fn == nil:
	case fn.Trigger == manifest.Job && w.Lane == layout.JobLane.Name:
		return fn.Name
	case fn.Slow() && d.Functions.ByName[manifest.SlowReplayFunction] != nil:
		return manifest.SlowReplayFunction
	}
	return manifest.ReplayFunction
}

// deliverDue runs the task that an event names. Whatever happens, the event is
// acknowledged, because the task's watchdog does the retrying.
func (d *Dispatcher) deliverDue(ctx context.Context, call work.Call, ev event.Event) {
	if !strings.HasSuffix(ev.Subject, "/"+string(d.DB.Table)) {
		return // another app's, on a topic that they share
	}
	var w layout.Wakeup
	err := json.Unmarshal(ev.Data, &w)
	if err == nil && w.Watch && slices.Contains(d.DB.Table.Shards(layout.Lanes...), d.DB.Table.Home(w)) {
		d.Watch(ctx, w)
		return
	}
	if err == nil && (w.Lane != layout.JobLane.Name && w.Lane != layout.ReplayLane.Name || w.TaskID == "" || w.ID == "") {
		err = errors.New("it names no job")
	}
	if err != nil {
		call.Logger(manifest.ReplayFunction, ev.ID).Warn("ignored a malformed job-due event", zap.Error(err))
		return
	}
	d.RunTask(ctx, call, w)
	d.Ran(w)
}
