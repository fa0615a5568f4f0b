package rowset

import (
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Checked returns the user's rows and ranges that the closure has looked at, as its writes leave them.
// A row that it found absent is among them.
func (s *Set) Checked() []layout.Checked {
	var ranges []store.Range
	for _, key := range s.sortedKeys() {
		row := s.rows[key]
		if row.own && row.seen && !reserved(key) {
			ranges = append(ranges, store.Range{From: key, To: layout.KeyAfter(key)})
		}
	}
	for _, scan := range s.scans {
		ranges = append(ranges, scan.covered())
	}
	checked := make([]layout.Checked, len(ranges))
	for i, r := range ranges {
		checked[i] = layout.Checked{From: r.From, To: r.To, Digest: layout.DigestOf(s.view(r))}
	}
	return checked
}

// covered returns the keys that a scan has seen. One that met its limit saw nothing past its last row.
func (s scanned) covered() store.Range {
	r := store.Range{From: s.bounds.From, To: s.bounds.To}
	if s.bounds.Limit > 0 && len(s.rows) == s.bounds.Limit {
		r.To = layout.KeyAfter(s.rows[len(s.rows)-1].Key)
	}
	return r
}
