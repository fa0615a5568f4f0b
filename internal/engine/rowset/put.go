package rowset

import "slices"

// PutKeys returns the keys of the user's rows that this run's closure has put, in order.
func (s *Set) PutKeys() []string {
	var keys []string
	for key, row := range s.rows {
		if row.ownPut && !reserved(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
