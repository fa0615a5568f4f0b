package layout

import "fmt"

// MaxEffectResultBytes is the most that an effect keeps of a result. It fits one batch on every store.
const MaxEffectResultBytes = 2 << 20

// SetResult gives an effect its result. A large one becomes the task's payload.
//
// When the result is not in its column, the column holds a note that is not JSON.
// So a build that knows of no other place fails to read it, and invents no result.
func (t *Task) SetResult(result []byte) {
	t.Result = result
	t.ResultLost = false
	t.ResultIsPayload = len(result) > MaxResultBytes
	if t.ResultIsPayload {
		t.Result = fmt.Appendf(nil, "see the payload: %d bytes", len(result))
		t.SetPayload(result)
	}
}

// LoseResult records why an effect that has happened has no result.
func (t *Task) LoseResult(why error) {
	t.Result = []byte("not kept: " + Clip(why.Error()))
	t.ResultLost = true
}
