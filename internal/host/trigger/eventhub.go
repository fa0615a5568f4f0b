package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/wire"
)

const defaultGroup = "$Default"

// EventHub delivers a hub's events, a partition's in order. An event's identity is its place in the hub.
var EventHub = define("eventhub", Trigger{
	detail: sourcePath,
	check: checkSource(`(?i)^[a-z0-9]([\w.-]{0,254}[a-z0-9])?(/consumergroups/(\$Default|[a-z0-9]([\w.-]{0,48}[a-z0-9])?))?$`, `a hub, such as "readings", or a hub's consumer group, such as "readings/consumergroups/billing"`,
		func(f manifest.Function) string { hub, group := hubAndGroup(f); return hub + "/" + group }),
	Entity: func(f manifest.Function) string { hub, _ := hubAndGroup(f); return hub },
	Config: func(f manifest.Function) Config {
		hub, group := hubAndGroup(f)
		// Bytes, because the host lets the fields of a text message overwrite its metadata.
		return input("eventHubTrigger", "message", members{
			"connection": f.Source.Connection, "eventHubName": hub, "consumerGroup": group, "dataType": "binary", "cardinality": "one",
		}).retried(untilTaken)
	},
	Write: func(f manifest.Function, messages ...Message) []byte {
		m, sequence := messages[0], fnv.New64a()
		sequence.Write([]byte(m.ID)) // A hub's events have no ids, so the id is turned into a sequence number.
		return wire.Request(f.Name, "message", wire.Bytes(m.Body), wire.Metadata{
			"PartitionContext": []byte(`{"PartitionId":"0"}`), "SequenceNumber": wire.Number(int(sequence.Sum64() >> 1)),
			"PartitionKey": wire.Text(m.Subject), "EnqueuedTimeUtc": wire.Time(m.Time), "RetryContext": retryContext(m),
		})
	},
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

func readEventHub(f manifest.Function, request []byte) ([]Delivery, error) {
	body, err := wire.Body(request, "message")
	partition, sequence := wire.About(request, "PartitionContext", "PartitionId"), wire.About(request, "SequenceNumber")
	if err != nil || partition == "" || sequence == "" {
		return nil, cmp.Or(err, errors.New("the event has no PartitionContext.PartitionId or SequenceNumber in Metadata"))
	}
	m := Message{Body: body, Subject: wire.About(request, "PartitionKey"), Deliveries: deliveries(request), Trace: traceIn(request, "Properties")}
	m.Time, _ = event.ParseTime(wire.About(request, "EnqueuedTimeUtc"))
	m.ID = fmt.Sprintf("%s-%s-%d", partition, sequence, m.Time.Unix()) // a hub that is made again counts from 0 again
	f.Source.Path, _ = hubAndGroup(f)                                  // another consumer group reads the same events
	d, err := carry(f, m)
	return []Delivery{d}, err
}

func eventHubNeeds(f manifest.Function, have Existing) Needs {
	const kind, version = "Microsoft.EventHub/namespaces/eventhubs", "@2021-11-01"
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
