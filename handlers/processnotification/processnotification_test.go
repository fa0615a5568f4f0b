package processnotification_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/apptest"
	"github.com/onceward/onceward/handlers/internal/webpush/pushtest"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/oncetest"
)

type body = apptest.JSON

func notify(kind chat.NotificationType, userIDs ...string) chat.Notification {
	return chat.Notification{Content: chat.Content{Type: kind, Title: "title", Body: "body", Link: "/rooms/r1"}, UserIDs: userIDs}
}

func TestBellAndPush(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.Subscribe(w, "ann", "phone", "ann's phone")
		apptest.Subscribe(w, "ann", "here", "the sender's own browser")
		apptest.Subscribe(w, "bob", "old", "gone")
		n := notify("reminder", "ann", "bob", "ann")
		n.ExcludeSessionID = "here"
		oncetest.Send(w, chat.NotificationRequested, n)

		apptest.Equal(t, "pushes", oncetest.Effects[apptest.Push](w, "push"), []apptest.Push{{Endpoint: "ann's phone", Content: n.Content}})
		apptest.Equal(t, "ann's bells", len(apptest.Bells(w, "ann")), 1)
		apptest.Equal(t, "bob's bell", apptest.Bells(w, "bob")[0].Content, n.Content)
		apptest.Equal(t, "bob's subscriptions", len(oncetest.Rows[chat.Session](w, chat.Users.Partition("bob"), "push:")), 0)
	})
}

func TestRoomMessageIsPushOnly(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.PutRoom(w, "r1", body{"members": []string{"ann", "bob"}})
		apptest.Subscribe(w, "ann", "s", "ann's")
		apptest.Subscribe(w, "bob", "s", "bob's")
		n := notify("message")
		n.RoomID, n.SenderID = "r1", "ann"
		for range 2 {
			oncetest.Send(w, chat.NotificationRequested, n, oncetest.ID("e1"))
		}
		apptest.Equal(t, "pushes", apptest.Pushed(w), map[string]int{"bob's": 1})
		apptest.Equal(t, "bells", len(apptest.Bells(w, "bob")), 0)
	})
}

func TestRedeliveryAfterDismissal(t *testing.T) {
	oncetest.Explore(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.Subscribe(w, "ann", "s", "ann's")
		oncetest.Send(w, chat.NotificationRequested, notify("friendRequest", "ann"), oncetest.ID("e1"))
		w.Settle()
		w.Call("DELETE", "/api/users/ann/notifications/"+apptest.Bells(w, "ann")[0].ID, nil).Want(http.StatusNoContent)
		w.Advance(24 * time.Hour)
		oncetest.Send(w, chat.NotificationRequested, notify("friendRequest", "ann"), oncetest.ID("e1"))
		apptest.Equal(t, "bells", len(apptest.Bells(w, "ann")), 0)
		apptest.Equal(t, "pushes", apptest.Pushed(w), map[string]int{"ann's": 1})
	})
}

func TestRoomThatGrowsBetweenDeliveries(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		users, n := apptest.Names("u", 101), notify("mention")
		n.RoomID = "r1"
		for _, size := range []int{2, 101} {
			apptest.PutRoom(w, "r1", body{"members": users[:size]})
			oncetest.Send(w, chat.NotificationRequested, n, oncetest.ID("e1"))
		}
		apptest.Equal(t, "bells", len(apptest.Bells(w, users[0])), 1)
	})
}

func TestTailStepsStandAlone(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		apptest.Subscribe(w, "ann", "a", "live")
		apptest.Subscribe(w, "ann", "b", "gone")
		w.Break(`tail step "trim bells"`)
		w.Break(`effect "push"`)
		oncetest.Send(w, chat.NotificationRequested, notify("mention", "ann"))
		var lost []string
		for _, step := range w.LostSteps() {
			lost = append(lost, step.Step)
		}
		apptest.Equal(t, "lost steps", lost, []string{"trim bells", "push"})
		apptest.Equal(t, "subscriptions", len(oncetest.Rows[chat.Session](w, chat.Users.Partition("ann"), "push:")), 1)
	})
}

func TestOldBellsAreTrimmed(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		for _, kind := range []chat.NotificationType{"mention", "reminder", "friendRequest"} {
			oncetest.Send(w, chat.NotificationRequested, notify(kind, "ann"))
			w.Advance(50 * 24 * time.Hour)
		}
		bells := apptest.Bells(w, "ann")
		if len(bells) != 2 || bells[0].Type != "friendRequest" || bells[1].Type != "reminder" {
			t.Errorf("bells: %+v", bells)
		}
	})
}

func TestSubscriptionsAreBounded(t *testing.T) {
	oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
		want := map[string]int{}
		for _, session := range apptest.Names("s", chat.MaxSessions+1) {
			apptest.Subscribe(w, "ann", session, session)
			w.Advance(time.Second)
			want[session] = 1
		}
		delete(want, "s00000")
		apptest.Subscribe(w, "ann", "signed-in-again", "s00009")
		oncetest.Send(w, chat.NotificationRequested, notify("message", "ann"))
		apptest.Equal(t, "pushes", apptest.Pushed(w), want)
	})
}

func TestInvalidIsQuarantined(t *testing.T) {
	for data, reason := range map[string]string{
		`{"type":"poke","userIds":["ann"]}`:                  `"poke" is not one of`,
		`{"userIds":["ann"]}`:                                `"" is not one of`,
		`{"type":"mention"}`:                                 "either userIds or roomId",
		`{"type":"mention","userIds":["ann"],"roomId":"r1"}`: "either userIds or roomId",
		`{"type":"mention","userIds":["ann",""]}`:            "empty",
	} {
		oncetest.Run(t, apptest.NewApp, func(t testing.TB, w *oncetest.World) {
			w.SendRaw(`{"id":"e1","subject":"s","eventType":"chat.notification.requested","eventTime":"2000-01-01T00:00:00Z","data":` + data + `}`)
			if held := w.Quarantined(); len(held) != 1 || !strings.Contains(held[0].Reason, reason) || len(apptest.Bells(w, "ann")) > 0 {
				t.Errorf("%s: %+v", data, held)
			}
		})
	}
}

func startPush(t testing.TB) *pushtest.Server {
	server := pushtest.Start()
	t.Cleanup(server.Close)
	return server
}

func subscribe(t testing.TB, h *apptest.Host, server *pushtest.Server, users []string) {
	apptest.Concurrently(len(users), 16, func(i int) {
		if status := h.Call("PUT", "/api/users/"+users[i]+"/push-subscriptions/s1", server.Subscribe(users[i]), nil); status != http.StatusNoContent {
			t.Errorf("subscribing answered %d", status)
		}
	})
}

func bells(h *apptest.Host, user string) []chat.Bell {
	var page chat.Page[chat.Bell]
	h.Call("GET", "/api/users/"+user+"/notifications?limit=1000", nil, &page)
	return page.Items
}

func TestThousandNotificationsDeliveredThreeTimesAtOnce(t *testing.T) {
	total := testenv.Rounds(1000)
	for name, settings := range apptest.Stores {
		t.Run(name, func(t *testing.T) {
			server, shared := startPush(t), settings(t)
			// Copies that meet in one process take turns, so one goes to a second instance.
			hosts := []*apptest.Host{apptest.Start(t, nil, shared, server.Settings()), apptest.Start(t, nil, shared, server.Settings())}
			users := apptest.Names(rand.Text(), 20)
			subscribe(t, hosts[0], server, users)
			apptest.Concurrently(total, 16, func(i int) {
				ev := body{
					"id": fmt.Sprint(users[0], i), "topic": "/test", "subject": "s", "eventType": "chat.notification.requested", "eventTime": time.Now(),
					"data": body{"type": "reminder", "title": fmt.Sprint(i), "body": "b", "userIds": []string{users[i%len(users)]}},
				}
				apptest.Concurrently(3, 3, func(copy int) {
					if status := hosts[copy%2].Invoke("ProcessNotification", ev); status != http.StatusOK {
						t.Errorf("event %d: %d", i, status)
					}
				})
			})

			rows, rung, pushed := 0, map[string]bool{}, map[string]bool{}
			for _, user := range users {
				for _, bell := range bells(hosts[0], user) {
					rows, rung[bell.Title] = rows+1, true
				}
			}
			for _, push := range server.Pushes() {
				pushed[string(push.Payload)] = true
			}
			apptest.Equal(t, "bell rows, distinct, pushes, distinct", [4]int{rows, len(rung), len(server.Pushes()), len(pushed)}, [4]int{total, total, total, total})
		})
	}
}

func TestLongBodyIsShortenedForThePushOnly(t *testing.T) {
	server := startPush(t)
	h := apptest.Start(t, nil, apptest.SQLite(t), server.Settings())
	subscribe(t, h, server, []string{"ann"})
	n := notify("reminder", "ann")
	n.Body = strings.Repeat("😀", chat.MaxText)
	h.Deliver(apptest.Event(t, chat.NotificationRequested, n))

	var pushed chat.Content
	apptest.Must(t, json.Unmarshal(server.Pushes()[0].Payload, &pushed))
	apptest.Equal(t, "the push ends", strings.HasSuffix(pushed.Body, "😀…"), true)
	apptest.Equal(t, "the bell is whole", bells(h, "ann")[0].Body == n.Body, true)
}

func TestWithoutKeysNothingIsPushed(t *testing.T) {
	server := startPush(t)
	settings := server.Settings()
	delete(settings, "VAPID_PRIVATE_KEY")
	h := apptest.Start(t, nil, apptest.SQLite(t), settings)
	subscribe(t, h, server, []string{"ann"})
	h.Deliver(apptest.Event(t, chat.NotificationRequested, notify("reminder", "ann")))
	apptest.Equal(t, "bells and pushes", [2]int{len(bells(h, "ann")), len(server.Pushes())}, [2]int{1, 0})

	sub := server.Subscribe("ann")
	sub.Endpoint = strings.Replace(sub.Endpoint, "https", "http", 1)
	apptest.Equal(t, "a plain HTTP endpoint", h.Call("PUT", "/api/users/ann/push-subscriptions/s2", sub, nil), http.StatusUnprocessableEntity)
}

func TestLargeAudienceIsSplit(t *testing.T) {
	h := apptest.Start(t, nil, apptest.SQLite(t))
	users, n := apptest.Names("u", 10_001), notify("message")
	n.RoomID, n.SenderID, n.ExcludeSessionID = "r1", users[0], "s1"
	h.Call("PUT", "/api/rooms/r1", body{"members": users}, nil)
	ev := apptest.Event(t, chat.NotificationRequested, n)
	h.Deliver(ev)
	h.Deliver(ev)

	var reached []string
	for _, ev := range h.Drain() {
		var part chat.Notification
		apptest.Must(t, json.Unmarshal(ev.Data, &part))
		apptest.Equal(t, "a part", part, chat.Notification{Content: n.Content, UserIDs: part.UserIDs, MembersOf: "r1", ExcludeSessionID: "s1"})
		if len(part.UserIDs) <= 100 {
			reached = append(reached, part.UserIDs...)
		}
	}
	apptest.Equal(t, "reached, and distinct", [2]int{len(reached), len(chat.Distinct(reached))}, [2]int{10_000, 10_000})
}

// BenchmarkAudience times one notification, with a bell row and a decrypted push
// for everyone, on SQLite. The events that it splits into are delivered one at a time.
func BenchmarkAudience(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		b.Run(fmt.Sprintf("people=%d", size), func(b *testing.B) {
			server, users := startPush(b), apptest.Names("u", size)
			h := apptest.Start(b, nil, apptest.SQLite(b), server.Settings())
			subscribe(b, h, server, users)
			for b.Loop() {
				h.Deliver(apptest.Event(b, chat.NotificationRequested, notify("reminder", users...)))
				h.Drain()
			}
			apptest.Equal(b, "pushes", len(server.Pushes()), b.N*size)
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/person")
		})
	}
}
