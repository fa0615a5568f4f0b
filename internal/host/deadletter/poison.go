package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/queueerror"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/host/trigger"
)

const (
	poisonEvery = 10 * time.Minute
	// poisonPage is the most that a queue gives at once.
	poisonPage = 32
)

var errPoisoned = errors.New("the host moved it to the poison queue, because it was not in the host's messageEncoding or its deliveries ran out; " +
	"that gave it a new identity, so check that its effects are missing before you replay it")

// Poison quarantines what the host has moved to the app's poison queues, where it
// would expire after a week. A trigger could not do this, because the host hands
// over no message that it cannot decode.
type Poison struct {
	// Accounts holds the queue accounts, by connection. One that the settings lack is nil.
	Accounts map[string]*azqueue.ServiceClient

	mu      sync.Mutex
	emptied time.Time
}

func (in *Inbox) collectPoison(ctx context.Context) error {
	p := &in.Poison
	if len(p.Accounts) == 0 {
		return nil
	}
	locked := p.mu.TryLock()
	if !locked {
		return nil // Another sweep of this process is emptying the queues.
	}
	defer p.mu.Unlock()
	if time.Since(p.emptied) < in.Engine.Clock.Scaled(poisonEvery) {
		return nil
	}
	var errs []error
	more := false
	for _, fn := range in.App.Functions {
		name := fn.Queue + "-poison"
		account := p.Accounts[trigger.QueueConnection(fn)]
		readsIt := func(f manifest.Function) bool {
			return f.Queue == name && trigger.QueueConnection(f) == trigger.QueueConnection(fn)
		}
		if fn.Queue == "" || account == nil || len(trigger.SettingsOf(fn)) > 0 || slices.ContainsFunc(in.App.Functions, readsIt) {
			continue
		}
		taken, err := in.takePoison(ctx, fn, account.NewQueueClient(name))
		more = more || taken == poisonPage
		if err != nil && !queueerror.HasCode(err, queueerror.QueueNotFound) {
			errs = append(errs, fmt.Errorf("read the queue %s: %w", name, err))
		}
	}
	if !more { // Otherwise the next sweep goes on.
		p.emptied = time.Now()
	}
	return errors.Join(errs...)
}

// takePoison deletes each message only once it is stored.
func (in *Inbox) takePoison(ctx context.Context, fn manifest.Function, queue *azqueue.QueueClient) (taken int, err error) {
	page, err := queue.DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{NumberOfMessages: new(int32(poisonPage))})
	if err != nil {
		return 0, err
	}
	plain := holdsPlainText(fn.Name)
	var moves errgroup.Group
	for _, m := range page.Messages {
		moves.Go(func() error {
			on := trigger.Of(fn)
			read, err := on.Read(fn, on.Write(fn, trigger.Message{ID: *m.MessageID, Body: []byte(*m.MessageText), AsQueued: !plain, Time: *m.InsertionTime}))
			if err == nil {
				err = in.Engine.Tasks.Quarantine(ctx, invocation.CallOf(ctx), fn.Name, read[0].Event, errPoisoned)
			}
			if err == nil {
				_, err = queue.DeleteMessage(ctx, *m.MessageID, *m.PopReceipt, nil)
			}
			return err
		})
	}
	return len(page.Messages), moves.Wait()
}
