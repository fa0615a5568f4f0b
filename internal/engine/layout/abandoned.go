package layout

import "time"

// AbandonedPrefix and a process's id are the key of its Abandoned row in the control partition.
// It sorts just before PausePrefix, so that the status line reads both kinds in one request.
const AbandonedPrefix = "overrun|"

// Abandoned is one process's report of the handlers that it is still running after their deadlines.
type Abandoned struct {
	// Handlers counts the abandoned handlers, by function.
	Handlers map[string]int `json:"handlers"`
	// Since is when the process last had none.
	Since time.Time `json:"since"`
	// Full means that the abandoned handlers hold half of the process's room.
	Full bool `json:"full"`
	// Until is when the report becomes obsolete. A process that lives reports again sooner.
	Until time.Time `json:"expires"`
}
