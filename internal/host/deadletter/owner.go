package deadletter

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
)

// Every app on a storage account that is not a guest reads the same container, and to
// take a file is to remove it. So an app leaves any file that it cannot show to be its own.

// ownersTime is how long another app gets to take its file, before a person is told of it.
const ownersTime = 15 * time.Minute

// owns reports whether a file is for this app to take. If it is not, the error says
// what is to become of the notice: it ends, waits for the owner, or goes to a person.
func (in *Inbox) owns(ctx context.Context, n notice) (bool, error) {
	s, err := invocation.Of(ctx)
	if err != nil {
		return false, err
	}
	subscription, found := subscriptionIn(n.name)
	begun := n.Skip > 0 || n.container == in.guest().Archive()
	if !found || begun || s.Invocation().Forced() {
		return true, nil
	}
	file, info, err := in.Blobs.Open(ctx, n.container, n.name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	fn, known := in.App.Find(in.guest().Function(subscription))
	if known && mayBeFor(fn, file) {
		return true, nil
	}

	refused, err := in.Engine.Roster.IsForeign(ctx, subscription)
	if refused || err != nil {
		return false, err
	}
	if s.Invocation().Event().Source != work.Source {
		return false, nil // If the file stays, the listing makes a notice for it.
	}
	wait := time.Duration(float64(ownersTime)/max(in.TimeScale, 1)) - time.Since(info.Modified)
	if wait > 0 {
		return false, work.Snooze(wait)
	}
	return false, work.Reject(fmt.Errorf("no app has taken a dead-letter file of the subscription %s, whose name or events match no function of this app: "+
		"if it is this app's, replay this with --force (%s/%s)", subscription, n.container, n.name))
}

// mayBeFor reports whether a file could be of a function's subscription, and not of another
// app's that has the same name. It is unless it has events, and the function takes none of their types.
func mayBeFor(fn manifest.Function, file io.Reader) bool {
	if fn.BuiltIn || fn.Trigger != manifest.Event { // Its events are the framework's own, which no app needs.
		return true
	}
	others := false
	for letter, err := range Read(file) {
		if err != nil {
			return true // Taking the file reports what is wrong with it.
		}
		ev, err := event.Parse(letter.Event)
		if err != nil || fn.Filter.MatchesType(ev.Type) {
			return true
		}
		others = true
	}
	return !others
}
