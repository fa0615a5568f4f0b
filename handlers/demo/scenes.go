package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

const (
	notificationFunction = "ProcessNotification"

	copies = 3  // of each delivery
	users  = 10 // who share the notifications

	room     = "lobby"
	roomPath = "/api/rooms/" + room
	member   = "ada"

	liveText      = "posted as the app died"
	refusedText   = "from someone who is not in the room"
	scheduledText = "scheduled, and claimed by a worker that died"
	deadTitle     = "dead-lettered"
)

var roomRows = store.Partition{Table: string(chat.Rooms), Key: room}

func user(n int) string  { return "user" + strconv.Itoa(n%users) }
func title(n int) string { return "reminder " + strconv.Itoa(n) }

func notification(title, userID string) (event.Event, error) {
	data, err := json.Marshal(chat.Notification{Content: chat.Content{Type: chat.ReminderNotification, Title: title}, UserIDs: []string{userID}})
	return event.Event{ID: title, Source: "/demo", Type: string(chat.NotificationRequested), Time: time.Now(), Data: data}, err
}

func (d *demo) duplicates(ctx context.Context) error {
	for n := range users {
		path := "/api/users/" + user(n) + "/push-subscriptions/browser"
		_, err := d.call(ctx, http.MethodPut, path, d.push.Subscribe(user(n)), http.StatusNoContent)
		if err != nil {
			return err
		}
	}
	d.say("Sending %s notifications, with the %d copies of each at once.", number(d.Notifications), copies)
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(16)
	for n := range d.Notifications {
		all.Go(func() error {
			e, err := notification(title(n), user(n))
			if err != nil {
				return err
			}
			var race errgroup.Group
			for range copies {
				race.Go(func() error {
					_, err := d.call(ctx, http.MethodPost, devhost.WebhookPath+"?functionName="+notificationFunction, e, http.StatusAccepted)
					return err
				})
			}
			return race.Wait()
		})
	}
	err := all.Wait()
	if err != nil {
		return err
	}
	d.say("The app acknowledged all %s deliveries.", number(copies*d.Notifications))
	return nil
}

func (d *demo) crashAfterCommit(ctx context.Context) error {
	_, err := d.call(ctx, http.MethodPut, roomPath, map[string][]string{"members": {member}}, http.StatusOK)
	if err != nil {
		return err
	}
	_, err = d.call(ctx, http.MethodPost, roomPath+"/messages", chat.Draft{UserID: "stranger", Text: refusedText}, http.StatusForbidden)
	if err != nil {
		return err
	}
	d.say("A stranger's message is refused.")
	err = d.traps.set(beforePublish)
	if err != nil {
		return err
	}
	var posting errgroup.Group
	defer posting.Wait() //nolint:errcheck // the app dies, so its answer means nothing
	posting.Go(func() error {
		_, err := d.call(ctx, http.MethodPost, roomPath+"/messages", chat.Draft{UserID: member, Text: liveText}, http.StatusCreated)
		return err
	})
	err = d.killAt(ctx, beforePublish, func() error {
		rows, err := d.rows(ctx, roomRows, layout.ReservedPrefix+"o:")
		for _, row := range rows {
			for _, value := range row.Columns {
				d.storedBeforeKill += value.Text()
			}
		}
		if err == nil && (len(rows) == 0 || len(d.announced(liveText)) > 0) {
			return errors.New("the app did not halt between its commit and its publish")
		}
		d.say("A member's message is committed, and its event is not yet sent.")
		return err
	})
	if err != nil {
		return err
	}
	err = await(ctx, "the message's event", func() (bool, error) { return len(d.announced(liveText)) > 0, nil })
	if err != nil {
		return err
	}
	d.say("The restarted app finds the event in its outbox, and sends it.")
	return d.settle(ctx)
}

func (d *demo) crashAfterClaim(ctx context.Context) error {
	err := d.traps.set(afterClaim)
	if err != nil {
		return err
	}
	request := map[string]string{
		"type": chat.ScheduledMessage, "userId": member, "text": scheduledText,
		"runAt": time.Now().Add(100 * time.Millisecond).Format(time.RFC3339Nano),
	}
	answer, err := d.call(ctx, http.MethodPost, roomPath+"/jobs", request, http.StatusCreated)
	if err != nil {
		return err
	}
	var scheduled struct {
		ID string `json:"id"`
	}
	err = json.Unmarshal(answer, &scheduled)
	if err != nil {
		return err
	}
	d.jobID = scheduled.ID
	err = d.killAt(ctx, afterClaim, func() error {
		job, err := d.job(ctx)
		if err == nil && job.State != layout.Claimed {
			return fmt.Errorf("the app halted with the job %s, not claimed", job.State)
		}
		d.say("The message comes due, and a worker claims its job.")
		return err
	})
	if err != nil {
		return err
	}
	err = await(ctx, "the job to end", func() (bool, error) {
		job, err := d.job(ctx)
		return ended(job), err
	})
	if err == nil {
		d.say("The claim lapses, and the restarted app takes the job over.")
	}
	return err
}

func (d *demo) deadLetter(ctx context.Context) error {
	err := d.settle(ctx)
	if err != nil { // Otherwise other events would meet the outage too.
		return err
	}
	e, err := notification(deadTitle, member)
	if err != nil {
		return err
	}
	before := d.grid.Stats().DeadLettered
	d.notificationsDown.Store(true)
	err = d.grid.Publish(ctx, []event.Event{e})
	if err != nil {
		return err
	}
	err = await(ctx, "a dead letter", func() (bool, error) { return d.grid.Stats().DeadLettered > before, nil })
	if err != nil {
		return err
	}
	d.notificationsDown.Store(false)
	d.say("All %d attempts to deliver a notification fail, so it becomes a dead letter.", manifest.MaxDeliveryAttempts)
	err = await(ctx, "the dead letter's replay", func() (bool, error) {
		job, err := d.replay(ctx)
		return ended(job), err
	})
	if err == nil {
		d.say("The app picks up the dead letter and replays it. Nobody typed a command.")
	}
	return err
}

// killAt kills the app once it has halted at a point, and look has seen the store as it then is.
func (d *demo) killAt(ctx context.Context, p point, look func() error) error {
	err := await(ctx, p.function+" to run", func() (bool, error) { return d.traps.sprung(p), nil })
	if err != nil {
		return err
	}
	err = look()
	if err != nil {
		return err
	}
	d.say("$ kill -9 %d", d.host.PID())
	if !d.host.Kill() {
		return errors.New("the app had ended by itself")
	}
	return nil
}

func ended(job layout.Task) bool {
	return job.State != "" && job.State != layout.Pending && job.State != layout.Claimed
}

// job reads the scheduled message's job.
func (d *demo) job(ctx context.Context) (layout.Task, error) {
	return d.engine.Tasks.Get(ctx, layout.TaskRef{Partition: roomRows, ID: d.jobID})
}

// replay reads the dead letter's job. It is the zero Job while there is none.
func (d *demo) replay(ctx context.Context) (layout.Task, error) {
	for job, err := range inspect.Tasks(ctx, d.engine, inspect.Query{Kinds: []layout.Kind{layout.Replay}}) {
		if err != nil || job.EventID == deadTitle {
			return job, err
		}
	}
	return layout.Task{}, nil
}
