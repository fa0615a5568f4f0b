//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// startTethered starts cmd in the process group of a shell that waits on a pipe
// from this process. When the pipe closes, as it does even on kill -9, the shell
// kills the group. Unlike Linux's parent-death signal, that works on macOS and
// reaches grandchildren.
func startTethered(cmd *exec.Cmd) (killFamily func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", "read -r _; kill -9 0")
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	tether, err := watcher.StdinPipe()
	if err != nil {
		return nil, err
	}
	err = watcher.Start()
	if err != nil {
		return nil, err
	}
	killFamily = func() {
		_ = tether.Close()
		_ = watcher.Wait() // it kills itself too
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watcher.Process.Pid}
	err = cmd.Start()
	if err != nil {
		killFamily()
		return nil, err
	}
	return killFamily, nil
}
