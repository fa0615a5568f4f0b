package services

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/onceward/onceward/blobs/azure"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/tables"
)

// clientOptions make three tries and their waits fit in a 25 s invocation. By
// default the SDKs wait almost 9 s between tries, and on one try for ever.
func (o *opener) clientOptions() azcore.ClientOptions {
	return azcore.ClientOptions{
		Transport: o.http,
		Retry:     policy.RetryOptions{MaxRetries: 2, TryTimeout: 7 * time.Second, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: time.Second},
	}
}

// credentialUser is a store that may sign in as the app. It is an interface so
// that an app which does not import the PostgreSQL store does not link it.
type credentialUser interface {
	UseCredential(choose func() (azcore.TokenCredential, error)) error
}

func (o *opener) store(s *Services) error {
	url := o.get(settings.Store)
	if url != "" {
		if strings.HasPrefix(strings.ToLower(url), "sqlite:") {
			err := o.allowEmbedded(settings.Store)
			if err != nil {
				return err
			}
		}
		rows, err := store.Open(url)
		if err == nil {
			s.Store = rows
		}
		database, ok := s.Store.(credentialUser)
		if ok {
			err = database.UseCredential(o.credential)
		}
		return about(settings.Store, err)
	}
	a, err := o.access(tableService)
	if err != nil {
		return err
	}
	if a.url == "" {
		return fmt.Errorf("no table storage is configured: set %s to a connection string that covers tables, or set %s, %s or %s",
			settings.Storage, settings.StorageAccount, settings.StorageTableURI, settings.Store)
	}
	if isCosmos(a.url) {
		return fmt.Errorf("%s: its table endpoint is Cosmos DB for Table, which returns rows out of order and has lower limits, "+
			"so work would be missed: use a storage account's tables, or set %s", settings.Storage, settings.Store)
	}
	client, err := newClient(a, &aztables.ClientOptions{ClientOptions: o.clientOptions()},
		aztables.NewServiceClient, aztables.NewServiceClientWithNoCredential, aztables.NewSharedKeyCredential, aztables.NewServiceClientWithSharedKey)
	if err == nil {
		s.Store = tables.New(client)
	}
	return about(settings.Storage, err)
}

// isCosmos reports whether a table endpoint is that of Cosmos DB, in any of Azure's clouds.
func isCosmos(address string) bool {
	u, err := endpoint.Parse(address)
	if err != nil {
		return false
	}
	host := strings.ToLower(u.Hostname())
	return strings.Contains(host, ".table.cosmos.") || strings.Contains(host, ".table.cosmosdb.") || strings.Contains(host, ".documents.azure.")
}

func (o *opener) blobs(s *Services) error {
	url := o.get(settings.Blobs)
	if url != "" {
		scheme, dir, _ := strings.Cut(url, ":")
		if !strings.EqualFold(scheme, "folder") || dir == "" {
			return about(settings.Blobs, errors.New("must be folder:PATH; leave it out to use "+settings.Storage))
		}
		s.Blobs = openFolder(dir)
		return o.allowEmbedded(settings.Blobs)
	}
	a, err := o.access(blobService)
	if err != nil || a.url == "" {
		return err
	}
	client, err := newClient(a, azure.ClientOptions(o.clientOptions()),
		service.NewClient, service.NewClientWithNoCredential, service.NewSharedKeyCredential, service.NewClientWithSharedKeyCredential)
	if err == nil {
		s.Blobs = azure.New(client)
	}
	return about(settings.Storage, err)
}

// allowEmbedded refuses local files where each instance has its own, and loses them.
func (o *opener) allowEmbedded(setting string) error {
	switch {
	case o.onAzure():
		return fmt.Errorf("%s: on Azure, local files are neither shared between instances nor kept; remove the setting to use %s", setting, settings.Storage)
	case azureBuild:
		return fmt.Errorf("%s: this program was built for Azure, without embedded storage; remove the setting to use %s, or run it with onceward dev", setting, settings.Storage)
	}
	return nil
}

// newClient calls the constructor that suits the access. Each storage SDK has the same four.
func newClient[Client, Options, Key any](a access, options Options,
	withToken func(url string, token azcore.TokenCredential, options Options) (*Client, error),
	withSignature func(url string, options Options) (*Client, error),
	newKey func(account, key string) (Key, error),
	withKey func(url string, key Key, options Options) (*Client, error),
) (*Client, error) {
	switch {
	case a.credential != nil:
		return withToken(a.url, a.credential, options)
	case a.key == "":
		return withSignature(a.url, options)
	}
	key, err := newKey(a.account, a.key)
	if err != nil {
		return nil, err
	}
	return withKey(a.url, key, options)
}
