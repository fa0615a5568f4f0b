package chatapi

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
)

type created struct {
	ID string `json:"id"`
}

func postMessage(ctx context.Context, r *http.Request) (reply, error) {
	roomID := r.PathValue("room")
	draft, err := decode(r, func(d chat.Draft) error { return cmp.Or(d.Validate(), d.CheckAttachments(roomID)) })
	if err != nil {
		return reply{}, err
	}

	result, tail, err := onceward.CommitResult(ctx, chat.Rooms.Partition(roomID), "post", func(tx *onceward.Tx) (chat.Result[created], error) {
		id, err := chat.Post(ctx, tx, roomID, draft)
		result, err := chat.Decide(created{id}, err)
		if result.Refusal != nil && result.Refusal.Code == chat.Slowmode {
			return result, result.Refusal // as an error it is not stored, so the same key works after the wait
		}
		return result, err
	})
	if err != nil {
		return reply{}, err
	}
	if result.Refusal == nil {
		chat.AfterPost(tail, roomID, draft)
	}
	return answer(http.StatusCreated, result), nil
}

func listMessages(ctx context.Context, r *http.Request) (reply, error) {
	c, err := cursor(r, chat.IsID)
	if err != nil {
		return reply{}, err
	}
	list := chat.NewestMessages
	switch strings.ToLower(r.URL.Query().Get("order")) {
	case "", "desc":
	case "asc":
		list = chat.OldestMessages
	default:
		return reply{}, malformed("order must be asc or desc")
	}
	page, err := list(ctx, r.PathValue("room"), c)
	return reply{http.StatusOK, page}, err
}

func deleteMessage(ctx context.Context, r *http.Request) (reply, error) {
	_, err := onceward.Commit(ctx, chat.Rooms.Partition(r.PathValue("room")), "delete message", func(tx *onceward.Tx) error {
		return chat.DeleteMessage(tx, r.PathValue("id"))
	})
	return noContent, err
}
