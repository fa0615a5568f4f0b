package lint

import "cmp"

// summary is what a caller needs to know of a function. It is exported as an analysis
// fact, which is how a helper is followed from another package.
type summary struct {
	Commits bool     // it can succeed having committed
	Step    bool     // it takes an idempotent step, so its error may fail the invocation
	Fails   bool     // it can fail by itself, rather than only make or wrap an error
	Spawns  bool     // it leaves a goroutine running
	Opaque  bool     // its body is not read, so its results may hold any of its operands
	Effect  effect   // its first outside effect
	Chain   []string // two independent effects that it has in a row
	Logs    string   // a logger other than the invocation's that it writes to
	Returns []flow   // where its results come from
	Keys    []source // the parameters that choose the partition of a commit, or the name of a step

	Outputs   []output  // the parameters through which it changes its caller's variables
	Names     []namedBy // the names that it always uses
	OnlyReads bool      // it takes a Tx and stages nothing
	Changes   bool      // it takes a Tx and always stages something
	Finishes  bool      // it always calls Finish, unless it fails
	OwnDB     bool      // it calls onceward.DB

	Workflow bool    // it takes a step that only a workflow can, or notes an Undo
	Restarts bool    // it calls Restart
	Keyed    bool    // it takes a Step that uses its provider key, and does not tell that step's errors apart
	Closures []int   // the parameters that it runs only inside a step
	Hazard   *hazard // a mistake that it makes if a workflow calls it

	captures []write // the writes of a literal to variables from outside it, which no other package can see
}

type effect struct {
	On   string // empty for no effect
	Call string
}

// AFact marks summary as an analysis.Fact.
func (*summary) AFact() {}

// absorb adds what another function does, which this one calls or may be.
func (s *summary) absorb(other summary) {
	s.Commits = s.Commits || other.Commits
	s.Step = s.Step || other.Step
	s.Fails = s.Fails || other.Fails
	s.Workflow = s.Workflow || other.Workflow
	s.Restarts = s.Restarts || other.Restarts
	s.Effect = cmp.Or(s.Effect, other.Effect)
	s.Logs = cmp.Or(s.Logs, other.Logs)
}

// either summarises a call that goes to one of several functions.
func either(all []summary) (s summary) {
	if len(all) == 1 {
		return all[0]
	}
	for _, one := range all {
		s.absorb(one)
		s.Returns = append(s.Returns, one.Returns...)
		s.Keys = append(s.Keys, one.Keys...)
	}
	return s
}
