package layout

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// earlierReasons are the words by which a row that has no code says why it failed.
// They are copies, so that the errors themselves can be reworded.
var earlierReasons = []struct {
	words string
	code  work.Code
}{
	{"the same id came before with other data", work.CodeIDReused},
	{"the partition follows from a read, and has changed", work.CodePartitionChanged},
	{"the event's time is older than its receipts would be, so it may have been applied before", work.CodeEventTooOld},
	{"another delivery holds the claim", work.CodeClaimed},
}

// earlierCode returns the code for a reason that was stored without one.
func earlierCode(reason string) work.Code {
	if reason == "the claim expired before an outcome was recorded" {
		return work.CodeClaimLapsed
	}
	for _, earlier := range earlierReasons {
		if strings.Contains(reason, earlier.words) {
			return earlier.code
		}
	}
	return work.CodeOther
}

// earlierNameHash returns the hash in a signal's key, for a row that does not hold the name.
func earlierNameHash(key string) string {
	parts := strings.Split(key, ":")
	return parts[len(parts)-2]
}

// earlierSignalData reads the data of a LooseSignal whose payload holds it in base64.
func earlierSignalData(payload []byte) ([]byte, error) {
	var signal struct {
		Data []byte `json:"data"`
	}
	err := json.Unmarshal(payload, &signal)
	return signal.Data, err
}

// EarlierJournal is what a workflow's row says of steps that were taken before journals were checked.
type EarlierJournal struct {
	// Earlier marks where such steps end: they are those whose Order is below it.
	Earlier int `json:"earlier,omitzero"`
	// Unsure means that a step that is not in the journal may have happened.
	Unsure bool `json:"unsure,omitzero"`
	// GaveUp means that the workflow is being undone because such a step ran out of attempts.
	GaveUp bool `json:"gaveUp,omitzero"`
}

// MakeLasting returns the write that keeps a signal's row from expiring, if it needs one.
func MakeLasting(row store.Row) []store.Op {
	signal, err := Decode[signalRow](row)
	if err != nil || signal.Lasting {
		return nil
	}
	signal.Lasting = true
	return []store.Op{{Action: store.Upsert, Key: row.Key, Columns: Encode(&signal)}}
}
