package main

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
)

// swept waits for the sweep that the host fires as it starts.
func (r *rig) swept() error {
	return r.until("the first sweep", func() (bool, error) {
		return slices.ContainsFunc(r.Host.Recent(), func(inv devhost.Invocation) bool {
			return inv.Function == manifest.SweepFunction && !inv.Running
		}), nil
	})
}

func loneJob(r *rig, _ int) error {
	const target = 250 * time.Millisecond
	err := cmp.Or(r.putRoom(0, 1), r.swept())
	if err != nil {
		return err
	}
	due := time.Now()
	var page chat.Page[chat.Message]
	err = r.timed(func() error {
		job := map[string]any{"type": chat.ScheduledMessage, "userId": user(0), "text": text, "runAt": due}
		err := r.call(http.MethodPost, roomPath(0)+"/jobs", job, nil)
		if err != nil {
			return err
		}
		return r.until("the message", func() (_ bool, err error) {
			page, err = r.page("")
			return len(page.Items) > 0, err
		})
	})
	if err != nil {
		return err
	}
	r.note("late by that much; the target is %s", short(target))
	r.took = page.Items[0].CreatedAt.Sub(due)
	if r.took < 0 || r.took > target {
		return fmt.Errorf("posted %s after its time, and the target is %s", r.took, target)
	}
	return nil
}

// schedule stores jobs that are due at once, through a host that fires no sweep.
func (t *trial) schedule(jobs int) (took time.Duration, err error) {
	values := services.Embedded(t.dir)
	// On a plan that may freeze it, an app that has no topic leaves every job to a sweep.
	values[roleSetting] = asApp
	values["WEBSITE_SKU"] = "FlexConsumption"
	app, err := devhost.Self(t.ctx, t.dir, values)
	if err != nil {
		return 0, err
	}
	app.Manifest.Functions = slices.DeleteFunc(app.Manifest.Functions, func(f manifest.Function) bool { return f.Name == manifest.SweepFunction })
	host, err := devhost.Start(t.ctx, app, devhost.Options{})
	if err != nil {
		return 0, err
	}
	defer host.Close()
	r := &rig{trial: t, Server: &dev.Server{Host: host}}
	began := time.Now()
	_, err = r.each(jobs/choresPerCommit, 16, func(i int) error {
		return r.call(http.MethodPost, fmt.Sprint("/api/wide/schedule/", i), nil, nil)
	})
	return time.Since(began), err
}

func dueJobs(t *trial, jobs int) error {
	const flatMemory = 150e6
	jobs -= jobs % choresPerCommit
	scheduling, err := t.schedule(jobs)
	if err != nil {
		return err
	}
	r, err := t.start(asApp)
	if err != nil {
		return err
	}
	var v vitals
	err = r.timed(func() error {
		return r.until("the jobs", func() (_ bool, err error) {
			v, err = r.vitals(0)
			return v.ChoresRun >= jobs, err
		})
	})
	if err != nil {
		return err
	}
	err = cmp.Or(r.drain(), r.tidy())
	if err != nil {
		return err
	}
	r.note("each ran once, %.0f a second; scheduling them took %s", float64(jobs)/r.took.Seconds(), short(scheduling))
	if t.peak > flatMemory {
		return fmt.Errorf("memory grew to %s, and may reach %s", megabytes(t.peak), megabytes(flatMemory))
	}
	v, err = r.vitals(0)
	return cmp.Or(err, want("runs", v.ChoresRun, jobs), r.wantRows("jobs' rows", `row_key GLOB 'done:*'`, jobs))
}
