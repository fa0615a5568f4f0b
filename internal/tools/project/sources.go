package project

import (
	"context"
	"path/filepath"
	"strings"
)

// Sources returns what a person may edit of the app: the folders of its packages
// outside the module cache, and the files that they embed.
func (p Project) Sources(ctx context.Context) (dirs, embedded []string, err error) {
	const format = `{{with .Module}}{{if or .Main (and .Replace (not .Replace.Version))}}` +
		`{{$.Dir}}{{range $.EmbedFiles}}{{"\t"}}{{.}}{{end}}{{end}}{{end}}`
	out, err := output(goCommand(ctx, p.Root, "list", "-e", "-deps", "-f", format, p.Dir))
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		dirs = append(dirs, fields[0])
		for _, name := range fields[1:] {
			embedded = append(embedded, filepath.Join(fields[0], name))
		}
	}
	return dirs, embedded, err
}
