package main

import (
	"context"
	"errors"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// Money leaves one wallet, and is a job's payload until it has reached the other or come back.
const (
	Wallets          onceward.Table               = "wallets"
	TransferOrdered  onceward.EventType[Transfer] = "transfer.ordered"
	TransferDeclined onceward.EventType[Transfer] = "transfer.declined"
	Deliver          onceward.JobType[Transfer]   = "transfer.deliver"
)

// Wallet is a wallet's row "balance".
type Wallet struct {
	Cents int  `json:"cents"`
	Open  bool `json:"open"`
}

// Transfer moves money between two wallets.
type Transfer struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Cents int    `json:"cents"`
}

// Validate keeps a transfer from taking money out of the wallet that it names as its target.
func (t Transfer) Validate() error {
	if t.From == "" || t.To == "" || t.Cents <= 0 {
		return errors.New("a transfer needs two wallets and an amount above zero")
	}
	return nil
}

func registerTransfer(app *runtime.App) {
	runtime.OnEvent(app, "Debit", TransferOrdered, idempotency.Receipt("one commit"), debit)
	runtime.OnJob(app, "Deliver", Deliver, idempotency.Receipt("each commit has a receipt"), deliver)
}

func debit(ctx context.Context, e onceward.Event[Transfer]) error {
	_, err := onceward.Commit(ctx, Wallets.Partition(e.Data.From), "debit", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "balance", func(from *Wallet) error {
			if from.Cents < e.Data.Cents {
				TransferDeclined.Publish(tx, e.Data)
				return nil
			}
			from.Cents -= e.Data.Cents
			Deliver.Start(tx, onceward.StableID(ctx, "transfer"), e.Data)
			return nil
		})
	})
	return err
}

var errClosed = errors.New("the wallet is not open")

func deliver(ctx context.Context, job onceward.Job[Transfer]) error {
	_, err := onceward.Commit(ctx, Wallets.Partition(job.Data.To), "credit", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "balance", func(to *Wallet) error {
			if !to.Open {
				return errClosed
			}
			to.Cents += job.Data.Cents
			return nil
		})
	})
	if !errors.Is(err, errClosed) {
		return err
	}
	_, err = onceward.Commit(ctx, job.Partition, "refund", func(tx *onceward.Tx) error {
		TransferDeclined.Publish(tx, job.Data)
		return onceward.Update(tx, "balance", func(from *Wallet) error {
			from.Cents += job.Data.Cents
			return nil
		})
	})
	return err
}
