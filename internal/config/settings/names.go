// Package settings names an app's settings and knows how they are spelled.
// Its sub-package file reads them from local.settings.json.
package settings

import (
	"cmp"
	"os"
	"strings"
)

// The settings that Onceward reads.
const (
	Port          = "FUNCTIONS_CUSTOMHANDLER_PORT" // where the app listens, on 127.0.0.1
	Storage       = "AzureWebJobsStorage"          // a connection string, or the prefix of the identity forms
	Store         = "ONCEWARD_STORE"               // overrides where rows live: sqlite:PATH or postgres://...
	Blobs         = "ONCEWARD_BLOBS"               // overrides where blobs live: folder:PATH
	Table         = "ONCEWARD_TABLE"               // the framework's own table; apps that share a store each need their own
	Backbone      = "ONCEWARD_BACKBONE"            // where events go, comma-separated: eventgrid, native, or a broker
	TopicEndpoint = "ONCEWARD_TOPIC_ENDPOINT"      // the Event Grid topic
	TopicKey      = "ONCEWARD_TOPIC_KEY"           // its key; without one, managed identity is used
	TopicSchema   = "ONCEWARD_TOPIC_SCHEMA"        // its input schema: cloudevents (default) or eventgrid
	WebPubSub     = "ONCEWARD_WEBPUBSUB"           // a Web PubSub connection string, or an endpoint for managed identity
	WebPubSubHub  = "ONCEWARD_WEBPUBSUB_HUB"       // its hub
	LogLevel      = "ONCEWARD_LOG_LEVEL"           // debug, info (default), warn or error
	TimeScale     = "ONCEWARD_TIME_SCALE"          // divides back-off waits and leases, for local runs
)

// DefaultTable is the framework's own table unless Table names another.
const DefaultTable = "onceward"

// Lookup returns a setting's value, or "" if it has none. os.Getenv is one.
type Lookup func(name string) string

// From returns the Lookup that reads values.
func From(values map[string]string) Lookup { return func(name string) string { return values[name] } }

// With returns the Lookup in which values, even empty ones, take the place of those of get.
func (get Lookup) With(values map[string]string) Lookup {
	return func(name string) string {
		if value, ok := values[name]; ok {
			return value
		}
		return get(name)
	}
}

// Rows returns the setting that says where rows are kept, or "" if none does.
func (get Lookup) Rows() string {
	return cmp.Or(get(Store), get(Storage), get(StorageAccount), get(StorageTableURI))
}

// Exported returns this process's environment.
func Exported() map[string]string {
	values := map[string]string{}
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); name != "" {
			values[name] = value
		}
	}
	return values
}

// OfStorage reports whether a name, in any letter case, is Storage or one of its identity forms.
func OfStorage(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), strings.ToLower(Storage))
}

// Environ returns values in the form that a process's environment has.
func Environ(values map[string]string) (env []string) {
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	return env
}

// PlatformAuth is set to true by App Service when its authentication is on.
const PlatformAuth = "WEBSITE_AUTH_ENABLED"
