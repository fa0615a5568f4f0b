package work

// CodeStepRenamed is the code of ErrStepRenamed.
const CodeStepRenamed Code = "step-renamed"

// ErrStepRenamed reports a step that an earlier build may have taken under another name.
var ErrStepRenamed = CodeStepRenamed.New("the step may have been renamed")
