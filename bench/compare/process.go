package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/child"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// process is a custom handler that has answered its first request.
type process struct {
	*child.Process
	address string
	started time.Duration // how long that took
}

// launch starts cmd as the Functions host would, with no settings but the given ones.
func launch(ctx context.Context, cmd *exec.Cmd, env ...string) (*process, error) {
	port, err := child.FreePort()
	if err != nil {
		return nil, err
	}
	cmd.Env = append([]string{settings.Port + "=" + strconv.Itoa(port)}, env...)
	p := &process{address: "127.0.0.1:" + strconv.Itoa(port)}
	began := time.Now()
	p.Process, err = child.Start(cmd, func(line string) { fmt.Fprintln(os.Stderr, line) })
	if err != nil {
		return nil, err
	}
	err = harness.Until(ctx, 250*time.Microsecond, func() (bool, error) {
		select {
		case <-p.Done():
			return false, fmt.Errorf("%s ended while starting: %s", cmd.Path, p.Status())
		default:
			_, err := p.get(ctx, "/")
			return err == nil, nil
		}
	})
	p.started = time.Since(began)
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func (p *process) get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+path, nil)
	if err != nil {
		return "", err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, reply.Status)
	}
	return string(body), err
}

// usage returns the CPU time that the process has used, and the bytes that it has resident.
func (p *process) usage() (cpu time.Duration, resident int, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return 0, 0, fmt.Errorf("measuring a process needs Linux: %w", err)
	}
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	field := func(n int) int { // numbered as in proc_pid_stat(5)
		value, _ := strconv.Atoi(afterName[n-3])
		return value
	}
	const userTime, systemTime, pages, tick = 14, 15, 24, 10 * time.Millisecond
	return time.Duration(field(userTime)+field(systemTime)) * tick, field(pages) * os.Getpagesize(), nil
}
