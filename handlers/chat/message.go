package chat

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
)

// MessageCreated is raised for every stored message.
const MessageCreated onceward.EventType[Message] = "chat.message.created"

// previewLength is how much of a message its notifications quote.
const previewLength = 500

// Draft is a message that a user wants to post.
type Draft struct {
	UserID      string   `json:"userId"`
	Text        string   `json:"text"`
	Mentions    []string `json:"mentions,omitempty"`    // user ids
	Attachments []string `json:"attachments,omitempty"` // blob names
}

// Validate checks what does not depend on the room.
func (d Draft) Validate() error {
	if strings.TrimSpace(d.Text) == "" && len(d.Attachments) == 0 {
		return errors.New("text is missing or blank")
	}
	for _, name := range d.Attachments {
		err := blobs.ValidateName(name)
		if err != nil {
			return err
		}
	}
	return cmp.Or(
		ValidateID("userId", d.UserID),
		validateLength("text", d.Text, MaxText),
		ValidateIDs("mentions", d.Mentions, MaxMentions),
		atMost("attachments", len(d.Attachments), MaxAttachments, "items"),
		fitsColumn("attachments", d.Attachments),
	)
}

// Message is a stored message.
type Message struct {
	ID     string `json:"id"`
	RoomID string `json:"roomId"`
	Draft
	CreatedAt time.Time `json:"createdAt"`
}

// indexRow lists a message oldest first. The message's own row sorts newest first.
type indexRow struct {
	ID string `json:"id"`
}

func messageKey(id string) string { return "message:" + reversed(id) }
func indexKey(id string) string   { return "index:" + id }

// update is what the room's connected clients are sent.
type update struct {
	Type    string   `json:"type"`
	ID      string   `json:"id"`
	Message *Message `json:"message,omitzero"`
}

// Post runs the guards in a commit on the room's partition. If they pass it stages
// the message, with its events, and returns its id. If not, its error is a [Refusal].
func Post(ctx context.Context, tx *onceward.Tx, roomID string, d Draft) (string, error) {
	m := Message{ID: newID(ctx), RoomID: roomID, Draft: d, CreatedAt: time.Now().UTC()}
	err := admit(tx, m)
	if err != nil {
		return "", err
	}
	_, err = countUses(tx, m, +1)
	if err != nil {
		return "", err
	}
	tx.Put(messageKey(m.ID), m)
	tx.Put(indexKey(m.ID), indexRow{m.ID})

	MessageCreated.Publish(tx, m, onceward.Subject(roomLink(roomID)))
	preview := Shorten(m.Text, previewLength)
	NotificationRequested.Publish(tx, Notification{
		Content: Content{Type: MessageNotification, Title: m.UserID + " in " + roomID, Body: preview, Link: roomLink(roomID)},
		RoomID:  roomID, SenderID: m.UserID,
	})
	if len(m.Mentions) > 0 {
		NotificationRequested.Publish(tx, Notification{
			Content: Content{Type: MentionNotification, Title: m.UserID + " mentioned you in " + roomID, Body: preview, Link: roomLink(roomID)},
			UserIDs: Distinct(m.Mentions), MembersOf: roomID,
		})
	}
	tx.Broadcast(roomID, update{Type: "messageCreated", ID: m.ID, Message: &m})
	return m.ID, nil
}

func roomLink(roomID string) string { return "/rooms/" + url.PathEscape(roomID) }

// DeleteMessage stages the removal of a message, and the event that deletes its
// attachments. For a message that is not there it stages nothing.
func DeleteMessage(tx *onceward.Tx, id string) error {
	var m Message
	err := tx.Get(messageKey(id), &m)
	if err != nil {
		return optional(err)
	}
	tx.Delete(messageKey(id))
	tx.Delete(indexKey(id))
	tx.Broadcast(m.RoomID, update{Type: "messageDeleted", ID: id})
	return detach(tx, m)
}

// NewestMessages lists a room's messages, newest first, with one read.
func NewestMessages(ctx context.Context, roomID string, c Cursor) (Page[Message], error) {
	return readPage(ctx, Rooms.Partition(roomID), c, messageKey, func(m Message) string { return m.ID })
}

// OldestMessages lists a room's messages, oldest first, with two reads: a page of
// the index, then the range of messages that it spans.
func OldestMessages(ctx context.Context, roomID string, c Cursor) (Page[Message], error) {
	room := Rooms.Partition(roomID)
	index, err := readPage(ctx, room, c, indexKey, func(row indexRow) string { return row.ID })
	if err != nil || len(index.Items) == 0 {
		return Page[Message]{}, err
	}
	// A range leaves out its own bounds, so step just outside the two ends.
	newest := messageKey(index.Items[len(index.Items)-1].ID)
	oldest := messageKey(index.Items[0].ID)
	var m Message
	messages, err := collect(room.Scan(ctx, onceward.Range{After: newest[:len(newest)-1], Before: oldest + "0"}, &m), &m)
	messages = slices.DeleteFunc(messages, func(m Message) bool { return messageKey(m.ID) < newest })
	slices.Reverse(messages)
	return Page[Message]{Items: messages, Next: index.Next}, err
}
