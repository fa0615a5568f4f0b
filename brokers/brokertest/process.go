package brokertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/onceward/onceward/internal/tools/local/child"
)

// find returns the first of places that is a program. The last is the bare name.
func find(places ...string) (string, error) {
	for _, place := range places {
		path, err := exec.LookPath(place)
		if err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w", places[len(places)-1], ErrMissing)
}

// launch starts a server in dir, and returns once ready succeeds.
func launch(ctx context.Context, dir string, cmd *exec.Cmd, env []string, ready func() error) (stop func(), err error) {
	cmd.Dir = dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LANG=C.UTF-8"}, env...)
	var output bytes.Buffer
	var writing sync.Mutex
	p, err := child.Start(cmd, func(line string) {
		writing.Lock()
		defer writing.Unlock()
		output.WriteString(line + "\n")
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var notReady error
	err = p.Await(ctx, func() bool { notReady = ready(); return notReady == nil })
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, errors.Join(err, notReady), &output)
	}
	return p.Kill, nil
}
