package erase

// sameWithoutSource is sameEvent where a row was stored without its event's source. Another source may use the same
// id and type, so the data must agree too. Where a row has no hash of that either, only the function is left to go by.
func sameWithoutSource(a, b digest) bool {
	if a.fingerprint == 0 || b.fingerprint == 0 {
		return a.function == b.function
	}
	return a.fingerprint == b.fingerprint
}
