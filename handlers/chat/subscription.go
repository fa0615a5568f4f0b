package chat

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/internal/webpush"
)

// MaxSessions is how many push subscriptions a user keeps. A further one replaces the oldest.
const MaxSessions = 32

const sessionPrefix = "push:"

// Session is the push subscription of one of a user's browsers.
type Session struct {
	ID string `json:"id"`
	webpush.Subscription
	SubscribedAt time.Time `json:"subscribedAt"`
	TookEndpoint bool      `json:"tookEndpoint"` // it passed [TakeEndpoint]
}

// Key is the session's key as an item of [onceward.Each].
func (s Session) Key() string { return s.ID }

// Subscribe stages a session's subscription in a commit on the user's partition.
// Call it once [TakeEndpoint] has been committed.
func Subscribe(tx *onceward.Tx, sessionID string, sub webpush.Subscription) error {
	var row Session
	sessions, err := collect(tx.Scan(onceward.Range{Prefix: sessionPrefix}, &row), &row)
	if err != nil {
		return err
	}
	slices.SortFunc(sessions, func(a, b Session) int { return b.SubscribedAt.Compare(a.SubscribedAt) })
	kept := 1
	for _, s := range sessions {
		switch {
		case s.ID == sessionID:
		case s.Endpoint == sub.Endpoint, kept == MaxSessions: // a browser that signed in again would get each push twice
			Unsubscribe(tx, s.ID)
		default:
			kept++
		}
	}
	tx.Put(sessionPrefix+sessionID, Session{ID: sessionID, Subscription: sub, SubscribedAt: time.Now(), TookEndpoint: true})
	return nil
}

// Unsubscribe stages the removal of a session's subscription.
func Unsubscribe(tx *onceward.Tx, sessionID string) { tx.Delete(sessionPrefix + sessionID) }

// Sessions returns a user's subscriptions, without any browser on which another user has since signed in.
func Sessions(ctx context.Context, userID string) (held []Session, _ error) {
	var row Session
	sessions, err := collect(Users.Partition(userID).Scan(ctx, onceward.Range{Prefix: sessionPrefix}, &row), &row)
	if err != nil {
		return nil, err
	}
	holds := func(ctx context.Context, s Session) (bool, error) { return holdsEndpoint(ctx, userID, s) }
	for i, o := range onceward.EachResult(ctx, sessions, Session.Key, holds) {
		if o.Err != nil {
			return nil, o.Err
		}
		if o.Result {
			held = append(held, sessions[i])
		}
	}
	return held, nil
}

// DropSessions removes subscriptions that their push service no longer knows,
// except any that has been renewed since it was read.
func DropSessions(ctx context.Context, userID string, dead []Session) error {
	if len(dead) == 0 {
		return nil
	}
	_, err := onceward.Commit(ctx, Users.Partition(userID), "drop sessions", func(tx *onceward.Tx) error {
		for _, s := range dead {
			var current Session
			err := optional(tx.Get(sessionPrefix+s.ID, &current))
			if err != nil {
				return err
			}
			if current.Subscription == s.Subscription {
				Unsubscribe(tx, s.ID)
			}
		}
		return nil
	})
	return err
}
