package lint

import (
	"fmt"
	"slices"
	"strings"
)

// These are the names of the checks, as users see them.
const (
	errorAfterCommit     = "error-after-commit"
	droppedError         = "dropped-error"
	goroutineAfterCommit = "goroutine-after-commit"
	chainedStep          = "chained-step"
	emptyText            = "empty-text"
	escapingTx           = "escaping-tx"
	effectInClosure      = "effect-in-closure"
	unstablePartition    = "unstable-partition"
	capturedVariable     = "captured-variable"
	reusedName           = "reused-name"
	unstableName         = "unstable-name"
	effectOutsideStep    = "effect-outside-step"
	stepAfterFinish      = "step-after-finish"
	deferredStep         = "deferred-step"
	stepInGoroutine      = "step-in-goroutine"
	unstablePath         = "unstable-path"
	ignoredStart         = "ignored-start"
	unsafeFallback       = "unsafe-fallback"
	unstorableResult     = "unstorable-result"
	storedError          = "stored-error"
	earlyUndo            = "early-undo"
	outerContext         = "outer-context"
	harmlessError        = "harmless-error"
	unstableAnswer       = "unstable-answer"
	strayLog             = "stray-log"
	invalidIgnore        = "invalid-ignore"
)

// Rule describes a mistake that a check finds. Its texts are Markdown, since the tables of docs/reference/lint.md are made from them.
type Rule struct {
	Check       string
	StopsBuild  bool // the mistake loses or doubles work
	OfWorkflows bool // only a workflow can make it

	Finds   string
	Harm    string
	Instead string // what to write in its place
}

// Rules lists every check. One that finds a further mistake in workflows is listed again for that.
var Rules = []Rule{
	{
		Check: capturedVariable, StopsBuild: true,
		Finds:   "A commit's closure adds to a variable from outside it, or sets one that the handler answers from or acts on",
		Harm:    "The closure runs again after a conflict, and a duplicate's run is discarded. The variable can hold a value that was never stored",
		Instead: "Declare the variable inside the closure, and return it with `CommitResult`",
	},
	{
		Check: reusedName, StopsBuild: true,
		Finds:   "Every turn of a loop uses one step name or `StableID`. Or a handler snoozes in order to repeat a step under the same name",
		Harm:    "In a loop, the second step fails, or rows overwrite each other. After a `Snooze`, the step is a duplicate and does nothing",
		Instead: "Put the item's key or the round in the name, use `Each`, or schedule a job for the next round",
	},
	{
		Check: unstablePartition, StopsBuild: true,
		Finds:   "A commit's partition comes from a clock, a random source, or an outside read such as an HTTP call or another database",
		Harm:    "A redelivery can pick another partition, where it finds no receipt and writes again",
		Instead: "Take the key from the event or from `StableID`, or store it first with `CommitResult` and use the result",
	},
	{
		Check: unstableName, StopsBuild: true,
		Finds:   "A step's name comes from a clock or a random source",
		Harm:    "The next run does not find the step, and takes it again",
		Instead: "Make the name from constants, the data, or an earlier step's result",
	},
	{
		Check: effectInClosure, StopsBuild: true,
		Finds:   "A function that has a `Tx` has an outside effect, takes a further step, or answers an HTTP request",
		Harm:    "The effect happens on every run of the closure, even when nothing is stored",
		Instead: "Publish an event, or use `tail.Do` or `Once`",
	},
	{
		Check: escapingTx, StopsBuild: true,
		Finds:   "A `Tx` is kept, sent, returned or given to a goroutine",
		Harm:    "What is staged after the closure has returned is never stored",
		Instead: "Stage everything in the closure, and return data with `CommitResult`",
	},
	{
		Check: errorAfterCommit, StopsBuild: true,
		Finds:   "An error that arises after a commit is returned, panicked with, or sent as an HTTP answer, in a function that has an outside effect or a tail still to run",
		Harm:    "The caller is told that a stored write failed. Its retry is a duplicate, which runs no tail",
		Instead: "Use `tail.Do`, or publish an event if the effect must not be lost",
	},
	{
		Check: droppedError, StopsBuild: true,
		Finds:   "The error of `Commit`, `Each`, `Once` or a workflow's step is ignored, or an effect's error is ignored after a commit or in a tail step",
		Harm:    "Work is lost, and nobody knows",
		Instead: "Return the error, or use `tail.Do`",
	},
	{
		Check: stepAfterFinish, StopsBuild: true,
		Finds:   "A `Commit`, `Each` or `Once` follows a commit that calls `Finish`",
		Harm:    "If the process dies in between, the job is done and the later step is never taken",
		Instead: "Call `Finish` in the last commit, or leave it out",
	},
	{
		Check: goroutineAfterCommit, StopsBuild: true,
		Finds:   "A `go` statement follows a commit, and nothing waits for it",
		Harm:    "The host may stop the process after the reply, and a panic ends every other invocation",
		Instead: "Use `tail.Detach`",
	},
	{
		Check:   harmlessError,
		Finds:   "After a commit, the error of a read or a check is returned where no tail or effect depends on it, or a read's error is ignored. Or the error of `Sleep` or `PointOfNoReturn` is ignored",
		Harm:    "The caller is told that a stored write failed, or a failed read looks like an empty one",
		Instead: "Read or check inside the closure, and return the value with `CommitResult`",
	},
	{
		Check:   unstableAnswer,
		Finds:   "An HTTP handler makes a random value, stores it in a commit, and answers with it",
		Harm:    "If the process dies before the answer is kept, the retry answers with a value that was never stored",
		Instead: "Make it inside the closure, and return it with `CommitResult`",
	},
	{
		Check:   chainedStep,
		Finds:   "One tail step has two independent effects",
		Harm:    "When one fails, the other is skipped or hidden",
		Instead: "Give each effect its own step",
	},
	{
		Check:   emptyText,
		Finds:   "A step has no cost, or a declaration has no reason",
		Harm:    "The log cannot say what was lost. Without a reason, the app does not start",
		Instead: "Write the text",
	},
	{
		Check:   strayLog,
		Finds:   "A handler uses `log`, `fmt.Print`, a global logger, or a logger that it was built with",
		Harm:    "The line names no invocation, function or event",
		Instead: "Use `onceward.Logger(ctx)` or `onceward.Slog(ctx)`",
	},
	{
		Check:   invalidIgnore,
		Finds:   "An `//onceward:ignore` comment lacks a check's name or a reason",
		Harm:    "The comment suppresses nothing",
		Instead: "Write both",
	},
	{
		Check: capturedVariable, StopsBuild: true, OfWorkflows: true,
		Finds:   "The closure of a `Commit`, `Step` or `Once` sets a variable that other code uses, also through a pointer, as `tx.Get(key, &order)` does",
		Harm:    "A resume does not call the closure, so the variable is zero",
		Instead: "Return the value as the step's result. For a commit, use `CommitResult`",
	},
	{
		Check: effectOutsideStep, StopsBuild: true, OfWorkflows: true,
		Finds:   "The network, a file or a database is reached outside any step",
		Harm:    "It happens again on every resume",
		Instead: "Move it into `Step`",
	},
	{
		Check: unstablePath, StopsBuild: true, OfWorkflows: true,
		Finds:   "A clock, a random number, a setting, a file, a blob, your own SQL or the count of attempts decides whether a step is taken, or gives an `Each` its items",
		Harm:    "A resume skips steps, or takes others as well",
		Instead: "Read it in a `Step`, and decide by the result",
	},
	{
		Check: deferredStep, StopsBuild: true, OfWorkflows: true,
		Finds:   "A step is in a `defer`",
		Harm:    "A workflow that waits or is cancelled takes no further step, so a lock stays taken",
		Instead: "Use `Undo`, and take the step at the end for a success",
	},
	{
		Check: stepInGoroutine, StopsBuild: true, OfWorkflows: true,
		Finds:   "A step is taken from a goroutine, an `errgroup` or a `sync.WaitGroup`",
		Harm:    "The step can be cut short, and is then never undone",
		Instead: "Use `Each`",
	},
	{
		Check: ignoredStart, StopsBuild: true, OfWorkflows: true,
		Finds:   "A workflow that calls `Restart` ignores the result of a `Start` whose key is the same in every round",
		Harm:    "The key stays taken, so later rounds start nothing",
		Instead: "Use `Call`, put the round in the key, or act on the result",
	},
	{
		Check: unsafeFallback, StopsBuild: true, OfWorkflows: true,
		Finds:   "When a `Step` that uses its provider key fails, another step is taken in its place, even after `ErrOutOfAttempts`",
		Harm:    "The first may have happened, and the second has a new key, so a customer pays twice",
		Instead: "Fall back only on a definite refusal, and return any other error",
	},
	{
		Check: unstorableResult, OfWorkflows: true,
		Finds:   "The result of a step or a workflow, or a signal's data, has an unexported field, or an interface other than `any`",
		Harm:    "The workflow is held",
		Instead: "Use a type with only the exported fields that you need",
	},
	{
		Check: storedError, OfWorkflows: true,
		Finds:   "A step's error is tested with `==`, a `switch`, a type assertion, or `errors.As` for an interface",
		Harm:    "The test is never true, or it holds the workflow",
		Instead: "Use `errors.Is`, or `errors.As` with a concrete type. Or look at the error inside the step",
	},
	{
		Check: earlyUndo, OfWorkflows: true,
		Finds:   "An `Undo` is noted before the error of the step above it is checked",
		Harm:    "The workflow is held",
		Instead: "Check the error first",
	},
	{
		Check: outerContext, OfWorkflows: true,
		Finds:   "The closure of a `Step`, `Once`, `Undo` or `Each` takes a step with the context from outside it",
		Harm:    "The workflow is held",
		Instead: "Pass the context that the closure is given",
	},
}

// losesWork reports whether the mistake that a check finds loses or doubles work.
func losesWork(check string) bool {
	return slices.ContainsFunc(Rules, func(r Rule) bool { return r.Check == check && r.StopsBuild })
}

func checkNames() []string {
	var names []string
	for _, r := range Rules {
		names = append(names, r.Check)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// help lists the rules, for go vet's description of the analyzer.
func help() string {
	var text strings.Builder
	for _, r := range Rules {
		fmt.Fprintf(&text, "\n\n%s: %s.", r.Check, r.Finds)
	}
	return text.String()
}
