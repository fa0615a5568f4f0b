package manifest

// Backfill is the rows that a backfill's function visits. It is zero for any other function.
type Backfill struct {
	Table  string `json:"table"`
	Prefix string `json:"prefix,omitempty"` // of their keys
}
