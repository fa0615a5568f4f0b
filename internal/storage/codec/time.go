package codec

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads a time as Azure's services and their publishers write it:
// RFC 3339 in either letter case, with a T or a space, with or without seconds,
// and in UTC if it has no zone.
func ParseTime(text string) (time.Time, error) {
	normal := strings.ToUpper(strings.TrimSpace(text))
	date, clock, spaced := strings.Cut(normal, " ")
	if spaced && !strings.Contains(date, "T") {
		normal = date + "T" + clock
	}
	for _, layout := range timeLayouts {
		// A zone can push a time out of the years that RFC 3339 can write in UTC.
		t, err := time.Parse(layout, normal)
		if err == nil && uint(t.UTC().Year()) <= 9999 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("time %.64q is not in the form 2027-01-31T09:30:00Z", text)
}

var timeLayouts = [...]string{
	time.RFC3339,
	"2006-01-02T15:04:05",
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05Z07",     // PostgreSQL
	"2006-01-02T15:04:05 Z07:00", // SQL Server
	"2006-01-02T15:04Z07:00",     // Java, on the minute
	"2006-01-02T15:04",
}
