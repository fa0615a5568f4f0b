// Package trigger holds all that is particular to each way of starting a function.
// A trigger is one value in one file. The runtime, the stand-in host, the test kit,
// the build and the Bicep read it, so a new one needs only that file, a function in
// package runtime that registers it, and that function's name in the linter's list.
package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/engine/dispatch"
)

// Trigger is one way of starting a function.
type Trigger struct {
	// declarations lists what the trigger's functions can promise. It is nil for all five.
	declarations []declaration.Kind
	// detail describes a function for a person.
	detail func(manifest.Function) string
	check  func(f manifest.Function, others []manifest.Function) error

	// Config returns the function's function.json. An HTTP function's depends on the others, so use Configs.
	Config func(manifest.Function) Config
	// Rescue, if set, returns that of a second function, which takes the messages that the
	// service has given up on. Its name ends in RescueSuffix, and the same handler serves it.
	Rescue func(manifest.Function) Config
	// Write returns the host's request for some messages: one, unless the function takes batches.
	Write func(manifest.Function, ...Message) []byte
	// Read returns the events in the host's request. An event's source and id are the
	// identity of its work. Read is nil if a request carries nothing that could be stored.
	Read func(f manifest.Function, request []byte) ([]Delivery, error)
	// Deliveries, if set, returns how often the host's request has been made, or zero if it does not say.
	Deliveries func(request []byte) int
	// Retry is what the host, or the service behind it, does when an invocation fails.
	Retry func(manifest.Function) Retry
	// Stores reports that nothing behind the host would replay a message that keeps
	// failing, so the app stores it at once, and fails an invocation only if it cannot.
	Stores bool
	// HostDefaults are the settings of host.json that it wants, unless the user has others.
	HostDefaults map[string]any

	// Ticks, if set, returns the times at which the host starts the function by itself.
	Ticks func(manifest.Function) (schedule.Schedule, error)
	// Polled reports that the host takes its messages from the storage queue that Entity names.
	Polled bool
	// Entity, if set, returns the name that senders know the function's source by.
	Entity func(manifest.Function) string
	// Admit, if set, refuses a body that the service itself would not hold.
	Admit func(body []byte) error
	// Connects returns the settings that a function with a Source needs: one of each list.
	Connects func(manifest.Function) [][]string

	// EventGrid reports that the function needs a subscription, with its filter.
	EventGrid bool
	// Namespaced reports that its connection is to a namespace, which may be one that exists.
	Namespaced bool
	// Needs, if set, returns what else the function needs of the app's Bicep.
	Needs func(manifest.Function, Existing) Needs
}

// RescueSuffix ends the name of a trigger's second function.
const RescueSuffix = "-OncewardRescue"

// RescuePause slows that function's failures, because a dead-letter queue delivers again at once and for ever.
const RescuePause = 10 * time.Second

// Config is a function.json.
type Config struct {
	Bindings []Binding `json:"bindings"`
	Retry    members   `json:"retry,omitempty"`
}

// Binding is one of a function's bindings. Settings are those of its type.
type Binding struct {
	Type      string  `json:"type"`
	Direction string  `json:"direction"`
	Name      string  `json:"name"`
	Settings  members `json:",embed"` //nolint:staticcheck // it knows only the tags of encoding/json
}

type members = map[string]any

func input(bindingType, name string, s members) Config {
	return Config{Bindings: []Binding{{bindingType, "in", name, s}}}
}

// retried has the host itself try a failed invocation again, at a fixed interval.
func (c Config) retried(r Retry) Config {
	if r.Attempts != 1 {
		interval := time.Time{}.Add(r.Wait(1)).Format(time.TimeOnly)
		c.Retry = members{"strategy": "fixedDelay", "delayInterval": interval, "maxRetryCount": max(r.Attempts-1, -1)}
	}
	return c
}

// Message is what a service holds for a function.
type Message struct {
	ID      string
	Subject string
	Trace   event.Trace
	// Headers are the message's headers. For a stand-in, Key is the session, the partition key or the item, whichever the service has.
	Headers event.Headers
	// Body is the message's body. For Event Grid, that is the whole event.
	Body []byte
	// Time is when the service accepted the message.
	Time time.Time
	// Sequence is the message's place in a hub, for a stand-in. If it is zero, one is made of the id.
	Sequence int64
	// Deliveries counts the deliveries so far, this one included.
	Deliveries int
	// AsQueued means that Body is a storage queue's text, which may be base64.
	AsQueued bool
}

// Delivery is a message as the engine takes it.
type Delivery = dispatch.Message

// Retry says how often something is tried in all, and how long to wait after each failure.
type Retry struct {
	// Attempts is zero if there is no limit.
	Attempts int
	Wait     func(failures int) time.Duration
}

// untilTaken is for a stream, in which the host would otherwise move past a failure.
var untilTaken = Retry{Wait: fixed(5 * time.Second)}

// Spent reports whether there is no further attempt after so many failures.
func (r Retry) Spent(failures int) bool { return r.Attempts > 0 && failures >= r.Attempts }

func always(r Retry) func(manifest.Function) Retry { return func(manifest.Function) Retry { return r } }

func fixed(wait time.Duration) func(int) time.Duration {
	return func(int) time.Duration { return wait }
}

// Needs is a function's share of main.bicep. What several functions need is written once.
type Needs struct {
	// Resources are declarations, in Bicep.
	Resources []string
	Grants    []Grant
	// Settings are the app's settings, whose values are expressions.
	Settings map[string]string

	// Exclusive are further declarations, of resources whose service takes one change at a time.
	Exclusive []string
	// Start, if set, names a parameter for the time at which the function was first written into the templates.
	Start string
}

// Existing names the resources that the app attaches to. The Bicep must not declare
// them again, because that would reset every property that it leaves out.
type Existing struct {
	Account string
	// Namespaces holds the namespaces, by connection.
	Namespaces map[string]string
}

// Grant gives the app's identity a role on the resource whose symbol is Scope.
type Grant struct {
	Scope string
	Role  Role
}

// Role is one of Azure's built-in roles.
type Role struct{ Name, ID string }

// On grants the role on a resource.
func (r Role) On(scope string) Grant { return Grant{scope, r} }

var all = map[manifest.Trigger]Trigger{}

func define(name manifest.Trigger, t Trigger) manifest.Trigger {
	all[name] = t
	return name
}

// Of returns a function's trigger, or the zero Trigger if a later version defined it.
func Of(f manifest.Function) Trigger { return all[f.Trigger] }

// Storable reports whether the function's work can be stored, to wait or to be replayed. A request or a tick cannot.
func Storable(f manifest.Function) bool { return Of(f).Read != nil }

// Pausable reports whether a person may make the function's work wait. A trigger
// that a later version defined gets the benefit of the doubt.
func Pausable(f manifest.Function) bool {
	_, known := all[f.Trigger]
	return !f.BuiltIn && (Storable(f) || !known)
}

// Readers returns the functions that get a body which is sent to a queue, a topic, a hub or a container.
func Readers(functions []manifest.Function, entity string, body []byte) (readers []manifest.Function, err error) {
	for _, f := range functions {
		t := Of(f)
		if t.Entity != nil && strings.EqualFold(t.Entity(f), entity) {
			readers = append(readers, f)
			if t.Admit != nil {
				err = cmp.Or(err, t.Admit(body))
			}
		}
	}
	if len(readers) == 0 {
		return nil, fmt.Errorf("the app has no function that reads a queue, topic, hub or container named %q", entity)
	}
	return readers, err
}

// Describe says what starts the function, for a person: "http POST /api/orders".
func Describe(f manifest.Function) string {
	t, known := all[f.Trigger]
	switch {
	case !known:
		return string(f.Trigger)
	case f.Workflow:
		return "workflow " + t.detail(f)
	}
	return string(f.Trigger) + " " + t.detail(f)
}

// Check returns the first thing that the host, a service or the engine would object
// to, were f added to the others.
func Check(f manifest.Function, others []manifest.Function) error {
	t, known := all[f.Trigger]
	switch {
	case !known:
		return fmt.Errorf("its trigger %q is unknown to this version of the CLI", f.Trigger)
	case !matches(`^[A-Za-z][\w-]{2,63}$`, f.Name) || strings.EqualFold(f.Name, "host"): // This is the rule for a subscription's name, which is stricter than the host's.
		return errors.New(`a name is 3 to 64 letters, digits, _ and -, starts with a letter, and is not "host"`)
	case strings.HasSuffix(strings.ToLower(f.Name), strings.ToLower(RescueSuffix)):
		return errors.New("names that end in " + RescueSuffix + " are Onceward's own")
	case t.declarations != nil && !slices.Contains(t.declarations, declaration.Kind(f.Declaration)):
		return fmt.Errorf("%s does not apply to %s functions: declare one of %v", f.Declaration, f.Trigger, t.declarations)
	}
	if f.Trigger == manifest.Timer || len(SettingsOf(f)) == 0 {
		return t.check(f, others)
	}
	err := t.check(Resolve(f, sampleName), ResolveAll(others, sampleName))
	if err != nil {
		return fmt.Errorf("with a sample value for each setting: %w", err)
	}
	return nil
}

// compiled holds each pattern, so that it costs a start once, not once a function.
var compiled sync.Map

func matches(pattern, text string) bool {
	re, ok := compiled.Load(pattern)
	if !ok {
		re, _ = compiled.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return re.(*regexp.Regexp).MatchString(text)
}
