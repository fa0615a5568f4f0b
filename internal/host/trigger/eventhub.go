package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/host/wire"
)

const (
	defaultGroup = "$Default"
	// deviceProperty is where an IoT Hub names the device that sent an event.
	deviceProperty = "iothub-connection-device-id"
)

// EventHub delivers a hub's events, those of a partition key in order. An event's identity is its place in the hub.
var EventHub = define("eventhub", Trigger{
	detail: sourcePath,
	check: checkBatch("extensions.eventHubs.maxEventBatchSize", checkSource(`(?i)^[a-z0-9]([\w.-]{0,254}[a-z0-9])?(/consumergroups/(\$Default|[a-z0-9]([\w.-]{0,48}[a-z0-9])?))?$`, `a hub, such as "readings", or a hub's consumer group, such as "readings/consumergroups/billing"`,
		func(f manifest.Function) string { hub, group := hubAndGroup(f); return hub + "/" + group })),
	Entity: func(f manifest.Function) string { hub, _ := hubAndGroup(f); return hub },
	Config: func(f manifest.Function) Config {
		hub, group := hubAndGroup(f)
		// Bytes, because the host lets the fields of a text message overwrite its metadata.
		return input("eventHubTrigger", MessageBinding, members{
			"connection": f.Source.Connection, "eventHubName": hub, "consumerGroup": group, "dataType": "binary", "cardinality": cardinality(f.BatchSize != 1),
		}).retried(untilTaken)
	},
	Write:      writeEventHub,
	Read:       readEventHub,
	Deliveries: deliveries,
	Retry:      always(untilTaken),
	Stores:     true,
	Connects:   namespaceSettings,
	Namespaced: true,
	Needs:      eventHubNeeds,
})

func hubAndGroup(f manifest.Function) (hub, group string) {
	hub, group = split(f, "consumergroups")
	return strings.ToLower(hub), cmp.Or(group, defaultGroup)
}

// InDefaultGroup reports whether the function reads an event hub in its default consumer group.
func InDefaultGroup(f manifest.Function) bool {
	_, group := hubAndGroup(f)
	return f.Trigger == EventHub && strings.EqualFold(group, defaultGroup)
}

func writeEventHub(f manifest.Function, messages ...Message) []byte {
	about := func(m Message) metadata {
		system := map[string]string{}
		if m.Headers.CorrelationID != "" {
			system["correlation-id"] = m.Headers.CorrelationID
		}
		if m.Headers.ContentType != "" {
			system["content-type"] = m.Headers.ContentType
		}
		sequence := sequenceOf(m.ID)
		if m.Sequence != 0 {
			sequence = strconv.AppendInt(nil, m.Sequence, 10)
		}
		return metadata{
			"SequenceNumber": sequence, "PartitionKey": wire.Quote(cmp.Or(m.Headers.Key, m.Subject)), "EnqueuedTimeUtc": enqueuedAt(m.Time),
			"Properties": objectOf(m.Headers.Properties), "SystemProperties": objectOf(system),
		}
	}
	whole := wire.Metadata{"PartitionContext": []byte(`{"PartitionId":"0"}`), "RetryContext": retryContext(messages[0])}
	return writeMessages(f, f.BatchSize != 1, messages, about, whole)
}

func readEventHub(f manifest.Function, request []byte) ([]Delivery, error) {
	partition := wire.About(request, "PartitionContext", "PartitionId")
	tries := deliveries(request)
	f.Source.Path, _ = hubAndGroup(f) // Another consumer group reads the same events.
	return readMessages(request, func(in wire.Message) (Delivery, error) {
		sequence := in.About("SequenceNumber")
		if partition == "" || sequence == "" {
			return Delivery{}, errors.New("the event has no PartitionContext.PartitionId or SequenceNumber in Metadata")
		}
		m := Message{Body: in.Body, Subject: in.About("PartitionKey"), Deliveries: tries, Headers: hubHeaders(in)}
		m.Trace = traceIn(m.Headers.Properties)
		m.Time, _ = event.ParseTime(in.About("EnqueuedTimeUtc"))
		m.ID = fmt.Sprintf("%s-%s-%d", partition, sequence, m.Time.Unix()) // A hub that is made again counts from 0 again.
		d, err := carry(f, m)
		number, notANumber := strconv.ParseInt(sequence, 10, 64)
		if notANumber == nil {
			d.Position = dispatch.Position{Partition: partition, Sequence: number}
		}
		return d, err
	})
}

// hubHeaders adds what an IoT Hub says of an event to the sender's own properties. A device cannot overwrite that.
func hubHeaders(in wire.Message) event.Headers {
	system := in.Properties("SystemProperties")
	h := event.Headers{
		Key:           cmp.Or(in.About("PartitionKey"), system[deviceProperty]),
		CorrelationID: system["correlation-id"],
		ContentType:   system["content-type"],
		Properties:    in.Properties("Properties"),
	}
	maps.DeleteFunc(system, func(name, _ string) bool { return !strings.HasPrefix(name, "iothub-") })
	if h.Properties == nil && len(system) > 0 {
		h.Properties = map[string]string{}
	}
	maps.Copy(h.Properties, system)
	return h
}

func eventHubNeeds(f manifest.Function, have Existing) Needs {
	const (
		kind    = "Microsoft.EventHub/namespaces/eventhubs"
		version = "@2021-11-01"
	)
	needs, space, own := namespace(f, have, "EventHub", "evhns")
	hub, group := hubAndGroup(f)
	scope := symbol(space, hub)
	needs.Resources = append(needs.Resources, childIf(own, scope, kind+version, space, hub, "{ partitionCount: 4, messageRetentionInDays: 7 }"))
	if !strings.EqualFold(group, defaultGroup) {
		needs.Resources = append(needs.Resources, child(symbol(scope, group), kind+"/consumergroups"+version, scope, group, "{}"))
	}
	needs.Grants = []Grant{{scope, Role{"eventHubsDataReceiver", "a638d3c7-ab3a-418d-83e6-5f17a39d4fde"}}}
	return needs
}
