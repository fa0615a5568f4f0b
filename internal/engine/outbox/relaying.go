package outbox

import (
	"sync"
	"time"
)

// relaying is the entries that this process is relaying now, by their wake-ups' ids. It keeps a sweep in
// this process from sending again what a slow relay is still sending. Nothing's correctness rests on it.
type relaying struct {
	until sync.Map // It maps an id to the time at which its relay will have timed out.
}

// begin marks an entry as being relayed, until end is called or the relay has had its time.
func (r *relaying) begin(id string) (end func()) {
	r.until.Store(id, time.Now().Add(RelayTimeout))
	return func() { r.until.Delete(id) }
}

func (r *relaying) has(id string) bool {
	until, ok := r.until.Load(id)
	return ok && time.Now().Before(until.(time.Time))
}
