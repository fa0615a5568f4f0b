package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

const queueAttempts = 100

// Queue delivers a storage queue's messages. A message's identity is the id that the queue gave it.
var Queue = define(manifest.Queue, Trigger{
	detail: func(f manifest.Function) string { return f.Queue },
	check: func(f manifest.Function, _ []manifest.Function) error {
		if !matches(`^[a-z0-9]+(-[a-z0-9]+)*$`, f.Queue) || len(f.Queue) < 3 || len(f.Queue) > 63 {
			return fmt.Errorf("the queue name %q must be 3 to 63 lower-case letters, digits and single dashes", f.Queue)
		}
		return nil
	},
	Config: func(f manifest.Function) Config {
		// Bytes, because the host lets the fields of a text message overwrite its metadata.
		return input("queueTrigger", "message", members{"queueName": f.Queue, "connection": settings.Storage, "dataType": "binary"})
	},
	Write: func(f manifest.Function, messages ...Message) []byte {
		m := messages[0]
		return wire.Request(f.Name, "message", wire.Bytes(m.Body), wire.Metadata{
			"Id": wire.Text(m.ID), "InsertionTime": wire.Time(m.Time), "DequeueCount": wire.Number(m.Deliveries),
		})
	},
	Entity:     func(f manifest.Function) string { return f.Queue },
	Polled:     true,
	Read:       readQueue,
	Deliveries: dequeueCount,
	// The host's own five tries, with no pause, would not outlast the shortest outage of the store.
	Retry:        always(Retry{queueAttempts, fixed(time.Minute)}),
	HostDefaults: map[string]any{"extensions.queues.maxDequeueCount": queueAttempts, "extensions.queues.visibilityTimeout": "00:01:00"},
	Stores:       true,
	Needs: func(f manifest.Function, have Existing) Needs {
		const service = "Microsoft.Storage/storageAccounts/queueServices"
		return Needs{
			Resources: []string{
				childIf(have.Account == "", "queueService", service+"@2023-01-01", "storage", "default", "{}"),
				child(symbol("queue", f.Queue), service+"/queues@2023-01-01", "queueService", f.Queue, "{}"),
			},
			// Reading is not enough, because the host makes the poison queue.
			Grants: []Grant{{"storage", Role{"storageQueueDataContributor", "974c5e8b-45b9-4653-ba55-5f855dd0fb88"}}},
		}
	},
})

func dequeueCount(request []byte) int { return numberIn(request, "DequeueCount") }

func readQueue(f manifest.Function, request []byte) ([]Delivery, error) {
	body, err := wire.Body(request, "message")
	id, inserted := wire.About(request, "Id"), wire.About(request, "InsertionTime")
	if err != nil || id == "" && inserted == "" {
		return nil, cmp.Or(err, errors.New("the message has no Id in Metadata"))
	}
	data := wire.Quote(string(body))
	text, _ := codec.Text(data) // with broken Unicode replaced
	ev := event.Event{ID: layout.Hash(id, inserted, text), Source: "/queues/" + f.Queue, Type: MessageType(f.Trigger), Data: data}
	ev.Time, _ = event.ParseTime(inserted)
	ev.Headers.MessageID = id
	d := Delivery{Repeated: dequeueCount(request) > 1}
	if d.Event, err = ev.MarshalJSON(); err != nil {
		return nil, err
	}
	// Earlier versions took messages as text. The host then let a message's own Id and InsertionTime
	// fields overwrite the queue's, which gave the event another id. Its receipts may be under that one.
	if former := layout.Hash(wire.Overwritten(id, "Id", body), wire.Overwritten(inserted, "InsertionTime", body), text); former != ev.ID {
		ev.ID = former
		d.Former, err = ev.MarshalJSON()
	}
	return []Delivery{d}, err
}
