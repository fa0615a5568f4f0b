package layout_test

import (
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
)

// A part that became one column of its own would make every stored row unreadable.
func TestPartsAreStoredAsColumnsOfTheirRow(t *testing.T) {
	task := layout.Task{
		ClaimPart:  layout.ClaimPart{Owner: "o"},
		RunsPart:   layout.RunsPart{Reason: "r"},
		JobPart:    layout.JobPart{DataVersion: "v"},
		CausePart:  layout.CausePart{EventID: "e"},
		EventPart:  layout.EventPart{Hold: "h"},
		EffectPart: layout.EffectPart{Name: "n"},
		ResultPart: layout.ResultPart{ResultShape: "s"},
	}
	columns := task.Columns()
	for name, want := range map[string]string{"owner": "o", "reason": "r", "dataVersion": "v", "eventId": "e", "hold": "h", "name": "n", "resultShape": "s"} {
		got := columns[name].Text()
		if got != want {
			t.Errorf("the task's column %s is %q, want %q", name, got, want)
		}
	}

	w := layout.Wakeup{
		OutboxPart:   layout.OutboxPart{Events: 1},
		WatchdogPart: layout.WatchdogPart{Parked: true},
		ExpiryPart:   layout.ExpiryPart{Cursor: "c"},
	}
	columns = w.Upsert().Columns
	for _, name := range []string{"events", "parked", "cursor"} {
		_, stored := columns[name]
		if !stored {
			t.Errorf("the wake-up has no column %s", name)
		}
	}
}
