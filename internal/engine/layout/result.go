package layout

import "fmt"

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
