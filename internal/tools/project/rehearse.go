package project

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/rehearsal"
)

// Rehearse compiles the app, and has it answer as package rehearsal describes, from the store that the settings name.
func (p Project) Rehearse(ctx context.Context, storage map[string]string, ids io.Reader, verdicts io.Writer) error {
	encoded, err := json.Marshal(storage)
	if err != nil {
		return err
	}
	// "go run" would pass no interrupt on to the app.
	dir, err := os.MkdirTemp("", "onceward-rehearsal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "app.exe") // Windows needs the ending
	err = p.Compile(ctx, binary, Target{Flags: []string{"-ldflags=-s -w"}})
	if err != nil {
		return err
	}
	var said lastWords
	cmd := exec.CommandContext(ctx, binary, manifest.RehearseFlag)
	cmd.Dir = p.Root
	cmd.Env = slices.Concat(cmd.Environ(), p.Env, []string{rehearsal.StorageVariable + "=" + string(encoded)})
	cmd.Stdin = ids
	cmd.Stdout = verdicts
	cmd.Stderr = &said
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	if err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	return nil
}

// lastWords keeps the end of what is written to it, since a handler may log for every workflow.
type lastWords []byte

func (w *lastWords) Write(text []byte) (int, error) {
	const most = 2000
	all := slices.Concat(*w, text)
	*w = all[max(len(all)-most, 0):]
	return len(text), nil
}
