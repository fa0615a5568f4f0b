package devhost

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/queueerror"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// The host's defaults.
const (
	queueBatch        = 16
	visibilitySeconds = 600
)

const queuePoll = 200 * time.Millisecond

// queueTrigger feeds one function from its storage queue.
type queueTrigger struct {
	*worker
	function      manifest.Function
	queue, poison *azqueue.QueueClient
}

func (w *worker) queue(f manifest.Function) (func(context.Context), error) {
	// A queue in another account is a local one too, unless the app has a connection string for it.
	connection := cmp.Or(w.app.setting(f.Source.Connection), w.host.opts.Queues)
	service, err := azqueue.NewServiceClientFromConnectionString(connection, nil)
	if err != nil {
		return nil, errors.New("the storage connection string has no usable queue endpoint")
	}
	name := trigger.Of(f).Entity(f)
	return (&queueTrigger{w, f, service.NewQueueClient(name), service.NewQueueClient(name + "-poison")}).run, nil
}

func (q *queueTrigger) run(ctx context.Context) {
	for wait := time.Duration(0); harness.Sleep(ctx, wait) == nil; {
		resp, err := q.queue.DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{
			NumberOfMessages: new(int32(queueBatch)), VisibilityTimeout: new(int32(visibilitySeconds)),
		})
		if queueerror.HasCode(err, queueerror.QueueNotFound) {
			_, err = q.queue.Create(ctx, nil)
		}
		var parallel sync.WaitGroup
		for _, m := range resp.Messages {
			parallel.Go(func() { q.report(q.handle(ctx, m)) })
		}
		parallel.Wait()
		wait = 0
		switch {
		case err != nil && ctx.Err() == nil:
			q.report(err)
			wait = 10 * queuePoll
		case len(resp.Messages) == 0:
			wait = queuePoll
		}
	}
}

func (q *queueTrigger) report(err error) {
	if err != nil {
		q.host.opts.Logf("queue %s: %v", q.function.Queue, err)
	}
}

func (q *queueTrigger) handle(ctx context.Context, m *azqueue.DequeuedMessage) error {
	text := []byte(*m.MessageText)
	err := error(nil)
	if !q.app.Queues.PlainText && !q.app.Queues.AsQueued {
		text, err = base64.StdEncoding.DecodeString(*m.MessageText)
	}
	hopeless := err != nil || int(*m.DequeueCount) >= q.app.Queues.MaxDequeueCount
	if err != nil {
		q.report(errors.New("message " + *m.MessageID + ` is not base64, which extensions.queues.messageEncoding in host.json says that it must be`))
	} else {
		err = q.invoke(ctx, q.function, trigger.Message{ID: *m.MessageID, Body: text, AsQueued: q.app.Queues.AsQueued, Time: *m.InsertionTime, Deliveries: int(*m.DequeueCount)})
	}
	// Even while stopping, settle the message, or it stays hidden for minutes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err != nil && !hopeless {
		_, err = q.queue.UpdateMessage(ctx, *m.MessageID, *m.PopReceipt, *m.MessageText,
			&azqueue.UpdateMessageOptions{VisibilityTimeout: new(int32(q.host.scaled(q.app.Queues.VisibilityTimeout).Seconds()))})
		return err
	}
	if err != nil {
		_, err := q.poison.Create(ctx, nil)
		if err != nil && !queueerror.HasCode(err, queueerror.QueueAlreadyExists) {
			return err
		}
		_, err = q.poison.EnqueueMessage(ctx, *m.MessageText, nil)
		if err != nil {
			return err
		}
		q.report(errors.New("moved message " + *m.MessageID + " to the poison queue"))
	}
	_, err = q.queue.DeleteMessage(ctx, *m.MessageID, *m.PopReceipt, nil)
	return err
}
