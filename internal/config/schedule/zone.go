package schedule

import (
	_ "embed"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a Function app's host may have no zone database; nothing is read until a zone is loaded
)

// windowsZones is searched as text, so that it costs nothing at start.
//
//go:embed windows.txt
var windowsZones string

// LoadZone returns the time zone that has an IANA name, such as "Europe/Berlin", or a
// Windows name, such as "W. Europe Standard Time". The empty name is UTC.
func LoadZone(name string) (*time.Location, error) {
	iana := ianaName(strings.TrimSpace(name))
	zone, err := time.LoadLocation(iana)
	if err != nil || iana == "Local" { // which differs from one machine to the next
		return nil, fmt.Errorf(`the time zone %.100q is not an IANA name, such as "Europe/Berlin", or a Windows name, such as "W. Europe Standard Time"`, name)
	}
	return zone, nil
}

// ianaName translates a Windows name, and returns any other as it is.
func ianaName(name string) string {
	if name == "UTC" { // which is a name in both systems
		return name
	}
	for line := range strings.Lines(windowsZones) {
		windows, iana, isPair := strings.Cut(line, "=")
		if isPair && strings.EqualFold(windows, name) {
			return strings.TrimSpace(iana)
		}
	}
	return name
}
