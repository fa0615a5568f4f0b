package control

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// These rows are part of the stored format, and package layout has the rules for changing them.

// pauseRow pauses a function. Its key is layout.PausePrefix and the function's name.
type pauseRow struct {
	Function string    `json:"function"`
	At       time.Time `json:"at"`
}

// discardsKey is the key of the discardsRow, in the control partition.
const discardsKey = layout.ControlsPrefix + "-discarded"

// discardsRow says which stored events a person may have discarded. It has one size however
// many there are, so that every instance can hold it, and a new event need read nothing.
type discardsRow struct {
	// At is the time of the latest discard.
	At time.Time `json:"at"`
	// Since is when Current was begun.
	Since   time.Time `json:"since"`
	Current []byte    `json:"current,omitempty"`
	// Previous is what Current held before it was begun afresh.
	Previous []byte `json:"previous,omitempty"`
}

// idFilter is a Bloom filter of task ids. With 10,000 ids in it, it mistakes one other in 4,000 for one of them.
type idFilter [60_000]byte // That size fits a column even if the filter cannot be compressed.

func (f *idFilter) bits(id string) (bits [3]uint32) {
	sum := sha256.Sum256([]byte(id))
	for i := range bits {
		bits[i] = binary.BigEndian.Uint32(sum[4*i:]) % uint32(8*len(f))
	}
	return bits
}

// add puts an id in the filter.
func (f *idFilter) add(id string) {
	for _, bit := range f.bits(id) {
		f[bit/8] |= 1 << (bit % 8)
	}
}

// mayHold is true of every id that was added, and seldom of another.
func (f *idFilter) mayHold(id string) bool {
	for _, bit := range f.bits(id) {
		if f[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// pack returns the filter as it is stored, which is small while it holds few ids.
func (f *idFilter) pack() []byte {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(f[:])
	_ = w.Close()
	return packed.Bytes()
}

// unpackIDFilters returns one filter that holds the ids of all those given. An empty one holds none.
func unpackIDFilters(packed ...[]byte) (*idFilter, error) {
	all := new(idFilter)
	for _, p := range packed {
		if len(p) == 0 {
			continue
		}
		one := new(idFilter)
		_, err := io.ReadFull(flate.NewReader(bytes.NewReader(p)), one[:])
		if err != nil {
			return nil, fmt.Errorf("%w %q: %w", layout.ErrUnreadable, discardsKey, err)
		}
		for i, b := range one {
			all[i] |= b
		}
	}
	return all, nil
}
