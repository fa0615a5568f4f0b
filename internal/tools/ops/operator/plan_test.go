package operator_test

import (
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

func TestRowSaysHowAJobRecurs(t *testing.T) {
	row := operator.RowOf(layout.Task{
		Ref: layout.TaskRef{Partition: store.Partition{Table: "readers", Key: "r"}, ID: "digest"}, Kind: layout.Scheduled,
		JobPart: layout.JobPart{Plan: layout.Plan{Schedule: "30 7 * * *", Zone: "Asia/Tokyo", Last: "digest@2027-01-01T22:30:00Z"}},
	})
	if row.Plan != `recurs at "30 7 * * *" in Asia/Tokyo; of missed ticks it runs the latest` || row.LastJob != "readers/r/digest@2027-01-01T22:30:00Z" {
		t.Errorf("the plan is %q, and the last job %q", row.Plan, row.LastJob)
	}
}
