package trigger

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/wire"
)

// ServiceBus delivers the messages of a queue, or of a topic's subscription. A
// message's identity is its MessageId, which a sender keeps when it sends again.
var ServiceBus = define("servicebus", Trigger{
	detail: sourcePath,
	check:  checkSource(`(?i)^[a-z0-9]([\w.-]{0,258}[a-z0-9])?(/subscriptions/[a-z0-9]([\w.-]{0,48}[a-z0-9])?)?$`, `a queue, such as "orders", or a topic's subscription, such as "orders/subscriptions/billing"`, sourcePath),
	Entity: func(f manifest.Function) string { entity, _ := split(f, "subscriptions"); return entity },
	Config: func(f manifest.Function) Config { return serviceBusInput(f, "", f.Source.Sessions) },
	// While the store is down, a message uses up its deliveries at once, and is dead-lettered.
	Rescue: func(f manifest.Function) Config { return serviceBusInput(f, "/$DeadLetterQueue", false) },
	Write: func(f manifest.Function, messages ...Message) []byte {
		m := messages[0]
		return wire.Request(f.Name, "message", wire.Bytes(m.Body), wire.Metadata{
			"MessageId": wire.Text(m.ID), "Subject": wire.Text(m.Subject), "EnqueuedTimeUtc": wire.Time(m.Time), "DeliveryCount": wire.Number(m.Deliveries),
		})
	},
	Read:       readServiceBus,
	Deliveries: deliveryCount,
	Retry:      always(Retry{Wait: serviceBusWait}),
	Stores:     true,
	Connects:   namespaceSettings,
	Namespaced: true,
	Needs:      serviceBusNeeds,
})

// serviceBusWait is zero for the ten deliveries that Service Bus makes by default. After those the
// rescue function gets the message, and it pauses after each failure.
func serviceBusWait(failures int) time.Duration {
	if failures <= 10 {
		return 0
	}
	return RescuePause
}

// serviceBusInput asks for bytes, because the host lets the fields of a text message overwrite its metadata.
func serviceBusInput(f manifest.Function, subqueue string, sessions bool) Config {
	binding := members{"connection": f.Source.Connection, "dataType": "binary", "cardinality": "one", "isSessionsEnabled": sessions, "autoCompleteMessages": true}
	if entity, subscription := split(f, "subscriptions"); subscription == "" {
		binding["queueName"] = entity + subqueue
	} else {
		binding["topicName"], binding["subscriptionName"] = entity, subscription+subqueue
	}
	return input("serviceBusTrigger", "message", binding)
}

func deliveryCount(request []byte) int { return numberIn(request, "DeliveryCount") }

func readServiceBus(f manifest.Function, request []byte) ([]Delivery, error) {
	body, err := wire.Body(request, "message")
	if err != nil {
		return nil, err
	}
	m := Message{ID: wire.About(request, "MessageId"), Body: body, Subject: wire.About(request, "Subject"), Trace: traceIn(request, "ApplicationProperties")}
	m.Time, _ = event.ParseTime(wire.About(request, "EnqueuedTimeUtc"))
	m.Deliveries = deliveryCount(request)
	if sequence := wire.About(request, "SequenceNumber"); m.ID == "" && sequence == "" {
		return nil, errors.New("the message has no MessageId or SequenceNumber in Metadata")
	} else if m.ID == "" {
		m.ID = fmt.Sprintf("%s-%d", sequence, m.Time.Unix()) // a queue that is made again counts from 1 again
	}
	d, err := carry(f, m)
	if wire.About(request, "sys", "MethodName") == f.Name+RescueSuffix {
		// Only a recent message that ran out of deliveries is run. Any other has expired, was refused, or is
		// too old for its receipts to be trusted.
		reason := wire.About(request, "ApplicationProperties", "DeadLetterReason")
		if d.Repeated = true; reason != "MaxDeliveryCountExceeded" || time.Since(m.Time) > 24*time.Hour {
			d.Refusal = fmt.Errorf("it was sent on %s, and was in Service Bus's dead-letter queue for the reason %.200q", m.Time.Format(time.DateOnly), reason)
		}
	}
	return []Delivery{d}, err
}

func serviceBusNeeds(f manifest.Function, have Existing) Needs {
	const kind, version = "Microsoft.ServiceBus/namespaces/", "@2021-11-01"
	needs, space, own := namespace(f, have, "ServiceBus", "sbns")
	entity, subscription := split(f, "subscriptions")
	entity = strings.ToLower(entity)
	scope, properties := symbol(space, entity), fmt.Sprintf("{ requiresSession: %t }", f.Source.Sessions)
	if subscription == "" {
		needs.Resources = append(needs.Resources, childIf(own, scope, kind+"queues"+version, space, entity, properties))
	} else {
		topic := scope
		scope = symbol(topic, subscription)
		needs.Resources = append(needs.Resources,
			childIf(own, topic, kind+"topics"+version, space, entity, "{}"),
			child(scope, kind+"topics/subscriptions"+version, topic, subscription, properties))
	}
	needs.Grants = []Grant{{scope, Role{"serviceBusDataReceiver", "4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0"}}}
	return needs
}
