package engine_test

import (
	"fmt"
	"sync/atomic"
	"testing"
)

// nth matches a process's nth request, whatever it is.
func nth(n int64) func(request) bool {
	var seen atomic.Int64
	return func(request) bool { return seen.Add(1) == n }
}

// eachDeath runs a scenario with its process killed before and after each of its
// requests in turn. The scenario calls arm on the process to kill.
func eachDeath(t *testing.T, scenario func(r *rig, arm func(*process))) {
	t.Helper()
	for n, died := int64(1), true; died; n++ {
		for _, after := range []bool{false, true} {
			t.Run(fmt.Sprintf("request %d, after %t", n, after), func(t *testing.T) {
				bubble(t, func(r *rig) {
					var victim *process
					scenario(r, func(p *process) {
						victim = p
						if after {
							p.always(nth(n), p.dieAfter)
						} else {
							p.always(nth(n), p.dieBefore)
						}
					})
					died = victim.dead.Load()
				})
			})
			died = died && !t.Failed()
		}
	}
}
