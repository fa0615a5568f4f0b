package devhost

import (
	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
)

// dueTask returns the id of the task that a job-due event is for. Such an event's own id is stored nowhere.
func dueTask(raw []byte) string {
	var due struct {
		Type string        `json:"type"`
		Data layout.Wakeup `json:"data"`
	}
	err := json.Unmarshal(raw, &due, codec.Lenient)
	if err != nil || due.Type != manifest.JobDueType || due.Data.TaskID == "" {
		return ""
	}
	return due.Data.Task().String()
}
