package layout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/store"
)

// digestChars is how much of a digest of rows is kept.
const digestChars = 16

// Checked is a range of a user's rows that a commit read before it asked for an erasure.
type Checked struct {
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Digest is the DigestOf the range's rows as that commit left them.
	Digest string `json:"digest,omitempty"`
}

// DigestOf returns a digest of what the user's rows among these hold. It is empty if there are none.
// It leaves out the versions, since a commit that only reads a row changes its version too.
func DigestOf(rows []store.Row) string {
	digest := ""
	for _, row := range rows {
		if strings.HasPrefix(row.Key, ReservedPrefix) {
			continue
		}
		parts := []string{digest, row.Key}
		for _, name := range slices.Sorted(maps.Keys(row.Columns)) {
			value := row.Columns[name]
			parts = append(parts, name, fmt.Sprint(value.Kind(), value.Int()), value.Text())
		}
		digest = Hash(parts...)[:digestChars]
	}
	return digest
}
