package oncetest

import "runtime"

// holdBallast fits Go's runtime to an exploration, without changing a setting that other tests share.
//
// The runs make much garbage and keep little, so on a small heap the collector would run all the time.
// They also start many short goroutines, whose stacks would be copied several times as they grow.
// Go makes a new stack as large as the average one in use, so one deep stack spares them that.
func holdBallast() (release func()) {
	heap := make([]byte, 16<<20)
	released := make(chan struct{})
	var descend func(frames int)
	descend = func(frames int) {
		var frame [8 << 10]byte
		if frames > 0 {
			descend(frames - 1)
		}
		<-released
		runtime.KeepAlive(&frame)
		runtime.KeepAlive(heap)
	}
	go descend(48)
	return func() { close(released) }
}
