package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var updateReference = flag.Bool("update-reference", false, "rewrite docs/reference/commands.md from the commands")

// The reference is the commands' own help, so the two cannot disagree.
func TestReferenceMatchesTheCommands(t *testing.T) {
	const page, marker = "../../../docs/reference/commands.md", "<!-- From here on, written by: go test ./internal/tools/cli -run Reference -update-reference -->\n"
	old, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	intro, _, _ := strings.Cut(string(old), marker)
	var text strings.Builder
	text.WriteString(intro + marker)
	rows := map[string]string{} // a flag's row, to the command that first showed it
	for _, command := range kong.Must(new(commands), vars()).Model.Leaves(true) {
		describe(&text, command, rows)
	}
	if *updateReference {
		err = os.WriteFile(page, []byte(text.String()), 0o644)
	} else if strings.ReplaceAll(string(old), "\r\n", "\n") != text.String() {
		t.Error("docs/reference/commands.md is out of date: run this test with -update-reference")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func describe(text *strings.Builder, command *kong.Node, shown map[string]string) {
	usage := strings.TrimSuffix(command.Summary(), " [flags]")
	fmt.Fprintf(text, "\n### %s\n\n`onceward %s`\n\n%s\n", command.Path(), usage, command.Help)
	var rows, repeated []string
	for _, arg := range command.Positional {
		rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", arg.Summary(), arg.Help))
	}
	for _, f := range slices.Concat(command.AllFlags(true)[1:]...) {
		row := fmt.Sprintf("| `%s` | %s |\n", f, f.Help)
		if first := shown[row]; first != "" {
			repeated = append(repeated, fmt.Sprintf("[`--%s`](#%s)", f.Name, first))
			continue
		}
		shown[row], rows = strings.ReplaceAll(command.Path(), " ", "-"), append(rows, row)
	}
	if len(rows) > 0 {
		text.WriteString("\n| Argument | Meaning |\n|---|---|\n" + strings.Join(rows, ""))
	}
	if len(repeated) > 0 {
		text.WriteString("\nAlso takes " + strings.Join(repeated, ", ") + ".\n")
	}
}
