package repocheck_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/lint"
)

var updateReference = flag.Bool("update-reference", false, "rewrite the generated tables of docs/reference")

// A generated table stands between two comments, of which the first names it.
func TestGeneratedTablesMatchTheCode(t *testing.T) {
	for _, table := range []struct{ page, name, text string }{
		{"settings.md", "settings", settingsTable()},
		{"lint.md", "handler checks that stop the build", rulesTable(lint.Rule{StopsBuild: true})},
		{"lint.md", "handler checks that warn", rulesTable(lint.Rule{})},
		{"lint.md", "workflow checks that stop the build", rulesTable(lint.Rule{OfWorkflows: true, StopsBuild: true})},
		{"lint.md", "workflow checks that warn", rulesTable(lint.Rule{OfWorkflows: true})},
	} {
		file := filepath.Join("../../../docs/reference", table.page)
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		start := "<!-- Generated: " + table.name + " -->\n"
		const end = "<!-- End -->\n"
		before, rest, _ := strings.Cut(strings.ReplaceAll(string(content), "\r\n", "\n"), start)
		old, after, found := strings.Cut(rest, end)
		current := "\n" + table.text + "\n"
		switch {
		case !found:
			t.Errorf("%s has no place for the table of %s", table.page, table.name)
		case *updateReference:
			err = os.WriteFile(file, []byte(before+start+current+end+after), 0o644)
		case old != current:
			t.Errorf("the table of %s in %s is out of date: run this test with -update-reference", table.name, table.page)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func settingsTable() string {
	var table strings.Builder
	table.WriteString(row("Name", "Meaning", "Default") + "|---|---|---|\n")
	for _, s := range settings.All {
		table.WriteString(row("`"+s.Name+"`", s.Meaning, s.Default))
	}
	return table.String()
}

// rulesTable lists the rules that apply to the same code as like, and are as grave.
func rulesTable(like lint.Rule) string {
	var table strings.Builder
	table.WriteString(row("Check", "What it finds", "What goes wrong", "What to write instead") + "|---|---|---|---|\n")
	for _, r := range lint.Rules {
		if r.OfWorkflows == like.OfWorkflows && r.StopsBuild == like.StopsBuild {
			table.WriteString(row("`"+r.Check+"`", r.Finds, r.Harm, r.Instead))
		}
	}
	return table.String()
}

// A name that its table leaves out would be missing from the page, and unknown to the program.
func TestEveryNameIsInItsTable(t *testing.T) {
	var checks []string
	for _, r := range lint.Rules {
		checks = append(checks, r.Check)
	}
	for _, c := range []struct {
		file, constant string
		listed         []string
	}{
		{"internal/config/settings/names.go", `= "(ONCEWARD_\w+)"`, settings.Own()},
		{"internal/tools/lint/rules.go", `= "([a-z-]+)"`, checks},
	} {
		names := regexp.MustCompile(c.constant).FindAllStringSubmatch(filesEnding(t, c.file)[c.file], -1)
		if len(names) == 0 {
			t.Errorf("%s declares no name", c.file)
		}
		for _, name := range names {
			if !slices.Contains(c.listed, name[1]) {
				t.Errorf("%s declares %s, but its table does not describe it", c.file, name[1])
			}
		}
	}
}
