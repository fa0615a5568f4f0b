package commit

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// This file has the commits that carry a signal for someone other than the handler that sent it.

// DeliverSignal puts a signal in the mailbox of its key, in a commit of its own. It refuses one that no workflow can take.
func DeliverSignal(ctx context.Context, signal layout.Signal) error {
	return commitIn(ctx, signal.Home(), "signal", func(tx *Tx) error { return tx.deliver(signal) })
}

// MoveSignal is DeliverSignal for a message from the mailbag that has the label, in a commit of that
// name. The sender can no longer be told of a refusal, so a signal that nothing takes is listed for a person.
func MoveSignal(ctx context.Context, name string, label layout.Label, m layout.Message) error {
	signal := layout.Signal{Recipient: label.Recipient, Message: m}
	return commitIn(ctx, signal.Home(), name, func(tx *Tx) error {
		if label.Untaken != "" {
			return tx.listSignal(signal, label.Untaken)
		}
		err := tx.deliver(signal)
		if errors.Is(err, errWorkflowEnded) || errors.Is(err, errNotAWorkflow) {
			return tx.listSignal(signal, err.Error())
		}
		return err
	})
}

func commitIn(ctx context.Context, p store.Partition, name string, stage func(*Tx) error) error {
	_, _, err := Commit(ctx, p, name, func(tx *Tx) ([]byte, error) { return nil, stage(tx) })
	return err
}
