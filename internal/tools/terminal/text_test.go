package terminal_test

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/tools/terminal"
)

func TestTextCannotActOnATerminal(t *testing.T) {
	const text = "é😀\x1b[2J\u009b\u202e\r\n\tend"
	if got, want := terminal.Line(text+"\xff\ufffd"), `é😀\x1b[2J\u009b\u202e\r\n\tend\xff`+"\ufffd"; got != want {
		t.Errorf("Line gave %q, want %q", got, want)
	}
	if got, want := terminal.Lines(text), `é😀\x1b[2J\u009b\u202e`+"\n\tend"; got != want {
		t.Errorf("Lines gave %q, want %q", got, want)
	}
	encoded, _ := json.Marshal(text)
	if got, want := terminal.JSON(string(encoded)), `"é😀\u001b[2J\u009b\u202e\r\n\tend"`; got != want {
		t.Errorf("JSON gave %q, want %q", got, want)
	}
}
