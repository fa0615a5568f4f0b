package infra

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
)

// The two topics, as the templates call them.
const (
	customTopic  = "topic"
	storageTopic = "storageTopic"
)

// maxRulePrefixes is how many prefixes one lifecycle rule may have.
const maxRulePrefixes = 10

// plan is what the templates read.
type plan struct {
	Options

	Subscriptions []subscription
	Resources     []string          // that the triggers need
	Settings      map[string]string // likewise
	Names         []string          // the settings that functions take their names from
	Starts        map[string]string // the default times of parameters
	Roles         []trigger.Role
	Assignments   []assignment

	EventFunctions []string // those that Event Grid triggers

	StatusLine, TailFailedLine, TooLargeText string
	Attempts, Minutes                        int

	exclusive []string // the symbols of the resources that are made one after another, in order
}

// assignment gives a role to the identity of the resource named Holder, or else to each operator.
type assignment struct {
	Holder string
	trigger.Grant
}

var (
	blobOwner = trigger.Role{Name: "storageBlobDataOwner", ID: "b7e6dc6d-f1e8-4753-8033-0f276bb0955b"} // the least that the Functions host accepts
	blobs     = trigger.Role{Name: "storageBlobDataContributor", ID: "ba92f5b4-2d11-453d-a403-e96b0029c9fe"}
	tables    = trigger.Role{Name: "storageTableDataContributor", ID: "0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3"}
	sender    = trigger.Role{Name: "eventGridDataSender", ID: "d5a91429-5739-47e2-a06b-3470a27159e7"}
	metrics   = trigger.Role{Name: "monitoringMetricsPublisher", ID: "3913510d-42f4-4e42-8a64-420c390055eb"}
)

// subscription delivers one topic's events to one function.
type subscription struct {
	manifest.Function // with only that topic's types in its filter

	Topic            string
	SubscriptionName string   // on Azure
	Except           []string // the subject prefixes that it leaves out
}

func newPlan(m manifest.Manifest, o Options) plan {
	p := plan{
		Options: o, Settings: map[string]string{}, Starts: map[string]string{},
		TooLargeText: wire.TooLargeText, StatusLine: work.LogStatus, TailFailedLine: work.LogTailFailed,
		Attempts: manifest.MaxDeliveryAttempts, Minutes: int(manifest.EventTimeToLive.Minutes()),
	}
	p.assign("identity", blobOwner.On("storage"), tables.On("storage"), sender.On(customTopic), metrics.On("insights"))
	p.assign(customTopic, blobs.On("storage"))
	p.assign(storageTopic, blobs.On("storage"))
	p.assign("", tables.On("storage"), blobs.On("storage"), sender.On(customTopic))
	for _, f := range m.Functions {
		on := trigger.Of(f)
		p.addNames(f)
		if on.Needs != nil {
			p.add(on.Needs(f, o.Existing))
		}
		if !on.EventGrid {
			continue
		}
		p.EventFunctions = append(p.EventFunctions, f.Name)
		for _, topic := range []string{customTopic, storageTopic} {
			s := subscription{Function: f, Topic: topic, SubscriptionName: o.Guest.Subscription(f.Name)}
			s.Filter.Types = slices.DeleteFunc(slices.Clone(f.Filter.Types), func(t string) bool { return topicOf(t) != topic })
			s.Filter, s.Except = o.Guest.Filter(s.Function)
			if len(s.Filter.Types) > 0 {
				p.Subscriptions = append(p.Subscriptions, s)
			}
		}
	}
	return p
}

func (p *plan) assign(holder string, grants ...trigger.Grant) {
	for _, g := range grants {
		p.Assignments = union(p.Assignments, assignment{holder, g})
		p.Roles = union(p.Roles, g.Role)
	}
}

// Symbol is its name in the template.
func (a assignment) Symbol() string {
	return cmp.Or(a.Holder, "operators") + "_" + a.Scope + "_" + a.Role.Name
}

func union[T comparable](have []T, more ...T) []T {
	return append(have, slices.DeleteFunc(more, func(v T) bool { return slices.Contains(have, v) })...)
}

func topicOf(eventType string) string {
	if manifest.FromStorage(eventType) {
		return storageTopic
	}
	return customTopic
}

// Notes says what the templates cannot do for the app.
func Notes(m manifest.Manifest, o Options) (notes []string) {
	if o.Account != "" {
		notes = append(notes, fmt.Sprintf("an account has one lifecycle policy, so these templates leave that of %s alone, and nothing expires the files in %s", o.Account, o.Guest.Archive()))
	}
	for _, f := range m.Functions {
		if o.Account != "" && f.Queue != "" {
			notes = append(notes, fmt.Sprintf("%s reads the queue %s, and would get only some of its messages if another app on %s read it too", f.Name, f.Queue, o.Account))
		}
		for _, t := range f.Filter.Types {
			if topicOf(t) == customTopic && strings.HasPrefix(strings.ToLower(t), "microsoft.") {
				notes = append(notes, fmt.Sprintf("%s takes %s, which comes from a resource that these templates do not make: subscribe it to that resource's topic yourself", f.Name, t))
			}
		}
	}
	return notes
}

// ArchiveFolders returns the folders that a dead letter's path can start with, in groups
// that fit a lifecycle rule. They must be listed because the files that were set aside
// have to stay, and a rule cannot exclude a folder.
func (p plan) ArchiveFolders() [][]string {
	folders := []string{"${topicName}", "${storageTopicName}", "${storageName}"}
	for _, s := range p.Subscriptions {
		folders = append(folders, strings.ToUpper(s.SubscriptionName))
	}
	return slices.Collect(slices.Chunk(slices.Compact(folders), maxRulePrefixes))
}

// Watched returns the subscriptions of a topic whose losses the app is alerted to. On a topic
// of its own that is all of them, those of removed functions included.
func (p plan) Watched(topic string) (names []string) {
	if topic == customTopic && p.Topic == "" || topic == storageTopic && p.Account == "" {
		return []string{"*"}
	}
	for _, s := range p.Subscriptions {
		if s.Topic == topic {
			names = append(names, s.SubscriptionName)
			for _, former := range s.Formerly {
				names = append(names, p.Guest.Subscription(former))
			}
		}
	}
	return names
}

// Symbol is its name in the template.
func (s subscription) Symbol() string { return s.Topic + "_" + strings.ReplaceAll(s.Name, "-", "_") }

// ReadsDeadLetters reports whether it is the dead-letter trigger.
func (s subscription) ReadsDeadLetters() bool { return s.Name == manifest.DeadLettersFunction }
