package bundle_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

func TestAHubWhoseCommitsShareRequestsGetsLargeBatches(t *testing.T) {
	for _, c := range []struct {
		oneCommit bool
		hostJSON  string
		large     bool
	}{
		{true, "", true},
		{false, "", false},
		{true, `{"extensions":{"eventHubs":{"prefetchCount":200}}}`, false},
	} {
		source := manifest.Source{Connection: "Hubs", Path: "readings", OneCommit: c.oneCommit}
		b, err := layOut(t, c.hostJSON, "linux", manifest.Function{Name: "Meter", Trigger: trigger.EventHub, Source: source})
		must(t, err)
		got := compact(b.Files["host.json"])
		if strings.Contains(got, `"maxEventBatchSize":500`) != c.large || strings.Contains(got, `"prefetchCount":1000`) != c.large {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}
