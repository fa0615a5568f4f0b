package work

import "errors"

// Code names a failure that the engine or a tool must recognise later. It is stored
// beside the error's text, which is only for people and may be wrapped or cut short.
type Code string

// The codes. They are stored, so none may be respelt.
const (
	// CodeOther is for a failure that nothing needs to recognise.
	CodeOther            Code = "other"
	CodeIDReused         Code = "id-reused"
	CodePartitionChanged Code = "partition-changed"
	CodeEventTooOld      Code = "event-too-old"
	CodeClaimed          Code = "claimed"
	CodeClaimLapsed      Code = "claim-expired"
	CodePaused           Code = "paused"
	// CodeAstray means that a workflow's code does not fit its journal.
	CodeAstray      Code = "astray"
	CodeStepRenamed Code = "step-renamed"
	// CodeStepReused means that two steps of one invocation have one name.
	CodeStepReused Code = "step-reused"
)

// ErrStepRenamed reports a step that an earlier build may have taken under another name.
var ErrStepRenamed = CodeStepRenamed.New("the step may have been renamed")

type codedError struct {
	code  Code
	cause error
}

func (e *codedError) Error() string { return e.cause.Error() }
func (e *codedError) Unwrap() error { return e.cause }

// Mark returns an error that wraps cause and has the code.
func (c Code) Mark(cause error) error { return &codedError{c, cause} }

// New returns an error that has the text and the code.
func (c Code) New(text string) error { return c.Mark(errors.New(text)) }

// CodeOf returns the outermost code in an error's chain, or CodeOther. A nil error has no code.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	coded, ok := errors.AsType[*codedError](err)
	if !ok {
		return CodeOther
	}
	return coded.code
}
