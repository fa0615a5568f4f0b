package chat

import (
	"fmt"

	"github.com/onceward/onceward"
)

// ScheduledJob is a message or a reminder for later. It lives in its room's partition.
const ScheduledJob onceward.JobType[Scheduled] = "chat.scheduled"

// The types of [Scheduled].
const (
	ScheduledMessage  = "message"
	ScheduledReminder = "reminder"
)

// The outcomes of a [ScheduledJob]. Refused is followed by ": " and the reason.
const (
	Posted   = "posted"
	Reminded = "reminded"
	Refused  = "refused"
)

// Scheduled is the payload of a [ScheduledJob].
type Scheduled struct {
	Type   string `json:"type"`
	RoomID string `json:"roomId"`
	Draft
}

// Validate checks the payload, both when it is scheduled and when it is due.
func (s Scheduled) Validate() error {
	if s.Type != ScheduledMessage && s.Type != ScheduledReminder {
		return fmt.Errorf("type %.40q is not %q or %q", s.Type, ScheduledMessage, ScheduledReminder)
	}
	return s.Draft.Validate()
}

// Remind stages a reminder's notification. Only its own user sees a reminder, so
// membership is its one guard.
func Remind(tx *onceward.Tx, roomID string, d Draft) error {
	err := RequireMember(tx, d.UserID)
	if err != nil {
		return err
	}
	NotificationRequested.Publish(tx, Notification{
		Content: Content{Type: ReminderNotification, Title: "Reminder", Body: d.Text, Link: roomLink(roomID)},
		UserIDs: []string{d.UserID},
	})
	return nil
}
