package app

import (
	"io/fs"
	"math"
	"runtime/debug"
	"strconv"
	"strings"
)

// ballastBytes is the size of an allocation that is never touched, and so takes no memory. The
// collector counts it as live. Without it a busy app, whose heap is small, would collect many times a second.
const ballastBytes = 16 << 20

// limitGarbage has Go's collector keep the process within three quarters of its container's
// memory, or half of a small one's. The rest is for the Functions host, for fragments, and for
// what is allocated while a collection runs.
func limitGarbage(root fs.FS) {
	chosen := debug.SetMemoryLimit(-1) // A negative limit only asks for the present one.
	if chosen != math.MaxInt64 {
		return // GOMEMLIMIT or the program has chosen a limit.
	}
	for _, name := range []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"} { // These are for versions 2 and 1 of cgroups.
		text, _ := fs.ReadFile(root, name) // Outside a container there is no such file, or it says "max".
		limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err == nil && limit > 0 {
			debug.SetMemoryLimit(limit - max(limit/4, min(limit/2, 256<<20)))
			return
		}
	}
}
