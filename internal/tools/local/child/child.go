// Package child runs processes that cannot outlive this one, however it ends.
package child

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os/exec"
	"syscall"
	"time"
)

// maxLine is the length at which a line of output is broken.
const maxLine = 1 << 20

// Process is a running command. Whatever it starts ends with it.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs cmd and passes each line of its standard output and error to
// onLine, which may be called concurrently.
func Start(cmd *exec.Cmd, onLine func(string)) (*Process, error) {
	stdout := &lineWriter{emit: onLine}
	stderr := &lineWriter{emit: onLine}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second // its own children may hold the pipes open
	killFamily, err := startTethered(cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Status tells how it ended
		killFamily()
		stdout.flush()
		stderr.flush()
	}()
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended and its output has been passed on.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status waits for the process to end and says how it did.
func (p *Process) Status() string {
	<-p.done
	return p.cmd.ProcessState.String()
}

// ExitCode waits for the process to end and returns its exit status, or -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process at once, as kill -9 does, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// Stop asks the process to end, and kills it if it has not within grace.
func (p *Process) Stop(grace time.Duration) {
	if p.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
	p.Kill()
}

// Await polls ready until it is true, the process ends or ctx does.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	for wait := 2 * time.Millisecond; !ready(); wait = min(wait+time.Millisecond, 100*time.Millisecond) {
		select {
		case <-p.done:
			return errors.New("it ended while starting: " + p.Status())
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
	return nil
}

// FreePort returns a loopback port that nothing is using just now.
func FreePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

type lineWriter struct {
	emit    func(string)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		w.partial = append(w.partial, line...)
		if line[len(line)-1] == '\n' || len(w.partial) >= maxLine {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	line := bytes.TrimRight(w.partial, "\r\n")
	if len(line) > 0 {
		w.emit(string(line))
	}
	w.partial = w.partial[:0]
}
