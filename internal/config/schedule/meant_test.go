package schedule_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/schedule"
)

// wantTicks checks the first ticks after Monday, 24 January 2028, which is in a leap year.
func wantTicks(t *testing.T, text string, z schedule.Zoned, want string) {
	t.Helper()
	at := time.Date(2028, 1, 24, 0, 0, 0, 0, time.UTC)
	var got []string
	for range strings.SplitSeq(want, ", ") {
		at = z.Next(at)
		got = append(got, at.UTC().Format("Mon 01-02 15:04"))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%q ticks at %q, want %s", text, got, want)
	}
}

func TestARecurrenceTicksWhenItsAuthorMeant(t *testing.T) {
	const weekends = "Sat 01-29 09:00, Sun 01-30 09:00, Sat 02-05 09:00"
	const everyDay = "Mon 01-24 09:00, Tue 01-25 09:00, Wed 01-26 09:00, Thu 01-27 09:00, Fri 01-28 09:00, Sat 01-29 09:00, Sun 01-30 09:00"
	for text, want := range map[string]string{
		"0 9 * * sat-sun":     weekends,
		"0 9 * * 6-7":         weekends,
		"0\t9 * * 6,7\r\n":    weekends,
		"0 9 * * mon-sun":     everyDay,
		"0 9 * * 0-7":         everyDay,
		"0 9 * * FRI-MON":     "Mon 01-24 09:00, Fri 01-28 09:00, Sat 01-29 09:00, Sun 01-30 09:00, Mon 01-31 09:00",
		"0 22-2/2 * * *":      "Mon 01-24 02:00, Mon 01-24 22:00, Tue 01-25 00:00",
		"0 9 1 nov-feb *":     "Tue 02-01 09:00, Wed 11-01 09:00, Fri 12-01 09:00",
		"0 9 30-1 * *":        "Sun 01-30 09:00, Mon 01-31 09:00, Tue 02-01 09:00, Wed 03-01 09:00",
		"0 9 L * *":           "Mon 01-31 09:00, Tue 02-29 09:00, Fri 03-31 09:00, Sun 04-30 09:00",
		"0 9 15,l 2 *":        "Tue 02-15 09:00, Tue 02-29 09:00, Thu 02-15 09:00, Wed 02-28 09:00",
		"*/60 */24 * * *":     "Tue 01-25 00:00, Wed 01-26 00:00",
		"0-59/45 9 * * *":     "Mon 01-24 09:00, Mon 01-24 09:45, Tue 01-25 09:00",
		"0 */30 9 1 */6 Sa,7": "Sat 07-01 09:00, Sat 07-01 09:30",
	} {
		z, err := schedule.ParseIn(text, "")
		if err != nil {
			t.Fatal(err)
		}
		wantTicks(t, text, z, want)
	}
}

func TestARecurrenceThatWouldMisleadIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"*/90 * * * *":    "would not be every 90 minutes",
		"*/45 * * * *":    "would not be every 45 minutes",
		"0 0/36 * * *":    "would not be every 36 hours",
		"0 0 */30 * *":    "would not be every 30 days",
		"0-59/90 * * * *": "would not be every 90 minutes",
		"*/0 * * * *":     "at least 1",
		"0 0 25-5/2 * *":  "end of the month",
		"0 0 * * T":       "tuesday or thursday",
		"0 0 1 ju *":      "june or july",
		"0 0 L-2 * *":     `day "L"`,
		"0 0 * * 8":       `weekday "8"`,
		"0 0 9 ? * 2-6":   `day "?"`, // Quartz, whose weekdays count from 1
	} {
		_, err := schedule.ParseIn(text, "")
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want it to say %s", text, err, cause)
		}
	}
}

func TestASeriesThatIsRunningNeverStops(t *testing.T) {
	for text, want := range map[string]string{
		"*/90 * * * *":    "Mon 01-24 01:00, Mon 01-24 02:00",
		"0 9 * * T":       "Tue 01-25 09:00, Tue 02-01 09:00",
		"0 9 * * sat-sun": "Sat 01-29 09:00, Sun 01-30 09:00",
	} {
		z, err := schedule.ParseStored(text, "")
		if err != nil {
			t.Fatal(err)
		}
		wantTicks(t, text, z, want)
	}
}

func TestZonesHaveWindowsNamesToo(t *testing.T) {
	for name, want := range map[string]string{
		"W. Europe Standard Time": "Europe/Berlin", "pacific standard time\r": "America/Los_Angeles", "Asia/Tokyo": "Asia/Tokyo", "UTC": "UTC", "": "UTC",
	} {
		zone, err := schedule.LoadZone(name)
		if err != nil || zone.String() != want {
			t.Errorf("%q is %v, %v; want %s", name, zone, err, want)
		}
	}
	table, err := os.ReadFile("windows.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		name, _, isPair := strings.Cut(line, "=")
		_, err := schedule.LoadZone(name)
		if isPair == (err != nil) {
			t.Errorf("%q: %v", line, err)
		}
	}
}
