package oncetest

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// patience is how much real time may pass with no step taken.
var patience = time.Minute

// watch ends the test binary if progress stops rising. A bubble whose goroutine
// waits for a mutex or a socket can be neither advanced nor left.
func watch(test string) (progress *atomic.Int64, release func()) {
	progress = new(atomic.Int64)
	released := make(chan struct{})
	go func() {
		// The wait is counted in short intervals, so that a long pause in a debugger counts as only one.
		const looks = 60
		last := progress.Load()
		for idle := 0; idle < looks; idle++ {
			select {
			case <-released:
				return
			case <-time.After(patience / looks):
			}
			now := progress.Load()
			if now != last {
				last = now
				idle = 0
			}
		}
		debug.SetTraceback("all")
		panic(fmt.Sprintf("oncetest: %s has taken no step for %s. A handler is looping, using the real network, "+
			"or waiting for a mutex that another holds across I/O; its stack is below", test, patience))
	}()
	return progress, func() { close(released) }
}
