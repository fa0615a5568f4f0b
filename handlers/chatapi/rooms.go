package chatapi

import (
	"context"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
)

type roomView struct {
	ID string `json:"id"`
	chat.Room
	LastActivity time.Time `json:"lastActivity,omitzero"`
}

func putRoom(ctx context.Context, r *http.Request) (reply, error) {
	roomID := r.PathValue("room")
	room, err := decode(r, chat.Room.Validate)
	if err != nil {
		return reply{}, err
	}

	_, err = onceward.Commit(ctx, chat.Rooms.Partition(roomID), "put room", func(tx *onceward.Tx) error {
		return chat.PutRoom(tx, room)
	})
	return reply{http.StatusOK, roomView{ID: roomID, Room: room}}, err
}

func getRoom(ctx context.Context, r *http.Request) (reply, error) {
	roomID := r.PathValue("room")
	room, err := chat.GetRoom(ctx, roomID)
	if err != nil {
		return reply{}, err
	}
	last, err := chat.LastActivity(ctx, roomID)
	return reply{http.StatusOK, roomView{ID: roomID, Room: room, LastActivity: last}}, err
}
