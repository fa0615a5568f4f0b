package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward"
)

// NotificationRequested asks for users to be notified.
const NotificationRequested onceward.EventType[Notification] = "chat.notification.requested"

// NotificationType decides the channels on which a notification is delivered.
type NotificationType string

// The types of notification.
const (
	MessageNotification       NotificationType = "message"
	MentionNotification       NotificationType = "mention"
	ReminderNotification      NotificationType = "reminder"
	FriendRequestNotification NotificationType = "friendRequest"
)

// Channels are the ways in which a notification reaches a user.
type Channels struct{ Bell, Push bool }

// channels has no default: a type that is not here is invalid.
var channels = map[NotificationType]Channels{
	MessageNotification:       {Push: true},
	MentionNotification:       {Bell: true, Push: true},
	ReminderNotification:      {Bell: true, Push: true},
	FriendRequestNotification: {Bell: true, Push: true},
}

// Channels returns the type's channels.
func (t NotificationType) Channels() Channels { return channels[t] }

// Content is what a notification shows.
type Content struct {
	Type  NotificationType `json:"type"`
	Title string           `json:"title"`
	Body  string           `json:"body"`
	Link  string           `json:"link,omitempty"`
}

// Notification is the data of [NotificationRequested]. It is for UserIDs, or for
// those who are in RoomID when it is delivered, without SenderID.
type Notification struct {
	Content
	UserIDs          []string `json:"userIds,omitempty"`
	MembersOf        string   `json:"membersOf,omitempty"` // a room: those of UserIDs who are not in it get nothing
	RoomID           string   `json:"roomId,omitempty"`
	SenderID         string   `json:"senderId,omitempty"`
	ExcludeSessionID string   `json:"excludeSessionId,omitempty"` // gets no push
}

// Validate refuses a notification that can never be delivered. It is then quarantined.
func (n Notification) Validate() error {
	_, known := channels[n.Type]
	if !known {
		return fmt.Errorf("type %.40q is not one of %q", n.Type, slices.Sorted(maps.Keys(channels)))
	}
	audience := ValidateIDs("userIds", n.UserIDs, len(n.UserIDs)) // the event's size is their limit
	switch {
	case n.RoomID == "" && n.UserIDs == nil, n.RoomID != "" && len(n.UserIDs) > 0:
		audience = errors.New("give either userIds or roomId")
	case n.RoomID != "" && n.MembersOf != "":
		audience = errors.New("membersOf goes with userIds, not with roomId")
	case n.RoomID != "":
		audience = ValidateID("roomId", n.RoomID)
	case n.MembersOf != "":
		audience = cmp.Or(audience, ValidateID("membersOf", n.MembersOf))
	}
	return cmp.Or(
		audience,
		validateLength("title", n.Title, MaxTitle),
		validateLength("body", n.Body, MaxText),
		atMost("link", len(n.Link), MaxLinkBytes, "bytes"),
	)
}

// bellLife is how long a bell row stays if its user does not dismiss it.
const bellLife = 90 * 24 * time.Hour

// Bell is a notification in a user's list.
type Bell struct {
	ID string `json:"id"`
	Content
	CreatedAt time.Time `json:"createdAt"`
}

func bellKey(id string) string { return "bell:" + reversed(id) }

// AddBell stages a bell row in a commit on the user's partition.
func AddBell(ctx context.Context, tx *onceward.Tx, content Content) {
	bell := Bell{ID: newID(ctx), Content: content, CreatedAt: time.Now().UTC()}
	tx.Put(bellKey(bell.ID), bell)
}

// DismissBell stages the removal of a bell row. The receipt of the event that
// added it stays, so a redelivery does not bring it back.
func DismissBell(tx *onceward.Tx, id string) { tx.Delete(bellKey(id)) }

// Bells lists a user's bell rows, newest first.
func Bells(ctx context.Context, userID string, c Cursor) (Page[Bell], error) {
	return readPage(ctx, Users.Partition(userID), c, bellKey, func(b Bell) string { return b.ID })
}

// TrimBells removes up to 50 of a user's old bell rows. When there are none it costs one empty read.
func TrimBells(ctx context.Context, userID string) error {
	old, err := Bells(ctx, userID, Cursor{After: idAt(time.Now().Add(-bellLife).UnixNano()), Limit: 50})
	if err != nil || len(old.Items) == 0 {
		return err
	}
	_, err = onceward.Commit(ctx, Users.Partition(userID), "trim bells", func(tx *onceward.Tx) error {
		for _, bell := range old.Items {
			DismissBell(tx, bell.ID)
		}
		return nil
	})
	return err
}
