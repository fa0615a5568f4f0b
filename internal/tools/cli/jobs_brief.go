package cli

import (
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// fullFlag says how much "show" prints of what can be very long.
type fullFlag struct {
	Full bool `help:"Print every step, and all of a long payload."`
}

// steps returns a line for each step, or for each count of steps that are left out.
func (f fullFlag) steps(steps []inspect.Step) []string {
	var lines []string
	if f.Full {
		for _, step := range steps {
			lines = append(lines, stepLine(step))
		}
		return lines
	}
	for _, step := range operator.Fold(steps) {
		switch {
		case step.More == 0:
			lines = append(lines, stepLine(step.Step))
		case step.Kind == "":
			lines = append(lines, fmt.Sprintf("and %d other steps: %s (--full shows them)", step.More, step.State))
		default:
			lines = append(lines, fmt.Sprintf("and %d more of %s %q: %s (--full shows them)", step.More, step.Kind, step.Name, step.State))
		}
	}
	return lines
}

func stepLine(step inspect.Step) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %q %s %s", stamp(step.At), step.Kind, step.Name, step.State, step.Detail))
}

// brief returns the beginning of a long text.
func (f fullFlag) brief(text string) string {
	const mostLines = 60
	lines := strings.Split(text, "\n")
	if f.Full || len(lines) <= mostLines {
		return text
	}
	return fmt.Sprintf("%s\nand %d more lines (--full shows them)", strings.Join(lines[:mostLines], "\n"), len(lines)-mostLines)
}
