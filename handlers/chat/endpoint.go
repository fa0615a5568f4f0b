package chat

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/internal/webpush"
)

const holderKey = "holder"

// holderRow names the one user whose notifications go to a push endpoint.
type holderRow struct {
	UserID string    `json:"userId"`
	Keys   string    `json:"keys"` // a digest
	Since  time.Time `json:"since"`
}

func newHolder(userID string, sub webpush.Subscription, since time.Time) holderRow {
	return holderRow{UserID: userID, Keys: digest(sub.Keys.Canonical()), Since: since}
}

// EndpointPartition holds the row that says whose a subscription's endpoint is.
func EndpointPartition(sub webpush.Subscription) onceward.Partition {
	return endpoints.Partition(digest(sub.CanonicalEndpoint()))
}

// TakeEndpoint makes an endpoint the user's, in a commit on its [EndpointPartition].
//
// It passes from one user to another only with the same keys. Those are the browser's
// secret, so they show that the new user has signed in on that very browser.
func TakeEndpoint(tx *onceward.Tx, userID string, sub webpush.Subscription) error {
	taker := newHolder(userID, sub, time.Now())
	return onceward.Update(tx, holderKey, func(holder *holderRow) error {
		if holder.UserID != "" && holder.UserID != userID && holder.Keys != taker.Keys {
			return &Refusal{Code: EndpointTaken, Detail: "the endpoint belongs to another user's browser"}
		}
		*holder = taker
		return nil
	})
}

// holdsEndpoint reports whether a session's endpoint is still its user's.
func holdsEndpoint(ctx context.Context, userID string, s Session) (bool, error) {
	var holder holderRow
	partition := EndpointPartition(s.Subscription)
	err := optional(partition.Get(ctx, holderKey, &holder))
	if err != nil {
		return false, err
	}
	if holder.UserID == userID || s.TookEndpoint {
		return holder.UserID == userID, nil
	}
	held, _, err := onceward.CommitResult(ctx, partition, "settle endpoint", func(tx *onceward.Tx) (bool, error) {
		return settleEndpoint(tx, newHolder(userID, s.Subscription, s.SubscribedAt))
	})
	return held, err
}

// settleEndpoint applies the rule of [TakeEndpoint] to a session that was stored without it. If two
// subscribers have the same keys, the later one holds the endpoint. Otherwise the earlier one does.
func settleEndpoint(tx *onceward.Tx, session holderRow) (held bool, _ error) {
	var holder holderRow
	err := optional(tx.Get(holderKey, &holder))
	if err != nil {
		return false, err
	}
	sameKeys := holder.Keys == session.Keys
	later := session.Since.After(holder.Since)
	if holder.UserID == "" || sameKeys == later {
		holder = session
		tx.Put(holderKey, holder)
	}
	return holder.UserID == session.UserID, nil
}
