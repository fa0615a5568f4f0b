package sweep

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

// jobDue is the data of a job-due event. It carries the wake-up, so that the worker can move or drop that without a search.
type jobDue struct {
	layout.Wakeup

	// Watch means that the event starts no task. It asks an instance to watch the wake-up's shard from its time on.
	Watch bool `json:"watch,omitzero"`
}

// DueEvent returns the event that starts a task.
func (s *Sweeper) DueEvent(w layout.Wakeup) event.Event { return s.eventFor(jobDue{Wakeup: w}) }

func (s *Sweeper) eventFor(message jobDue) event.Event {
	data, err := json.Marshal(message)
	if err != nil {
		panic(err) // A wake-up always encodes.
	}
	subject := manifest.JobDueFilter(s.RunnerOf(message.Wakeup)).SubjectPrefix + string(s.db.Table)
	return event.Event{ID: rand.Text(), Source: work.Source, Type: manifest.JobDueType, Subject: subject, Time: time.Now().UTC(), Data: data}
}

// RunnerOf returns the function whose subscription takes the wake-up's job-due events.
func (s *Sweeper) RunnerOf(w layout.Wakeup) string {
	fn := s.functions.ByName[w.Function]
	switch {
	case fn == nil:
	case fn.Trigger == manifest.Job && w.Lane == layout.JobLane.Name:
		return fn.Name
	case fn.Slow() && s.functions.ByName[manifest.SlowReplayFunction] != nil:
		return manifest.SlowReplayFunction
	}
	return manifest.ReplayFunction
}

// Receive runs the task that a job-due event names. Whatever happens, the event is to be
// acknowledged, because the task's watchdog does the retrying.
func (s *Sweeper) Receive(ctx context.Context, call work.Call, ev event.Event) {
	if !strings.HasSuffix(ev.Subject, "/"+string(s.db.Table)) {
		return // It is another app's, on a topic that they share.
	}
	var message jobDue
	err := json.Unmarshal(ev.Data, &message)
	w := message.Wakeup
	if err == nil && message.Watch && slices.Contains(s.db.Table.Shards(layout.Lanes...), s.db.Table.Home(w)) {
		s.watch(ctx, w)
		return
	}
	if err == nil && !namesTask(w) {
		err = errors.New("it names no job")
	}
	if err != nil {
		call.Logger(manifest.ReplayFunction, ev.ID).Warn("ignored a malformed job-due event", zap.Error(err))
		return
	}
	s.runTask(ctx, call, w)
	s.shares.ended(w)
}

func namesTask(w layout.Wakeup) bool {
	inTaskLane := w.Lane == layout.JobLane.Name || w.Lane == layout.ReplayLane.Name
	return inTaskLane && w.TaskID != "" && w.ID != ""
}
