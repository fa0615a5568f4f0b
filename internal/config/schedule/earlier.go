package schedule

// ParseStored is ParseIn for a series that is already running. Earlier versions took every
// schedule that the host takes. One that is now refused keeps its times, so that no series stops.
func ParseStored(text, zone string) (Zoned, error) {
	z, refusal := ParseIn(text, zone)
	if refusal == nil {
		return z, nil
	}
	s, err := Parse(text)
	if err != nil {
		return Zoned{}, refusal
	}
	return s.in(zone)
}
