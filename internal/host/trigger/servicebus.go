package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/host/wire"
)

const (
	busBatchSetting = "extensions.serviceBus.maxMessageBatchSize"
	// busBatchSize takes the place of the host's 1,000, all of which would be locked, and come again, together.
	busBatchSize = 100
	// longestBatchTimeout is the longest Timeout with which a batch ends inside Service Bus's default lock of a minute.
	longestBatchTimeout = time.Minute - dispatch.BatchPatience - 10*time.Second
	// sessionDeliveries lets a session wait for hours while the store is down. Its later messages would overtake a dead letter.
	sessionDeliveries = 2000
)

// ServiceBus delivers the messages of a queue, or of a topic's subscription. A
// message's identity is its MessageId, which a sender keeps when it sends again.
var ServiceBus = define("servicebus", Trigger{
	detail: sourcePath,
	check:  checkBatch(busBatchSetting, checkBusSource),
	Entity: func(f manifest.Function) string { entity, _ := split(f, "subscriptions"); return entity },
	Config: func(f manifest.Function) Config { return serviceBusInput(f, "", f.Source.Sessions, takesBusBatches(f)) },
	// While the store is down, a message uses up its deliveries at once, and is dead-lettered.
	Rescue:       func(f manifest.Function) Config { return serviceBusInput(f, "/$DeadLetterQueue", false, false) },
	Write:        writeServiceBus,
	HostDefaults: map[string]any{busBatchSetting: busBatchSize},
	Read:         readServiceBus,
	Retry:        always(Retry{Wait: serviceBusWait}),
	Stores:       true,
	Connects:     namespaceSettings,
	Namespaced:   true,
	Needs:        serviceBusNeeds,
})

// checkBusSource lets the name of a queue or a topic hold slashes, as one that is named after a .NET type does.
func checkBusSource(f manifest.Function, others []manifest.Function) error {
	const form = `a queue, such as "orders", or a topic's subscription, such as "orders/subscriptions/billing"`
	entity, subscription := split(f, "subscriptions")
	misplaced := matches(`(?i)//|/subscriptions(/|$)`, entity)
	if misplaced || !matches(`(?i)^[a-z0-9]([\w./-]{0,258}[a-z0-9])?$`, entity) || !matches(`(?i)^([a-z0-9]([\w.-]{0,48}[a-z0-9])?)?$`, subscription) {
		return fmt.Errorf("%q is not %s", f.Source.Path, form)
	}
	return checkSource(`[^/]$`, form, sourcePath)(f, others)
}

// serviceBusWait is zero for the ten deliveries that Service Bus makes by default. After those the
// rescue function gets the message, and it pauses after each failure.
func serviceBusWait(failures int) time.Duration {
	if failures <= 10 {
		return 0
	}
	return RescuePause
}

// takesBusBatches is false for a slow function, because the host renews the lock of one message but not those of a batch.
func takesBusBatches(f manifest.Function) bool {
	return f.BatchSize != 1 && f.TimeoutSeconds <= longestBatchTimeout.Seconds()
}

// serviceBusInput asks for bytes, because the host lets the fields of a text message overwrite its metadata.
func serviceBusInput(f manifest.Function, subqueue string, sessions, batches bool) Config {
	binding := members{"connection": f.Source.Connection, "dataType": "binary", "cardinality": cardinality(batches), "isSessionsEnabled": sessions, "autoCompleteMessages": true}
	entity, subscription := split(f, "subscriptions")
	if subscription == "" {
		binding["queueName"] = entity + subqueue
	} else {
		binding["topicName"] = entity
		binding["subscriptionName"] = subscription + subqueue
	}
	return input("serviceBusTrigger", MessageBinding, binding)
}

func writeServiceBus(f manifest.Function, messages ...Message) []byte {
	about := func(m Message) metadata {
		return metadata{
			"MessageId": wire.Quote(m.ID), "SequenceNumber": sequenceOf(m.ID), "Subject": wire.Quote(m.Subject), "EnqueuedTimeUtc": enqueuedAt(m.Time),
			"DeliveryCount": strconv.AppendInt(nil, int64(m.Deliveries), 10), "SessionId": wire.Quote(cmp.Or(m.Headers.Session, m.Headers.Key)),
			"CorrelationId": wire.Quote(m.Headers.CorrelationID), "ContentType": wire.Quote(m.Headers.ContentType),
			"ApplicationProperties": objectOf(m.Headers.Properties),
		}
	}
	return writeMessages(f, takesBusBatches(f), messages, about, wire.Metadata{})
}

func readServiceBus(f manifest.Function, request []byte) ([]Delivery, error) {
	rescued := wire.About(request, "sys", "MethodName") == f.Name+RescueSuffix
	return readMessages(request, func(in wire.Message) (Delivery, error) {
		m, err := busMessage(f, in)
		if err != nil {
			return Delivery{}, err
		}
		if rescued {
			return rescue(f, m)
		}
		return carry(f, m)
	})
}

func busMessage(f manifest.Function, in wire.Message) (Message, error) {
	m := Message{ID: in.About("MessageId"), Body: in.Body, Subject: in.About("Subject")}
	m.Headers = event.Headers{
		Session:       in.About("SessionId"),
		CorrelationID: in.About("CorrelationId"),
		ContentType:   in.About("ContentType"),
		Properties:    in.Properties("ApplicationProperties"),
	}
	if f.Source.Sessions { // Any other queue passes a session's id on, and keeps no order.
		m.Headers.Key = m.Headers.Session
	}
	m.Trace = traceIn(m.Headers.Properties)
	m.Time, _ = event.ParseTime(in.About("EnqueuedTimeUtc"))
	m.Deliveries, _ = strconv.Atoi(in.About("DeliveryCount"))
	if m.ID != "" {
		return m, nil
	}
	sequence := in.About("SequenceNumber")
	if sequence == "" {
		return m, errors.New("the message has no MessageId or SequenceNumber in Metadata")
	}
	m.ID = fmt.Sprintf("%s-%d", sequence, m.Time.Unix()) // A queue that is made again counts from 1 again.
	return m, nil
}

// rescue takes a message from the dead-letter queue. Only a recent one that ran out of deliveries
// is run. Any other has expired, was refused, or is too old for its receipts to be trusted.
func rescue(f manifest.Function, m Message) (Delivery, error) {
	var refusal error
	reason := m.Headers.Properties["DeadLetterReason"]
	if reason != "MaxDeliveryCountExceeded" || time.Since(m.Time) > 24*time.Hour {
		refusal = fmt.Errorf("it was sent on %s, and was in Service Bus's dead-letter queue for the reason %.200q", m.Time.Format(time.DateOnly), reason)
		m.Headers.Key = "" // Its session has gone on without it.
	}
	d, err := carry(f, m)
	d.Repeated = true
	d.Refusal = refusal
	return d, err
}

func serviceBusNeeds(f manifest.Function, have Existing) Needs {
	const (
		kind    = "Microsoft.ServiceBus/namespaces/"
		version = "@2021-11-01"
	)
	needs, space, own := namespace(f, have, "ServiceBus", "sbns")
	entity, subscription := split(f, "subscriptions")
	entity = strings.ToLower(entity)
	scope := symbol(space, entity)
	entity = strings.ReplaceAll(entity, "/", "~") // That is how Resource Manager spells a slash in a name.
	properties := "{ requiresSession: false }"
	if f.Source.Sessions {
		properties = fmt.Sprintf("{ requiresSession: true, maxDeliveryCount: %d }", sessionDeliveries)
	}
	if subscription == "" {
		needs.Resources = append(needs.Resources, childIf(own, scope, kind+"queues"+version, space, entity, properties))
	} else {
		topic := scope
		scope = symbol(topic, subscription)
		needs.Resources = append(needs.Resources,
			childIf(own, topic, kind+"topics"+version, space, entity, "{}"),
			child(scope, kind+"topics/subscriptions"+version, topic, subscription, properties))
	}
	needs.Resources = append(needs.Resources, deadLetterAlert(f, space))
	needs.Grants = []Grant{
		{scope, Role{"serviceBusDataReceiver", "4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0"}},
		// Scaling reads the counts of messages. Without this it only peeks, and sees no more than one.
		{space, Role{"reader", "acdd72a7-3385-48ef-bd42-f606fba81ae7"}},
	}
	return needs
}

// deadLetterAlert declares an alert on a dead-letter queue that the rescue function does not empty.
// Azure counts those of a topic's subscriptions together.
func deadLetterAlert(f manifest.Function, space string) string {
	entity, _ := split(f, "subscriptions")
	entity = strings.ToLower(entity)
	return fmt.Sprintf(`resource %s_deadLetters 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${appName}-dead-letters-stay-${uniqueString(%[2]s.id, '%[3]s')}'
  location: 'global'
  properties: {
    description: 'Messages have stayed in a dead-letter queue of %[3]s for 30 minutes, so the app cannot read or store them.'
    severity: 2
    enabled: true
    scopes: [%[2]s.id]
    evaluationFrequency: 'PT5M'
    windowSize: 'PT30M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          name: 'waiting'
          criterionType: 'StaticThresholdCriterion'
          metricNamespace: 'Microsoft.ServiceBus/namespaces'
          metricName: 'DeadletteredMessages'
          dimensions: [{ name: 'EntityName', operator: 'Include', values: ['%[3]s'] }]
          timeAggregation: 'Minimum'
          operator: 'GreaterThan'
          threshold: 0
        }
      ]
    }
    actions: [{ actionGroupId: onCall.id }]
  }
}`, symbol(space, entity), space, entity)
}
