// Package doctor finds what is wrong with an app's settings, storage and
// deployment, and says how to fix it. It only reads, and its findings hold no secret.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/build/bundle"
)

// Level says how much a finding matters.
type Level string

// The levels. Only a Problem fails the command.
const (
	OK      Level = "ok"
	Skipped Level = "skipped"
	Warning Level = "warning"
	Problem Level = "problem"
)

// Finding is the result of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report collects findings. The zero value is ready to use.
type Report struct {
	Findings []Finding
}

// Add records a finding.
func (r *Report) Add(check string, level Level, message, fix string) {
	r.Findings = append(r.Findings, Finding{check, level, message, fix})
}

// Failed reports whether there is a Problem.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Problem })
}

// otherwise records that a check passed, unless it has found something.
func (r *Report) otherwise(check, format string, args ...any) {
	if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Check == check }) {
		r.Add(check, OK, fmt.Sprintf(format, args...), "")
	}
}

// Host checks the host.json at path against the app's functions.
func (r *Report) Host(path string, app manifest.Manifest) {
	const check = "host"
	host, err := bundle.ReadHost(path)
	if err == nil {
		err = host.Check(app)
	}
	if err == nil {
		r.Add(check, OK, "host.json suits the app, and every handler's timeout is within functionTimeout", "")
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fix := "Correct that; build and dev refuse it as it is."
		if strings.Contains(line, ": functionTimeout: ") {
			fix = "Raise functionTimeout in host.json to that time, or lower the function's runtime.Timeout."
		}
		r.Add(check, Problem, line, fix)
	}
}
