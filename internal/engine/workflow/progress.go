package workflow

import (
	"context"
	"fmt"
	"maps"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
)

// maxReportBytes keeps all of a workflow's reports, with their names, inside one column of its row.
const maxReportBytes = 8000

// Report sets what those who poll the workflow are told under a name. It is stored with the
// next write, which comes only once the journal has been met, so a resume never shows an old value.
func Report(ctx context.Context, name string, value any) {
	b := branchOf(ctx)
	if b == nil || b.halted() != nil {
		return
	}
	encoded, err := codec.Marshal(value)
	if err == nil {
		err = b.pass.run.journal.report(name, layout.Report{JSON: string(encoded), Version: codec.VersionOf(value)})
	}
	if err != nil {
		b.scope.Logger().Error("a workflow's progress cannot be reported", zap.String("name", name), zap.Error(err))
	}
}

func (j *journal) report(name string, report layout.Report) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	size := len(name) + len(report.JSON)
	for other, earlier := range j.allReports(j.job) {
		if other != name {
			size += len(other) + len(earlier.JSON)
		}
	}
	if size > maxReportBytes {
		return fmt.Errorf("its reports would be %d bytes, over the limit of %d", size, maxReportBytes)
	}
	j.reports[name] = report
	return nil
}

// allReports returns a job's reports, with those of this run laid over them. The caller holds j.mu.
func (j *journal) allReports(job layout.Task) map[string]layout.Report {
	all := map[string]layout.Report{}
	maps.Copy(all, job.Workflow.Reports)
	maps.Copy(all, j.reports)
	return all
}

// hasNews reports whether the job's row lacks one of this run's reports. The caller holds j.mu.
func (j *journal) hasNews() bool {
	for name, report := range j.reports {
		if j.job.Workflow.Reports[name] != report {
			return true
		}
	}
	return false
}
