package erase

// sameWithoutSource reports whether two marks with one origin are of one event, when either is from
// a row that has no source. Another source may use the same id and type, so the data must agree
// too. Where a row has no hash of that either, the function is all that is left to go by.
func sameWithoutSource(a, b eventMark) bool {
	if a.Fingerprint != "" && b.Fingerprint != "" {
		return a.Fingerprint == b.Fingerprint
	}
	return a.Function == b.Function
}
