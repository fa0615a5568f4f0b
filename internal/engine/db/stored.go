package db

// This file is part of the stored format, which docs/reference/storage.md describes.

// spelling records, in the escaped partition, under which key a partition that
// could have a foreign one is stored. Receipts protect only their own partition,
// so every commit must choose alike, whatever another program writes meanwhile.
type spelling struct {
	Foreign bool `json:"foreign"`
}
