package bundle

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// This file holds each function's Timeout against the limits of the host and of Azure.

const (
	renewalKey = "extensions.serviceBus.maxAutoLockRenewalDuration"
	// defaultRenewal is how long the host renews the lock of a Service Bus message, unless it is told otherwise.
	defaultRenewal = 5 * time.Minute
	// frontEndLimit is how long Azure's load balancer waits for an HTTP function's answer.
	frontEndLimit = 230 * time.Second
)

func (h Host) checkTimeouts(m manifest.Manifest) error {
	limit, err := h.FunctionTimeout()
	if err != nil {
		return h.problem(timeoutKey, "%v", err)
	}
	renewal, limitsRenewal := parseTimeSpan(h.text(renewalKey))
	var problems []error
	for _, f := range m.Functions {
		longest := trigger.LongestInvocation(f)
		if longest > limit {
			problems = append(problems, h.problem(timeoutKey,
				"%s is less than the %s that %s may take to answer, and the host kills the whole app when it passes", limit, longest, f.Name))
		}
		if f.Trigger == trigger.ServiceBus && limitsRenewal && longest > max(renewal, time.Minute) { // A lock lasts a minute by itself.
			problems = append(problems, h.problem(renewalKey,
				"%s is less than the %s that %s may take to answer, so its message would be delivered again meanwhile: leave the setting out", renewal, longest, f.Name))
		}
		if f.Trigger == manifest.HTTP && longest > frontEndLimit {
			problems = append(problems, fmt.Errorf("function %s: it may take %s to answer, and Azure hangs up on a caller after %s: "+
				"lower its Timeout, and have it start a job or a workflow for the long work", f.Name, longest, frontEndLimit))
		}
	}
	return errors.Join(problems...)
}

// renewingFor returns the file with locks that last as long as the slowest Service Bus function needs.
func (h Host) renewingFor(m manifest.Manifest) Host {
	var longest time.Duration
	for _, f := range m.Functions {
		if f.Trigger == trigger.ServiceBus {
			longest = max(longest, trigger.LongestInvocation(f))
		}
	}
	if longest <= defaultRenewal {
		return h
	}
	return h.orElse(object{renewalKey: formatTimeSpan(longest)})
}

// formatTimeSpan writes a duration as .NET does, in whole seconds.
func formatTimeSpan(d time.Duration) string {
	const day = 24 * time.Hour
	clock := time.Time{}.Add(d % day).Format(time.TimeOnly)
	if d < day {
		return clock
	}
	return fmt.Sprintf("%d.%s", d/day, clock)
}
