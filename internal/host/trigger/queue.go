package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	queueAttempts  = 100
	queueURISuffix = "__queueServiceUri"
)

// Queue delivers a storage queue's messages. A message's identity is the id that the queue gave it.
var Queue = define(manifest.Queue, Trigger{
	detail:     func(f manifest.Function) string { return f.Queue },
	check:      checkQueue,
	Config:     func(f manifest.Function) Config { return queueInput(f, MessageBinding) },
	Write:      writeQueue,
	Entity:     func(f manifest.Function) string { return f.Queue },
	Polled:     true,
	Read:       readQueue,
	Deliveries: dequeueCount,
	// The host's own five tries, with no pause, would not outlast the shortest outage of the store.
	Retry:        always(Retry{queueAttempts, fixed(time.Minute)}),
	HostDefaults: map[string]any{"extensions.queues.maxDequeueCount": queueAttempts, "extensions.queues.visibilityTimeout": "00:01:00"},
	Stores:       true,
	Connects: func(f manifest.Function) [][]string {
		return [][]string{{f.Source.Connection, f.Source.Connection + "__accountName", f.Source.Connection + queueURISuffix}}
	},
	Needs: queueNeeds,
})

// QueueConnection returns the name of the setting that leads to a queue function's account.
func QueueConnection(f manifest.Function) string {
	return cmp.Or(f.Source.Connection, settings.Storage)
}

func checkQueue(f manifest.Function, _ []manifest.Function) error {
	if !matches(`^[a-z0-9]+(-[a-z0-9]+)*$`, f.Queue) || len(f.Queue) < 3 || len(f.Queue) > 63 {
		return fmt.Errorf("the queue name %q must be 3 to 63 lower-case letters, digits and single dashes", f.Queue)
	}
	return checkConnection(QueueConnection(f))
}

// queueInput asks for bytes, because the host lets the fields of a text message overwrite its metadata.
func queueInput(f manifest.Function, binding string) Config {
	return input("queueTrigger", binding, members{"queueName": f.Queue, "connection": QueueConnection(f), "dataType": "binary"})
}

func writeQueue(f manifest.Function, messages ...Message) []byte {
	m := messages[0]
	binding := MessageBinding
	if m.AsQueued {
		binding = QueuedBinding
	}
	return wire.Request(f.Name, binding, wire.Bytes(m.Body), wire.Metadata{
		"Id": wire.Text(m.ID), "InsertionTime": wire.Time(m.Time), "DequeueCount": wire.Number(m.Deliveries),
	})
}

func dequeueCount(request []byte) int { return numberIn(request, "DequeueCount") }

func readQueue(f manifest.Function, request []byte) ([]Delivery, error) {
	d := Delivery{Repeated: dequeueCount(request) > 1}
	body, err := wire.Body(request, QueuedBinding)
	if err == nil {
		body, d.Refusal = fromQueue(body, f.Takes)
	} else {
		body, err = wire.Body(request, MessageBinding)
	}
	if err != nil {
		return nil, err
	}
	id := wire.About(request, "Id")
	inserted := wire.About(request, "InsertionTime")
	if id == "" && inserted == "" {
		return nil, errors.New("the message has no Id in Metadata")
	}
	text, _ := codec.Text(wire.Quote(string(body))) // Broken Unicode is replaced.
	ev := event.Event{ID: layout.Hash(id, inserted, text), Source: "/queues/" + f.Queue, Type: MessageType(f.Trigger), Data: dataOf(body)}
	ev.Time, _ = event.ParseTime(inserted)
	ev.Headers.MessageID = id
	d.Event, err = ev.MarshalJSON()
	if err != nil {
		return nil, err
	}
	// Earlier versions took messages as text. The host then let a message's own Id and InsertionTime
	// fields overwrite the queue's, which gave the event another id. Its receipts may be under that one.
	former := layout.Hash(wire.Overwritten(id, "Id", body), wire.Overwritten(inserted, "InsertionTime", body), text)
	if former != ev.ID {
		ev.ID = former
		d.Former, err = ev.MarshalJSON()
	}
	return []Delivery{d}, err
}

// queueNeeds makes a queue in the app's own account, and attaches to any other account.
func queueNeeds(f manifest.Function, have Existing) Needs {
	const service = "Microsoft.Storage/storageAccounts/queueServices"
	// Reading is not enough, because the host makes the poison queue.
	contributor := Role{"storageQueueDataContributor", "974c5e8b-45b9-4653-ba55-5f855dd0fb88"}
	if strings.EqualFold(QueueConnection(f), settings.Storage) {
		return Needs{
			Resources: []string{
				childIf(have.Account == "", "queueService", service+"@2023-01-01", "storage", "default", "{}"),
				child(symbol("queue", f.Queue), service+"/queues@2023-01-01", "queueService", f.Queue, "{}"),
			},
			Grants: []Grant{contributor.On("storage")},
		}
	}
	account := symbol("queues", f.Source.Connection)
	return Needs{
		Resources: []string{
			fmt.Sprintf("@description('The storage account, in this resource group, of the connection %s.')\nparam %s_account string", f.Source.Connection, account),
			fmt.Sprintf("resource %s 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {\n  name: %[1]s_account\n}", account),
		},
		Grants:   []Grant{contributor.On(account)},
		Settings: signIn(f, queueURISuffix, account+".properties.primaryEndpoints.queue"),
	}
}
