package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/store"
)

const text = "Shall we move Thursday's review to the afternoon? Half of us are travelling."

func user(i int) string { return fmt.Sprint("user", i) }

func users(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = user(i)
	}
	return ids
}

func roomPath(room int) string { return fmt.Sprint("/api/rooms/r", room) }

func (r *rig) putRoom(room, members int) error {
	return r.call(http.MethodPut, roomPath(room), chat.Room{Members: users(members)}, nil)
}

func (r *rig) post(room, sender int) error {
	return r.call(http.MethodPost, roomPath(room)+"/messages", chat.Draft{UserID: user(sender), Text: text}, nil)
}

func (r *rig) page(query string) (page chat.Page[chat.Message], err error) {
	err = r.call(http.MethodGet, roomPath(0)+"/messages?"+query, nil, &page)
	return page, err
}

func notification(r *rig, people int) error {
	data, err := json.Marshal(chat.Notification{Content: chat.Content{Type: chat.ReminderNotification, Title: "Review", Body: text}, UserIDs: users(people)})
	err = cmp.Or(err, r.putRoom(0, 1))
	if err != nil { // the first write creates the schema
		return err
	}
	err = r.timed(func() error {
		ev := event.Event{ID: "1", Source: "/wide", Type: string(chat.NotificationRequested), Time: time.Now(), Data: data}
		return cmp.Or(r.Grid.Publish(r.ctx, []event.Event{ev}), r.drain())
	})
	r.note("one bell row each, from %d deliveries", r.Grid.Stats().Delivered)
	const bells = `row_key GLOB 'bell:*'`
	return cmp.Or(err, r.wantRows("bell rows", bells, people),
		r.wantRows("second bell rows", `row_key GLOB 'bell:*' AND (partition_key, row_key) NOT IN (SELECT partition_key, min(row_key) FROM onceward_rows WHERE `+bells+` GROUP BY 1)`, 0))
}

func hotRoom(r *rig, messages int) error {
	const writers = 64
	err := r.putRoom(0, writers)
	if err != nil {
		return err
	}
	err = r.timed(func() error {
		began := time.Now()
		posts, err := r.each(messages, writers, func(i int) error { return r.post(0, i%writers) })
		r.note("%.0f posts a second; %s", float64(messages)/time.Since(began).Seconds(), posts)
		return cmp.Or(err, r.drain())
	})
	listed := 0
	for page, more := (chat.Page[chat.Message]{}), true; more && err == nil; more = page.Next != "" {
		page, err = r.page("limit=1000&after=" + page.Next)
		listed += len(page.Items)
	}
	return cmp.Or(err, want("messages listed", listed, messages), want("notifications", int(r.Grid.Stats().Delivered), messages))
}

func bigRoom(r *rig, messages int) error {
	const calls, pageSize = 200, 100
	err := cmp.Or(r.putRoom(0, 10), r.seed(messages))
	if err != nil {
		return err
	}
	return r.timed(func() error {
		posts, err := r.each(calls, 1, func(int) error { return r.post(0, 0) })
		if err != nil {
			return err
		}
		pages, err := r.each(calls, 1, func(i int) error {
			after := pageSize + i*(messages-2*pageSize)/calls
			order := "asc"
			step := 1
			if i%2 == 0 {
				order = "desc"
				step = -1
			}
			page, err := r.page(fmt.Sprintf("order=%s&after=%032x", order, after))
			last := fmt.Sprintf("%032x", after+step*pageSize)
			if err == nil && (len(page.Items) != pageSize || page.Items[pageSize-1].ID != last) {
				err = fmt.Errorf("the %s page after %d has %d items, or does not end at %s", order, after, len(page.Items), last)
			}
			return err
		})
		r.note("post: %s; page: %s", posts, pages)
		return err
	})
}

// seed writes messages, numbered from 0, and their index rows.
func (r *rig) seed(messages int) error {
	const perBatch = store.MaxBatchOps / 2
	_, err := r.each(messages/perBatch, 16, func(batch int) error {
		var ops []store.Op
		for i := batch * perBatch; i < (batch+1)*perBatch; i++ {
			id := fmt.Sprintf("%032x", i)
			ops = append(ops,
				store.Op{Action: store.Insert, Key: "index:" + id, Columns: store.Columns{"id": store.String(id)}},
				store.Op{Action: store.Insert, Key: fmt.Sprintf("message:%s%016x", strings.Repeat("f", 16), ^uint64(i)), Columns: store.Columns{
					"id": store.String(id), "userId": store.String(user(0)), "text": store.String(text), "createdAt": store.Time(time.Now()),
				}})
		}
		_, err := r.Services.Store.Apply(r.ctx, store.Partition{Table: string(chat.Rooms), Key: "r0"}, ops)
		return err
	})
	return err
}

func soak(r *rig, messages int) error {
	const rooms, members, writers = 100, 10, 32
	idle, err := r.vitals(1)
	if err != nil {
		return err
	}
	mostGoroutines := idle.Goroutines + 4
	_, err = r.each(rooms, writers, func(room int) error { return r.putRoom(room, members) })
	if err != nil {
		return err
	}
	var samples [2]vitals
	err = r.timed(func() error {
		for phase, n := range []int{messages / 10, messages - messages/10} {
			_, err := r.each(n, writers, func(i int) error { return r.post(i%rooms, i/rooms%members) })
			err = cmp.Or(err, r.drain(), r.tidy())
			if err != nil {
				return err
			}
			patience := time.Now().Add(10 * time.Second) // for the writes that linger to share a request
			err = r.until("the app to rest", func() (_ bool, err error) {
				samples[phase], err = r.vitals(1)
				return samples[phase].Goroutines <= mostGoroutines || time.Now().After(patience), err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	early := samples[0]
	late := samples[1]
	r.note("%s events; heap %.1f to %.1f MB; goroutines %d to %d; no outbox row or wake-up left",
		grouped(int(r.Grid.Stats().Accepted)), float64(early.Heap)/1e6, float64(late.Heap)/1e6, early.Goroutines, late.Goroutines)
	if late.Heap > early.Heap+2e6 || late.Goroutines > mostGoroutines {
		return fmt.Errorf("something leaks: %s", r.found)
	}
	return r.wantRows("messages", `row_key GLOB 'message:*'`, messages)
}
