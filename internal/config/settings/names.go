package settings

import "strings"

// The settings that Onceward reads. [All] describes them.
const (
	Port             = "FUNCTIONS_CUSTOMHANDLER_PORT"
	Storage          = "AzureWebJobsStorage"
	Store            = "ONCEWARD_STORE"
	Blobs            = "ONCEWARD_BLOBS"
	Table            = "ONCEWARD_TABLE"
	Backbone         = "ONCEWARD_BACKBONE"
	TopicEndpoint    = "ONCEWARD_TOPIC_ENDPOINT"
	TopicKey         = "ONCEWARD_TOPIC_KEY"
	TopicSchema      = "ONCEWARD_TOPIC_SCHEMA"
	KafkaURL         = "ONCEWARD_KAFKA_URL"
	KafkaTopic       = "ONCEWARD_KAFKA_TOPIC"
	KafkaSASL        = "ONCEWARD_KAFKA_SASL"
	NATSURL          = "ONCEWARD_NATS_URL"
	NATSSubject      = "ONCEWARD_NATS_SUBJECT"
	NATSCreds        = "ONCEWARD_NATS_CREDS"
	RabbitMQURL      = "ONCEWARD_RABBITMQ_URL"
	RabbitMQExchange = "ONCEWARD_RABBITMQ_EXCHANGE"
	WebPubSub        = "ONCEWARD_WEBPUBSUB"
	WebPubSubHub     = "ONCEWARD_WEBPUBSUB_HUB"
	LogLevel         = "ONCEWARD_LOG_LEVEL"
	TimeScale        = "ONCEWARD_TIME_SCALE"
)

// PlatformAuth is set to true by App Service when its authentication is on.
const PlatformAuth = "WEBSITE_AUTH_ENABLED"

// The values of settings that are not set.
const (
	DefaultTable     = "onceward"
	DefaultHub       = "onceward"
	DefaultTimeScale = "1"
)

// Setting describes a setting. Its texts are Markdown, since the table of docs/reference/settings.md is made from them.
type Setting struct {
	Name    string
	Meaning string
	Default string
}

// All lists the settings that a user may give an app.
var All = []Setting{
	{Port, "Where the app listens, on 127.0.0.1 only. The host sets it", ""},
	{Storage, "The storage account for rows and blobs: a connection string, or `UseDevelopmentStorage=true`", ""},
	{StorageAccount, "The same account, reached with an [identity](backbones.md#identity). `__tableServiceUri` and `__blobServiceUri` override its endpoints", ""},
	{Store, "Keeps rows elsewhere: `sqlite:PATH`, or [`postgres://...`](postgres.md)", "Azure Tables"},
	{Blobs, "Keeps blobs elsewhere: `folder:PATH`", "Azure Blob Storage"},
	{Table, "Onceward's own table. [Apps that share a store](deploy.md#more-than-one-app) each need their own", "`" + DefaultTable + "`"},
	{Backbone, "[Where events go](backbones.md): `eventgrid`, `native`, a broker, or a list", "`eventgrid`"},
	{TopicEndpoint, "The endpoint of the [Event Grid topic](backbones.md#event-grid). Plain `http` is accepted only on loopback", ""},
	{TopicKey, "The topic's access key", "The [identity](backbones.md#identity), which needs the EventGrid Data Sender role"},
	{TopicSchema, "The topic's input schema: `cloudevents` or `eventgrid`", "`cloudevents`"},
	{KafkaURL, "For [Kafka](backbones.md#kafka-and-event-hubs): `kafka://[user:password@]host:9092[,host:9092]`, `kafkas://` for TLS, or an Event Hubs connection string", ""},
	{KafkaTopic, "The topic", "The connection string's `EntityPath`, else `onceward`"},
	{KafkaSASL, "With a user: `plain`, `scram-sha-256` or `scram-sha-512`", "`plain`"},
	{NATSURL, "For [NATS](backbones.md#nats-jetstream): `nats://[user:password@]host:4222`, or `tls://`. Put commas between several", ""},
	{NATSSubject, "The prefix of every subject", "`onceward`"},
	{NATSCreds, "The path of a credentials file, if the server wants one", ""},
	{RabbitMQURL, "For [RabbitMQ](backbones.md#rabbitmq): `amqp://user:password@host:5672/vhost`, or `amqps://`", ""},
	{RabbitMQExchange, "The exchange", "`amq.topic`"},
	{WebPubSub, "Where `tx.Broadcast` goes: a Web PubSub connection string, or its endpoint to use the identity", "No broadcasts"},
	{WebPubSubHub, "The Web PubSub hub", "`" + DefaultHub + "`"},
	{LogLevel, "`debug`, `info`, `warn` or `error`. The status line that alerts watch is at `info`", "`info`"},
	{"GOMEMLIMIT", "Where Go's collector [starts to work harder](overload.md#memory), such as `256MiB`. `onceward infra` sets it", "A share of the container's memory"},
	{TimeScale, "Makes back-off waits and claims this many times shorter. `dev --time-scale` sets it; leave it unset in production", "`" + DefaultTimeScale + "`"},
}

// Prefix starts the name of each setting that is Onceward's own.
const Prefix = "ONCEWARD_"

// Own returns the names of Onceward's own settings.
func Own() (names []string) {
	for _, s := range All {
		if strings.HasPrefix(s.Name, Prefix) {
			names = append(names, s.Name)
		}
	}
	return names
}
