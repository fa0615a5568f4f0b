package oncetest

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/runtime"
)

// Patience is the watchdog's.
var Patience = &patience

// Report is what Explore found, for the tests that expect it to find something.
type Report struct {
	Failure  string
	Shortest string
	Stories  []string
	Steps    []string
	Stranded int
}

// Examine is Explore without the failing.
func Examine(t *testing.T, newApp func() *runtime.App, scenario Scenario, options ...ExploreOption) Report {
	t.Helper()
	x := explore(t, newApp, scenario, options...)
	r := Report{Failure: x.failure(), Stranded: x.stranded}
	for _, f := range x.findings {
		r.Stories, r.Shortest = append(r.Stories, strings.Join(f.story, "; ")), strings.Join(x.shortest().story, "; ")
	}
	for _, s := range x.clean.steps {
		r.Steps = append(r.Steps, s.function+": "+s.what+" "+s.item)
	}
	return r
}

// ExamineWorkflows returns what Explore would say if it only resumed and cancelled workflows, which costs far less.
func ExamineWorkflows(t *testing.T, newApp func() *runtime.App, scenario Scenario) string {
	t.Helper()
	x := &explorer{version: &version{newApp: newApp}, scenario: scenario}
	x.refusal = x.playCleanly(t)
	if x.refusal != "" {
		return x.refusal
	}
	for i, s := range x.clean.workflows.inOrder() {
		x.interruptAfter(t, i+1, s)
	}
	return x.failure()
}
