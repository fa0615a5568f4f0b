package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
)

// Code names the reason for a [Refusal].
type Code string

// The reasons for which the app says no.
const (
	NotFound      Code = "notFound"
	NotMember     Code = "notMember"
	ReadOnly      Code = "readOnly"
	Slowmode      Code = "slowmode"
	BlockedWord   Code = "blockedWord"
	NotPending    Code = "notPending"
	EndpointTaken Code = "endpointTaken"
)

// Refusal is a guard's answer. As a commit's result it is stored, and repeated to
// a duplicate. As the closure's error it leaves no trace, and a later try starts afresh.
type Refusal struct {
	Code   Code          `json:"code"`
	Detail string        `json:"detail"`
	Wait   time.Duration `json:"wait,omitzero"` // when it is worth trying again, if waiting can help
}

// Error returns the refusal's detail.
func (r *Refusal) Error() string { return r.Detail }

// Result is what a guarded commit keeps in its receipt: a value, or why there is none.
type Result[T any] struct {
	Value   T        `json:"value,omitzero"`
	Refusal *Refusal `json:"refusal,omitzero"`
}

// Decide makes a refusal the commit's result. Any other error still fails the commit.
func Decide[T any](value T, err error) (Result[T], error) {
	refusal, ok := errors.AsType[*Refusal](err)
	if ok {
		return Result[T]{Refusal: refusal}, nil
	}
	return Result[T]{Value: value}, err
}

func noRoom() *Refusal { return &Refusal{Code: NotFound, Detail: "there is no such room"} }

// RequireMember refuses a user who is not in the commit's room.
func RequireMember(tx *onceward.Tx, userID string) error {
	var row membersRow
	err := optional(tx.Get(membersKey(userID), &row))
	if err != nil {
		return err
	}
	if slices.Contains(strings.Split(row.UserIDs, "\n"), userID) {
		return nil
	}
	err = tx.Get(roomKey, &roomRow{})
	if errors.Is(err, onceward.ErrNotFound) {
		return noRoom()
	} else if err != nil {
		return err
	}
	return &Refusal{Code: NotMember, Detail: "the user is not a member of the room"}
}

type slowmodeRow struct {
	PostedAt time.Time `json:"postedAt"`
}

func slowmodeKey(userID string) string { return "slowmode:" + userID }

type moderationRow struct {
	UserID string    `json:"userId"`
	Word   string    `json:"word"`
	Text   string    `json:"text"`
	At     time.Time `json:"at"`
}

// admit runs every guard on a message. If they pass, it stages the sender's
// slowmode clock. If a word is blocked, it stages the moderation record alone.
func admit(tx *onceward.Tx, m Message) error {
	err := RequireMember(tx, m.UserID)
	if err != nil {
		return err
	}
	var room roomRow
	err = tx.Get(roomKey, &room)
	if err != nil {
		return err
	}
	if room.ReadOnly {
		// The longer a room has been closed, the less often it is worth asking.
		wait := min(max(m.CreatedAt.Sub(room.ReadOnlySince)/4, 5*time.Second), 15*time.Minute)
		return &Refusal{Code: ReadOnly, Detail: "the room is read-only", Wait: wait}
	}
	if room.SlowmodeSeconds > 0 {
		var last slowmodeRow
		err := optional(tx.Get(slowmodeKey(m.UserID), &last))
		if err != nil {
			return err
		}
		next := last.PostedAt.Add(time.Duration(room.SlowmodeSeconds) * time.Second)
		if m.CreatedAt.Before(next) {
			detail := fmt.Sprintf("slowmode allows each user one message every %d seconds", room.SlowmodeSeconds)
			return &Refusal{Code: Slowmode, Detail: detail, Wait: next.Sub(m.CreatedAt)}
		}
	}
	word, found := findWord(m.Text, room.BlockedWords)
	if found {
		tx.Put("moderation:"+m.ID, moderationRow{UserID: m.UserID, Word: word, Text: m.Text, At: m.CreatedAt})
		return &Refusal{Code: BlockedWord, Detail: fmt.Sprintf("the text holds the blocked word %q", word)}
	}
	if room.SlowmodeSeconds > 0 {
		tx.Put(slowmodeKey(m.UserID), slowmodeRow{m.CreatedAt})
	}
	return nil
}
