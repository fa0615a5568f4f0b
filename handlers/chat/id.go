package chat

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward"
)

const hexDigits = "0123456789abcdef"

// clock never repeats or steps back, so one process's ids keep their order
// even where the system's clock is coarse.
var clock struct {
	sync.Mutex
	last int64
}

// newID returns 32 hexadecimal digits that sort by time. The id differs between
// deliveries, which is safe in a row's key: the receipt lets only one of them commit.
func newID(ctx context.Context) string {
	clock.Lock()
	clock.last = max(clock.last+1, time.Now().UnixNano())
	at := clock.last
	clock.Unlock()
	return idAt(at) + onceward.StableID(ctx, "row")[:16]
}

func idAt(unixNano int64) string { return fmt.Sprintf("%016x", unixNano) }

// IsID reports whether text could be the id of a message or a bell row.
func IsID(text string) bool { return len(text) == 32 && strings.Trim(text, hexDigits) == "" }

// reversed turns an id into a key that sorts newest first, since tables only scan upwards.
func reversed(id string) string {
	return strings.Map(func(r rune) rune {
		i := strings.IndexRune(hexDigits, r)
		if i >= 0 {
			return rune(hexDigits[15-i])
		}
		return r
	}, id)
}
