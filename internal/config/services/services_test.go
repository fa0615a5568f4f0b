package services_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

const (
	storage = "AzureWebJobsStorage"
	keyed   = "AccountName=shop;AccountKey=hunter2hunter2hunter2w=="
)

func TestStorageForms(t *testing.T) {
	for name, c := range map[string]struct {
		settings env
		want     []string
	}{
		"key": {
			env{storage: keyed, storage + "__accountName": "ignored"},
			[]string{"shop.table.core.windows.net/rows* SharedKeyLite shop:*", "shop.blob.core.windows.net/files* SharedKey shop:*"},
		},
		"untidy, in another cloud": {
			env{storage: " defaultendpointsprotocol=https; " + keyed + ";;ENDPOINTSUFFIX=core.invalid;\r\n"},
			[]string{"shop.table.core.invalid/rows* SharedKey*", "shop.blob.core.invalid/files* SharedKey*"},
		},
		"signature": {
			env{storage: "TableEndpoint=https://t.invalid/;BlobEndpoint=https://b.invalid/;SharedAccessSignature=?sig=a%2Bb%3D"},
			[]string{"t.invalid/rows*sig=a%2Bb%3D* ", "b.invalid/files*sig=a%2Bb%3D* "},
		},
		"signature for tables only": {
			env{storage: "TableEndpoint=https://t.invalid;SharedAccessSignature=sig=a"},
			[]string{"t.invalid/rows*sig=a* "},
		},
		"emulator": {
			env{storage: "UseDevelopmentStorage=True;DevelopmentStorageProxyUri=https://127.0.0.1"},
			[]string{"127.0.0.1:10002/devstoreaccount1/rows* SharedKey*", "127.0.0.1:10000/devstoreaccount1/files* SharedKey*"},
		},
		"service URIs": {
			env{storage + "__AccountName": "shop", storage + "__tableServiceUri": "https://t.invalid"},
			[]string{"t.invalid/rows* Bearer *", "shop.blob.core.windows.net/files* Bearer *"},
		},
		"keys for the topic and hub": {
			env{
				storage: keyed, "ONCEWARD_TOPIC_ENDPOINT": "https://topic.invalid", "ONCEWARD_TOPIC_KEY": "k",
				"ONCEWARD_WEBPUBSUB": "Endpoint=https://live.invalid/;Port=8443;AccessKey=a=;Version=1.0;", "ONCEWARD_WEBPUBSUB_HUB": "chat",
			},
			[]string{"*", "*", "topic.invalid/api/events* k", "live.invalid:8443/api/hubs/chat/* Bearer eyJ*"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := newCloud(t)
			t.Setenv("IDENTITY_ENDPOINT", cloud.URL+"/msi/token")
			t.Setenv("IDENTITY_HEADER", "proof")
			cloud.use(t, cloud.open(t, c.settings), c.want...)
		})
	}
}

func TestASignatureStaysOutOfErrors(t *testing.T) {
	c := newCloud(t)
	s := c.open(t, env{storage: "AccountName=shop;SharedAccessSignature=sig=hunter2"})
	c.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, rowErr := s.Store.Get(t.Context(), partition, "r")
	_, blobErr := s.Blobs.List(t.Context(), "files", blobs.Query{})
	for _, err := range []error{rowErr, blobErr} {
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "EOF") {
			t.Errorf("got %v", err)
		}
	}
}

// roundTrip writes rows in batches, and a blob. It deletes no blob: Azurite
// answers 500 to a container's batch under an account signature.
func roundTrip(t *testing.T, s *services.Services) {
	t.Helper()
	for _, action := range []store.Action{store.Insert, store.Delete} {
		_, err := s.Store.Apply(t.Context(), partition, []store.Op{{Action: action, Key: "a"}, {Action: action, Key: "b"}})
		must(t, err)
	}
	must(t, s.Blobs.Put(t.Context(), "files", "a/b", strings.NewReader("x")))
	page, err := s.Blobs.List(t.Context(), "files", blobs.Query{})
	if err != nil || len(page.Blobs) != 1 {
		t.Errorf("listed %+v, %v", page, err)
	}
	must(t, s.Close())
}

func TestAzurite(t *testing.T) {
	connection := testenv.Azurite(t)
	parts, err := settings.ParseConnectionString(connection)
	must(t, err)
	// An account signature for both services, which neither SDK can make.
	key, err := base64.StdEncoding.DecodeString(parts["accountkey"])
	must(t, err)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(parts["accountname"] + "\nrwdlacu\nbt\nsco\n\n2099-01-01T00:00:00Z\n\n\n2019-02-02\n"))
	signed := "TableEndpoint=" + parts["tableendpoint"] + ";BlobEndpoint=" + parts["blobendpoint"] +
		";SharedAccessSignature=sv=2019-02-02&ss=bt&srt=sco&sp=rwdlacu&se=2099-01-01T00:00:00Z&sig=" +
		url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))

	for name, value := range map[string]string{"key": connection, "signature": signed} {
		t.Run(name, func(t *testing.T) {
			s, err := services.Open(env{storage: value}.get)
			must(t, err)
			roundTrip(t, s)
		})
	}
}

func TestEmbedded(t *testing.T) {
	dir := t.TempDir()
	s, err := services.Open(env(services.Embedded(dir + "/my data #1")).get)
	if services.AzureBuild {
		if err == nil || !strings.Contains(err.Error(), "built for Azure") {
			t.Errorf("got %v", err)
		}
		return
	}
	must(t, err)
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("Open wrote %v", files)
	}
	if s.Table != "onceward" || s.TimeScale != 1 || s.Native || len(s.Publishers) > 0 || s.Broadcaster != nil {
		t.Errorf("defaults: %+v", s)
	}
	roundTrip(t, s)
}

type broker struct{ closed bool }

func (*broker) Publish(context.Context, []event.Event) error { return nil }
func (b *broker) Close() error                               { b.closed = true; return nil }

func init() {
	event.Register("mirror", func(func(string) string) (event.Publisher, error) { return new(broker), nil })
}

func TestBackbones(t *testing.T) {
	for list, want := range map[string]string{
		"": "eventgrid", "Native": "native", "mirror": "mirror", "Mirror , EventGrid,mirror,": "eventgrid mirror", "native,mirror": "mirror native",
	} {
		s, err := services.Open(env{
			storage: keyed, "ONCEWARD_BACKBONE": list, "ONCEWARD_TOPIC_ENDPOINT": "https://topic.invalid", "ONCEWARD_TOPIC_KEY": "k",
		}.get)
		must(t, err)
		got := slices.Sorted(maps.Keys(s.Publishers))
		if s.Native {
			got = append(got, "native")
		}
		must(t, s.Close())
		if b, ok := s.Publishers["mirror"].(*broker); strings.Join(got, " ") != want || ok && !b.closed {
			t.Errorf("%q: got %v, mirror %+v; want %s", list, got, b, want)
		}
	}
}

func TestOpenStorageNeedsNoBrokerLinked(t *testing.T) {
	s, err := services.OpenStorage(env{storage: keyed, "ONCEWARD_BACKBONE": "eventgrid,kafka", "ONCEWARD_TOPIC_ENDPOINT": "https://topic.invalid"}.get)
	must(t, err)
	if s.Store == nil || s.Blobs == nil || len(s.Publishers) > 0 {
		t.Errorf("got %+v", s)
	}
	must(t, s.Close())
}

func TestErrorsNameTheSettingAndNoSecret(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "")
	const topic = "ONCEWARD_TOPIC_ENDPOINT"
	for want, bad := range map[string]env{
		"no table storage is configured: set AzureWebJobsStorage":   {storage: ""},
		"AzureWebJobsStorage: not a connection string":              {storage: "hunter2"},
		"AzureWebJobsStorage: it needs AccountName and AccountKey":  {storage: "AccountKey=hunter2"},
		"AzureWebJobsStorage: its AccountKey is not base64":         {storage: "AccountName=shop;AccountKey=hunter2!"},
		"AzureWebJobsStorage: its table endpoint must be a URL":     {storage: keyed + ";TableEndpoint=hunter2"},
		"AzureWebJobsStorage: its table endpoint is Cosmos DB":      {storage: keyed + ";TableEndpoint=https://Shop.Table.Cosmos.azure.com:443/"},
		"AzureWebJobsStorage: its SharedAccessSignature":            {storage: "AccountName=shop;SharedAccessSignature=sig=hunter2\nx"},
		"AzureWebJobsStorage: it is a Key Vault":                    {storage: "@Microsoft.KeyVault(SecretUri=hunter2)"},
		"__accountName: must be a storage account's name":           {storage: "", storage + "__accountName": keyed},
		"__tableServiceUri: must be a URL that starts with https":   {storage: "", storage + "__tableServiceUri": "http://t.invalid/?sig=hunter2"},
		"__credential must be managedidentity":                      keyless(env{storage + "__credential": "hunter2"}),
		"__clientSecret also needs":                                 keyless(env{storage + "__clientSecret": "hunter2"}),
		"the app has no managed identity":                           keyless(env{"WEBSITE_POD_NAME": "1"}),
		"consumption plan may freeze":                               {"ONCEWARD_BACKBONE": "native", "WEBSITE_SKU": "FlexConsumption"},
		"ONCEWARD_STORE: on Azure":                                  {"ONCEWARD_STORE": "SQLite:a.db", "WEBSITE_INSTANCE_ID": "1"},
		"ONCEWARD_BLOBS: on Azure":                                  {"ONCEWARD_BLOBS": "folder:a", "LEGION_SERVICE_HOST": "1"},
		"ONCEWARD_STORE: the postgres store is not linked":          {"ONCEWARD_STORE": "postgres://u:hunter2@db.invalid"},
		"ONCEWARD_BLOBS: must be folder:PATH":                       {"ONCEWARD_BLOBS": keyed},
		"ONCEWARD_TABLE: ":                                          {"ONCEWARD_TABLE": "my-table"},
		`ONCEWARD_TIME_SCALE: "NaN"`:                                {"ONCEWARD_TIME_SCALE": "NaN"},
		`ONCEWARD_TIME_SCALE: "0.5"`:                                {"ONCEWARD_TIME_SCALE": "0.5"},
		"every subscriber would run twice":                          {"ONCEWARD_BACKBONE": "native,eventgrid"},
		"ONCEWARD_TOPIC_ENDPOINT is not set":                        {"ONCEWARD_BACKBONE": "eventgrid"},
		`import _ "github.com/onceward/onceward/brokers/nats"`: {"ONCEWARD_BACKBONE": "nats"},
		`unknown backbone "kafak"`:                                  {"ONCEWARD_BACKBONE": "kafak"},
		"ONCEWARD_BACKBONE: unknown backbone":                       {"ONCEWARD_BACKBONE": "amqp://u:hunter2@mq.invalid"},
		"plain http is only for localhost":                          {topic: "http://topic.invalid/?aeg-sas-key=hunter2"},
		`ONCEWARD_TOPIC_SCHEMA: "custom"`:                           {topic: "https://topic.invalid", "ONCEWARD_TOPIC_SCHEMA": "custom"},
		"HUB: the endpoint must be a URL":                           {"ONCEWARD_WEBPUBSUB": "AccessKey=hunter2"},
		`HUB: the hub "my-hub"`:                                     {"ONCEWARD_WEBPUBSUB": "https://live.invalid", "ONCEWARD_WEBPUBSUB_HUB": "my-hub"},
	} {
		all := env{storage: keyed}
		maps.Copy(all, bad)
		if _, err := services.Open(all.get); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Open only builds clients, so nothing is sent to whatever these strings name.
func FuzzConnectionString(f *testing.F) {
	for _, seed := range []string{keyed, "UseDevelopmentStorage=true", "TableEndpoint=https://t.invalid;SharedAccessSignature=sig=a", "Endpoint=https://a.invalid;Port=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{storage, "ONCEWARD_WEBPUBSUB"} {
			all := env{storage: keyed}
			all[name] = text + "hunter2"
			s, err := services.Open(all.get)
			if err == nil {
				must(t, s.Close())
			} else if !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Fatal(err)
			}
		}
	})
}
