package services

import (
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/onceward/onceward/internal/config/settings"
)

var queueService = storageService{"queue", settings.Storage + "__queueServiceUri", "10001"}

// OpenQueues returns the queue service of a connection, or nil if the settings name none. A connection's
// settings have the same forms as those of AzureWebJobsStorage. It shares the transport of s, and does no I/O.
func (s *Services) OpenQueues(get settings.Lookup, connection string) (*azqueue.ServiceClient, error) {
	client, err := newOpener(asStorage(get, connection), s.transport).queues()
	if err != nil && connection != settings.Storage {
		return nil, fmt.Errorf("the connection %s, in place of %s: %w", connection, settings.Storage, err)
	}
	return client, err
}

// asStorage returns the settings with those of a connection under the names of AzureWebJobsStorage.
func asStorage(get settings.Lookup, connection string) settings.Lookup {
	return func(name string) string {
		suffix, found := strings.CutPrefix(name, settings.Storage)
		if found {
			return get(connection + suffix)
		}
		suffix, found = strings.CutPrefix(name, strings.ToUpper(settings.Storage))
		if found {
			return get(strings.ToUpper(connection) + suffix)
		}
		return get(name)
	}
}

func (o *opener) queues() (*azqueue.ServiceClient, error) {
	a, err := o.access(queueService)
	if err != nil || a.url == "" {
		return nil, err
	}
	client, err := newClient(a, &azqueue.ClientOptions{ClientOptions: o.clientOptions()},
		azqueue.NewServiceClient, azqueue.NewServiceClientWithNoCredential, azqueue.NewSharedKeyCredential, azqueue.NewServiceClientWithSharedKeyCredential)
	return client, about(settings.Storage, err)
}
