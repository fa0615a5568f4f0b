package layout

// BackfillPrefix and a function's first name are the key of its backfill's progress, in the control partition.
const BackfillPrefix = "backfill|"

// BackfillJob locates the job that runs the backfill of the function with that first name.
func (t Table) BackfillJob(lineage string) TaskRef { return t.Task("backfill-" + EscapeKey(lineage)) }
