package chat

import (
	"context"
	"time"

	"github.com/onceward/onceward"
)

const (
	activityPrefix = "activity:"
	// activityStep is how far a room's last activity may lag. A busy room
	// writes it once in that time, not once for each message.
	activityStep = 10 * time.Second
	activityRows = 16

	mentionsPrefix = "mentions:"
)

// AfterPost runs the tail of a commit in which [Post] stored a message.
func AfterPost(tail onceward.Tail, roomID string, d Draft) {
	tail.Do("count mentions", "a mentioned user's count for the room is one too low", func(ctx context.Context) error {
		mentioned, err := MembersAmong(ctx, roomID, d.Mentions)
		if err != nil {
			return err
		}
		return onceward.Each(ctx, mentioned, Itself, func(ctx context.Context, userID string) error {
			return countMention(ctx, userID, roomID)
		})
	})
	tail.Do("note activity", "the room looks idle until its next message", func(ctx context.Context) error {
		return noteActivity(ctx, roomID, d)
	})
}

// MentionCount is how often a user has been mentioned in a room.
type MentionCount struct {
	RoomID string `json:"roomId"`
	Count  int    `json:"count"`
}

func mentionsKey(roomID string) string { return mentionsPrefix + roomID }

func countMention(ctx context.Context, userID, roomID string) error {
	_, err := onceward.Commit(ctx, Users.Partition(userID), "count mention", func(tx *onceward.Tx) error {
		return onceward.Update(tx, mentionsKey(roomID), func(row *MentionCount) error {
			*row = MentionCount{RoomID: roomID, Count: row.Count + 1}
			return nil
		})
	})
	return err
}

// MentionCounts lists a user's counts by room.
func MentionCounts(ctx context.Context, userID string, c Cursor) (Page[MentionCount], error) {
	return readPage(ctx, Users.Partition(userID), c, mentionsKey, func(m MentionCount) string { return m.RoomID })
}

type activityRow struct {
	At time.Time `json:"at"`
}

func noteActivity(ctx context.Context, roomID string, d Draft) error {
	last, err := LastActivity(ctx, roomID)
	if err != nil || time.Since(last) < activityStep {
		return err
	}
	// Writers that find it stale together spread over several rows, rather than queue for one.
	key := spread(activityPrefix, d.UserID+d.Text, activityRows)
	_, err = onceward.Commit(ctx, Rooms.Partition(roomID), "note activity", func(tx *onceward.Tx) error {
		var row activityRow
		err := optional(tx.Get(key, &row))
		if err != nil {
			return err
		}
		if time.Since(row.At) >= activityStep {
			tx.Put(key, activityRow{time.Now()})
		}
		return nil
	})
	return err
}

// LastActivity returns when a message was last posted in a room, to within ten
// seconds. It is zero if none ever was.
func LastActivity(ctx context.Context, roomID string) (last time.Time, _ error) {
	var row activityRow
	for _, err := range Rooms.Partition(roomID).Scan(ctx, onceward.Range{Prefix: activityPrefix}, &row) {
		if err != nil {
			return time.Time{}, err
		}
		if row.At.After(last) {
			last = row.At
		}
	}
	return last, nil
}
