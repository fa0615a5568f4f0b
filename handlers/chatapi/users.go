package chatapi

import (
	"context"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/webpush"
)

func listNotifications(ctx context.Context, r *http.Request) (reply, error) {
	c, err := cursor(r, chat.IsID)
	if err != nil {
		return reply{}, err
	}
	page, err := chat.Bells(ctx, r.PathValue("user"), c)
	return reply{http.StatusOK, page}, err
}

func dismissNotification(ctx context.Context, r *http.Request) (reply, error) {
	_, err := onceward.Commit(ctx, chat.Users.Partition(r.PathValue("user")), "dismiss", func(tx *onceward.Tx) error {
		chat.DismissBell(tx, r.PathValue("id"))
		return nil
	})
	return noContent, err
}

func listMentions(ctx context.Context, r *http.Request) (reply, error) {
	c, err := cursor(r, func(roomID string) bool { return chat.ValidateID("after", roomID) == nil })
	if err != nil {
		return reply{}, err
	}
	page, err := chat.MentionCounts(ctx, r.PathValue("user"), c)
	return reply{http.StatusOK, page}, err
}

type subscriber struct {
	check func(webpush.Subscription) error
}

func (s subscriber) put(ctx context.Context, r *http.Request) (reply, error) {
	sub, err := decode(r, s.check)
	if err != nil {
		return reply{}, err
	}

	userID := r.PathValue("user")
	taken, _, err := onceward.CommitResult(ctx, chat.EndpointPartition(sub), "take endpoint", func(tx *onceward.Tx) (chat.Result[struct{}], error) {
		return chat.Decide(struct{}{}, chat.TakeEndpoint(tx, userID, sub))
	})
	if err != nil || taken.Refusal != nil {
		return answer(http.StatusNoContent, taken), err
	}
	_, err = onceward.Commit(ctx, chat.Users.Partition(userID), "subscribe", func(tx *onceward.Tx) error {
		return chat.Subscribe(tx, r.PathValue("session"), sub)
	})
	return noContent, err
}

func deleteSubscription(ctx context.Context, r *http.Request) (reply, error) {
	_, err := onceward.Commit(ctx, chat.Users.Partition(r.PathValue("user")), "unsubscribe", func(tx *onceward.Tx) error {
		chat.Unsubscribe(tx, r.PathValue("session"))
		return nil
	})
	return noContent, err
}
