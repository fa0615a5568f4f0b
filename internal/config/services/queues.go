package services

import (
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/onceward/onceward/internal/config/settings"
)

var queueService = storageService{"queue", settings.Storage + "__queueServiceUri", "10001"}

// OpenQueues returns the storage account's queue service, or nil if the settings
// name none. It shares the connections of s, and does no I/O.
func (s *Services) OpenQueues(get settings.Lookup) (*azqueue.ServiceClient, error) {
	o := newOpener(get, s.transport)
	a, err := o.access(queueService)
	if err != nil || a.url == "" {
		return nil, err
	}
	client, err := newClient(a, &azqueue.ClientOptions{ClientOptions: o.clientOptions()},
		azqueue.NewServiceClient, azqueue.NewServiceClientWithNoCredential, azqueue.NewSharedKeyCredential, azqueue.NewServiceClientWithSharedKeyCredential)
	return client, about(settings.Storage, err)
}
