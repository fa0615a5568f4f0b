package rowset

import "github.com/onceward/onceward/store"

// Footprint is the rows that some commits of one partition have read or written.
type Footprint struct {
	partition store.Partition
	keys      map[string]bool
	scanned   bool
}

// Footprint returns the rows that the set has come to so far.
func (s *Set) Footprint() *Footprint {
	f := &Footprint{partition: s.Partition, keys: make(map[string]bool, len(s.rows)), scanned: len(s.scans) > 0}
	for key := range s.rows {
		f.keys[key] = true
	}
	return f
}

// Meets reports whether the set may have come to any of the footprint's rows.
func (f *Footprint) Meets(s *Set) bool {
	if f.partition != s.Partition {
		return false
	}
	for key := range s.rows {
		if f.keys[key] {
			return true
		}
	}
	return f.scanned || len(s.scans) > 0
}
