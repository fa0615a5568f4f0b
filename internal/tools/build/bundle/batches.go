package bundle

import (
	"slices"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

const (
	hubBatchKey    = "extensions.eventHubs.maxEventBatchSize"
	hubPrefetchKey = "extensions.eventHubs.prefetchCount"
	// sharedHubBatch takes the place of the host's 100. A batch then costs a request for each key, however many events it has.
	sharedHubBatch = 500
)

// batchingFor returns the file with larger batches, if a hub's function can share its commits' requests.
// The host refuses a batch that is larger than what it fetches ahead, so a user who sets either sets both.
func (h Host) batchingFor(m manifest.Manifest) Host {
	shares := func(f manifest.Function) bool { return f.Trigger == trigger.EventHub && f.Source.OneCommit }
	if !slices.ContainsFunc(m.Functions, shares) || h.get(hubBatchKey) != nil || h.get(hubPrefetchKey) != nil {
		return h
	}
	return h.orElse(object{hubBatchKey: sharedHubBatch, hubPrefetchKey: 2 * sharedHubBatch})
}
