package layout

import "time"

// AbandonedPrefix and a process's id are the key of its Abandoned row in the control partition.
// It sorts just before PausePrefix, so that the status line reads both kinds in one request.
const AbandonedPrefix = "overrun|"

// Abandoned is one process's report of the handlers that it is still running after their deadlines.
type Abandoned struct {
	Handlers map[string]int `json:"handlers"` // by function
	Since    time.Time      `json:"since"`    // when the process last had none
	Full     bool           `json:"full"`     // they hold half of its room
	Until    time.Time      `json:"expires"`  // after this the report is obsolete, since a process that lives reports again sooner
}
