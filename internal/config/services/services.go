// Package services turns an app's settings into the store, blob store, publishers
// and broadcaster that it runs on.
package services

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/store"
)

// The backbones that need no import.
const (
	EventGrid = "eventgrid"
	Native    = "native"
)

// Services is everything outside the process that an app talks to.
type Services struct {
	Store       store.Store
	Blobs       blobs.Store                // nil if none is configured
	Table       string                     // the framework's own table
	Publishers  map[string]event.Publisher // by backbone; EventGrid is absent if no topic is set
	Native      bool                       // the native backbone is chosen; the engine implements it
	Broadcaster event.Broadcaster          // nil if none is configured
	Build       string                     // names the deployment; if empty, the binary does
	TimeScale   float64                    // at least 1
	Development bool                       // the app runs under "onceward dev" or "func start"
	Hostless    bool                       // no Functions host calls the process; set by whoever starts it

	MayFreeze    bool // the plan may freeze or stop the process whenever it has no invocation open
	PlatformAuth bool // App Service authentication is on, so its headers can be trusted

	transport                  *http.Transport
	givenStore, givenBackbones bool
}

// Open builds the services that the settings name. It does no network or disk
// I/O. Its errors name the setting and the fix, and never hold a secret.
func Open(get settings.Lookup) (*Services, error) {
	return OpenWith(get, Services{})
}

// OpenWith is Open for a caller that has its own store, blob store, backbones or
// broadcaster. The settings for those are not read, and Close leaves them open.
func OpenWith(get settings.Lookup, given Services) (*Services, error) {
	return open(get, endpoint.NewTransport(), given)
}

// OpenStorage is Open without backbones or a broadcaster. It is for the CLI, which
// reads an app's settings but does not link the brokers that they may name.
func OpenStorage(get settings.Lookup) (*Services, error) {
	return Open(get.With(map[string]string{settings.Backbone: "", settings.TopicEndpoint: "", settings.WebPubSub: ""}))
}

// opener holds what the services share while they are built.
type opener struct {
	lookup     settings.Lookup
	http       *endpoint.Client
	credential func() (azcore.TokenCredential, error) // chooses once
}

func newOpener(get settings.Lookup, transport *http.Transport) *opener {
	o := &opener{lookup: get, http: endpoint.NewClient(transport)}
	o.credential = sync.OnceValues(o.chooseCredential)
	return o
}

func open(get settings.Lookup, transport *http.Transport, given Services) (*Services, error) {
	o := newOpener(get, transport)
	s := &given
	s.transport = transport
	s.Publishers = maps.Clone(s.Publishers)
	s.PlatformAuth = strings.EqualFold(o.get(settings.PlatformAuth), "true")
	s.MayFreeze = o.onConsumptionPlan()
	s.Development = o.get("AZURE_FUNCTIONS_ENVIRONMENT") == "Development"
	s.givenStore = s.Store != nil
	s.givenBackbones = s.Publishers != nil || s.Native
	if s.Publishers == nil {
		s.Publishers = map[string]event.Publisher{}
	}
	for _, step := range []struct {
		needed bool
		do     func(*Services) error
	}{
		{true, o.table}, {true, o.timeScale}, {!s.givenStore, o.store}, {s.Blobs == nil, o.blobs},
		{!s.givenBackbones, o.backbones}, {s.givenBackbones, checkBackbones}, {true, checkPlan}, {s.Broadcaster == nil, o.broadcaster},
	} {
		if !step.needed {
			continue
		}
		err := step.do(s)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// onConsumptionPlan reports whether the plan is Flex Consumption or the older Consumption.
// An instance that names no plan, but does name its pod, is taken for Flex Consumption.
func (o *opener) onConsumptionPlan() bool {
	plan := strings.ToLower(o.get("WEBSITE_SKU"))
	return plan == "flexconsumption" || plan == "dynamic" || plan == "" && o.get("WEBSITE_POD_NAME") != ""
}

func checkPlan(s *Services) error {
	if s.Native && s.MayFreeze {
		return fmt.Errorf("%s: native runs subscribers outside any invocation, where a consumption plan may freeze or stop them: use eventgrid, or a Premium or Dedicated plan", settings.Backbone)
	}
	return nil
}

func checkBackbones(s *Services) error {
	for name, publisher := range s.Publishers {
		switch {
		case name == "" || name == Native || publisher == nil:
			return fmt.Errorf("backbone %q: each needs a publisher, and a name other than %q", name, Native)
		case name == EventGrid && s.Native:
			return errors.New("with both eventgrid and native, every subscriber would run twice; keep one")
		}
	}
	return nil
}

// Close releases every connection that Open made.
func (s *Services) Close() error {
	var errs []error
	for _, p := range s.Publishers {
		c, ok := p.(io.Closer)
		if ok && !s.givenBackbones {
			errs = append(errs, c.Close())
		}
	}
	c, ok := s.Store.(io.Closer)
	if ok && !s.givenStore {
		errs = append(errs, c.Close())
	}
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return errors.Join(errs...)
}

// Embedded returns the settings that keep rows and blobs in dataDir.
func Embedded(dataDir string) map[string]string {
	abs, err := filepath.Abs(dataDir) // the app may run in another folder
	if err == nil {
		dataDir = abs
	}
	return map[string]string{
		settings.Store: "sqlite:" + filepath.Join(dataDir, "onceward.db"),
		settings.Blobs: "folder:" + filepath.Join(dataDir, "blobs"),
	}
}

// get returns a setting without the spaces that pasting leaves around it. The
// host ignores the case of its storage settings, so their usual spellings count too.
func (o *opener) get(name string) string {
	value := o.lookup(name)
	suffix, ok := strings.CutPrefix(name, settings.Storage+"__")
	if ok {
		value = cmp.Or(value,
			o.lookup(settings.Storage+"__"+strings.ToLower(suffix)),
			o.lookup(settings.Storage+"__"+strings.ToUpper(suffix[:1])+suffix[1:]))
	}
	return strings.TrimSpace(cmp.Or(value, o.lookup(strings.ToUpper(name))))
}

// onAzure reports whether a variable that only Azure's hosting plans set is present.
func (o *opener) onAzure() bool {
	return cmp.Or(o.get("WEBSITE_INSTANCE_ID"), o.get("WEBSITE_OWNER_NAME"), o.get("WEBSITE_POD_NAME"),
		o.get("LEGION_SERVICE_HOST"), o.get("CONTAINER_APP_REPLICA_NAME")) != ""
}

func (o *opener) table(s *Services) error {
	s.Table = cmp.Or(o.get(settings.Table), settings.DefaultTable)
	return about(settings.Table, store.Partition{Table: s.Table, Key: "any"}.Validate())
}

func (o *opener) timeScale(s *Services) (err error) {
	text := cmp.Or(o.get(settings.TimeScale), settings.DefaultTimeScale)
	s.TimeScale, err = strconv.ParseFloat(text, 64)
	inRange := s.TimeScale >= 1 && s.TimeScale <= 1e6
	if err != nil || !inRange {
		return fmt.Errorf("%s: %q must be a number from 1 to 1000000", settings.TimeScale, text)
	}
	return nil
}

// about puts a setting's name in front of its error, if there is one.
func about(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}
