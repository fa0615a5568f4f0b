package hold

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// This file is part of the stored format.

// head is a hold's own row. It says that a key has stored messages which its later ones must not overtake.
type head struct {
	Function string    `json:"function"`
	Key      string    `json:"key"`
	Since    time.Time `json:"since"`
	Next     int64     `json:"next"` // It is the number of the next message to be held.
}

// place is one stored message's place in a hold.
type place struct {
	TaskID     string    `json:"job"`
	Invocation string    `json:"invocation"` // It is the one that took the place.
	Number     int64     `json:"number"`
	At         time.Time `json:"at"`
}

// placeKey returns the row key of a place in a hold.
func placeKey(id string, number int64) string {
	return fmt.Sprintf("%s%s|%016x", layout.HeldPrefix, id, number)
}
