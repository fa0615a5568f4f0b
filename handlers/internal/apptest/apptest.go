// Package apptest is what the reference app's tests share: the app for package
// oncetest, and a [Host] that runs it on real storage.
package apptest

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/chatapi"
	"github.com/onceward/onceward/handlers/internal/webpush"
	"github.com/onceward/onceward/handlers/processblobdeletion"
	"github.com/onceward/onceward/handlers/processnotification"
	"github.com/onceward/onceward/handlers/scheduledmessagejob"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// JSON is a request's body, spelled as an outside program would.
type JSON = map[string]any

// NewApp returns the whole app, with its pushes recorded rather than sent.
func NewApp() *runtime.App {
	app := runtime.New()
	chatapi.Register(app, func(webpush.Subscription) error { return nil })
	processnotification.Register(app, pusher{})
	processblobdeletion.Register(app, []string{chat.Attachments})
	scheduledmessagejob.Register(app)
	return app
}

// Push is a recorded push.
type Push struct {
	Endpoint string
	chat.Content
}

type pusher struct{}

func (pusher) Enabled() bool { return true }

func (pusher) Send(ctx context.Context, sub webpush.Subscription, payload []byte) error {
	if strings.HasPrefix(sub.Endpoint, "gone") {
		return webpush.ErrGone
	}
	push := Push{Endpoint: sub.Endpoint}
	err := json.Unmarshal(payload, &push.Content)
	if err != nil {
		return err
	}
	return oncetest.Effect(ctx, "push", push)
}

// Subscribe gives a user a browser. An endpoint that starts with "gone" has expired.
func Subscribe(w *oncetest.World, user, session, endpoint string) {
	w.CallWithKey("", http.MethodPut, "/api/users/"+user+"/push-subscriptions/"+session, JSON{"endpoint": endpoint}).Want(http.StatusNoContent)
}

// Pushed returns how many pushes each endpoint has had.
func Pushed(w *oncetest.World) map[string]int {
	counts := map[string]int{}
	for _, push := range oncetest.Effects[Push](w, "push") {
		counts[push.Endpoint]++
	}
	return counts
}

// PutRoom makes or changes a room.
func PutRoom(w *oncetest.World, room string, settings JSON) {
	w.CallWithKey("", http.MethodPut, "/api/rooms/"+room, settings).Want(http.StatusOK)
}

// Texts returns the texts of a room's messages, oldest first.
func Texts(w *oncetest.World, room string) (texts []string) {
	for _, m := range List[chat.Message](w, "/api/rooms/"+room+"/messages?order=asc").Items {
		texts = append(texts, m.Text)
	}
	return texts
}

// Bells returns a user's notifications.
func Bells(w *oncetest.World, user string) []chat.Bell {
	return List[chat.Bell](w, "/api/users/"+user+"/notifications").Items
}

// List returns one page of a list.
func List[T any](w *oncetest.World, target string) chat.Page[T] {
	return oncetest.Decode[chat.Page[T]](w.Call(http.MethodGet, target, nil).Want(http.StatusOK))
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
