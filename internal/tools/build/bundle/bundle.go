// Package bundle lays an app out as the Functions host expects it: host.json, a
// function.json for each function, and the binary. Nothing else ever goes in.
package bundle

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/project"
)

// Bundle is a checked layout, waiting for its binary.
type Bundle struct {
	Executable string            // the binary's path inside, with slashes
	Files      map[string][]byte // the rest, by path
}

// New lays out the app for the operating system goos. Its error names
// everything that the host would refuse, or that would break the app.
func New(host Host, m manifest.Manifest, goos string) (Bundle, error) {
	b := Bundle{Executable: host.executable(goos), Files: map[string][]byte{}}
	problems := []error{host.Check(m)}
	var err error
	b.Files[HostFile], err = encode(host.For(m).passingQueuesOn(m).with(b.Executable))
	problems = append(problems, err)
	var sound []manifest.Function
	for i, f := range m.Functions {
		err := trigger.Check(f, m.Functions[:i])
		if err != nil {
			problems = append(problems, fmt.Errorf("function %s: %w", f.Name, err))
			continue
		}
		sound = append(sound, f)
	}
	for name, config := range trigger.Configs(sound, !host.statesEncoding()) {
		b.Files[name+"/function.json"], err = encode(config)
		problems = append(problems, err)
	}
	return b, errors.Join(problems...)
}

// Azure is how the zip's binary is compiled: for Linux x64, static, stripped,
// without the embedded store, and the same from any folder.
func Azure() project.Target {
	return project.Target{
		Flags: []string{AzureTags(), "-trimpath", "-ldflags=-s -w -buildid="},
		Env:   []string{"GOOS=linux", "GOARCH=amd64", "GOAMD64=v1", "CGO_ENABLED=0"},
	}
}

// AzureTags is the flag that adds the tag "azure" to those in GOFLAGS, which a bare -tags would drop.
func AzureTags() string {
	tags := "-tags=azure"
	for flag := range strings.FieldsSeq(os.Getenv("GOFLAGS")) {
		own, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags=")
		if ok {
			tags = "-tags=azure," + own
		}
	}
	return tags
}

// paths lists everything in the bundle, in order.
func (b Bundle) paths() []string {
	return append(slices.Sorted(maps.Keys(b.Files)), b.Executable)
}

func encode(v any) ([]byte, error) {
	text, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}
