// Package processnotification delivers a notification to its recipients' bells and browsers.
package processnotification

import (
	"context"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/webpush"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// Pusher sends Web Push messages. A *webpush.Client is one.
type Pusher interface {
	// Enabled reports whether pushes can be sent at all.
	Enabled() bool
	// Send returns webpush.ErrGone for a subscription that should be dropped.
	Send(ctx context.Context, sub webpush.Subscription, payload []byte) error
}

// Register adds the function ProcessNotification.
func Register(app *runtime.App, pusher Pusher) {
	runtime.OnEvent(app, "ProcessNotification", chat.NotificationRequested,
		idempotency.Receipt("each bell row is a commit, and a push is the tail of a commit"), handler{pusher}.handle)
}

type handler struct{ pusher Pusher }

func (h handler) handle(ctx context.Context, e onceward.Event[chat.Notification]) error {
	n := e.Data
	channels := e.Data.Type.Channels()
	audience, err := settleAudience(ctx, n)
	if err != nil {
		return err
	}
	return onceward.Each(ctx, audience.userIDs, chat.Itself, func(ctx context.Context, userID string) error {
		if !channels.Bell {
			h.push(onceward.TailOf(ctx, audience.first), userID, n)
			return nil
		}
		tail, err := onceward.Commit(ctx, chat.Users.Partition(userID), "add bell", func(tx *onceward.Tx) error {
			chat.AddBell(ctx, tx, n.Content)
			return nil
		})
		if err != nil {
			return err
		}
		tail.Do("trim bells", "old bell rows stay until the user's next notification", func(ctx context.Context) error {
			return chat.TrimBells(ctx, userID)
		})
		h.push(tail, userID, n)
		return nil
	})
}
