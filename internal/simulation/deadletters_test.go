package simulation

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// deadLetter is the topic giving up on a delivery. It writes the event to a file, and announces that.
func (w *world) deadLetter(fn manifest.Function, m trigger.Message) {
	name := fmt.Sprintf("%s/2000/1/1/0/%d.json", strings.ToUpper(fn.Name), w.tries.add("dead letter"))
	w.story.tell("", "the topic gives up on %s, and writes %s", m.ID, name)
	file := fmt.Appendf(nil, `[{"deadletterreason":"MaxDeliveryAttemptsExceeded","deliveryattempts":%d,"publishtime":%q,%s]`,
		m.Deliveries, time.Now().UTC().Format(time.RFC3339), m.Body[1:])
	err := w.blobs.Put(context.Background(), manifest.DeadLetterContainer, name, bytes.NewReader(file))
	if err != nil {
		panic(err)
	}
	w.fanOut(event.Event{ID: name, Source: "/storage", Type: manifest.BlobCreatedType, Subject: manifest.BlobSubject(manifest.DeadLetterContainer, name), Data: []byte("{}")})
}
