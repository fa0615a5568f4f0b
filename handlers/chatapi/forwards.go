package chatapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
)

const maxForwardRooms = 100

type forward struct {
	UserID  string   `json:"userId"`
	Text    string   `json:"text"`
	RoomIDs []string `json:"roomIds"`
}

func (f forward) validate() error {
	if len(f.RoomIDs) == 0 {
		return errors.New("roomIds is missing or empty")
	}
	return cmp.Or(chat.ValidateIDs("roomIds", f.RoomIDs, maxForwardRooms), chat.Draft{UserID: f.UserID, Text: f.Text}.Validate())
}

// forwarded is one room's result. Status is what posting there alone would have answered.
type forwarded struct {
	RoomID string    `json:"roomId"`
	Status int       `json:"status"`
	ID     string    `json:"id,omitzero"`
	Code   chat.Code `json:"code,omitzero"`
	Detail string    `json:"detail,omitzero"`
}

// forwardMessage posts in each room alone, so one room's refusal or failure stops no other.
func forwardMessage(ctx context.Context, r *http.Request) (reply, error) {
	f, err := decode(r, forward.validate)
	if err != nil {
		return reply{}, err
	}
	draft := chat.Draft{UserID: f.UserID, Text: f.Text}
	// A receipt protects only its own partition. This empty commit leaves one in a partition that the key
	// chooses, so a reused key is refused before anything is posted, even if the second request names
	// other rooms.
	_, err = onceward.Commit(ctx, chat.RequestPartition(onceward.StableID(ctx, "forward")), "take key", func(*onceward.Tx) error { return nil })
	if err != nil {
		return reply{}, err
	}

	var roomIDs []string
	for _, id := range f.RoomIDs {
		if !slices.Contains(roomIDs, id) {
			roomIDs = append(roomIDs, id)
		}
	}
	outcomes := onceward.EachResult(ctx, roomIDs, chat.Itself, func(ctx context.Context, roomID string) (chat.Result[string], error) {
		result, tail, err := onceward.CommitResult(ctx, chat.Rooms.Partition(roomID), "post", func(tx *onceward.Tx) (chat.Result[string], error) {
			return chat.Decide(chat.Post(ctx, tx, roomID, draft))
		})
		if err == nil && result.Refusal == nil {
			chat.AfterPost(tail, roomID, draft)
		}
		return result, err
	})
	results := make([]forwarded, len(outcomes))
	for i, o := range outcomes {
		results[i] = describeForward(ctx, o)
	}
	return reply{http.StatusOK, map[string][]forwarded{"items": results}}, nil
}

func describeForward(ctx context.Context, o onceward.Outcome[chat.Result[string]]) forwarded {
	var p *problem
	switch {
	case o.Err != nil:
		p = explain(ctx, o.Err)
	case o.Result.Refusal != nil:
		p = refused(o.Result.Refusal)
	default:
		return forwarded{RoomID: o.Key, Status: http.StatusCreated, ID: o.Result.Value}
	}
	return forwarded{RoomID: o.Key, Status: p.Status, Code: p.Code, Detail: p.Detail}
}
