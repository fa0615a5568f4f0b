// Package chat is the reference app's domain: its rows, its events, and the one
// set of guards that a live message and a scheduled one both pass.
//
// Everything about a room is in one partition of [Rooms], so one commit can hold
// a message with its index row, its sender's slowmode clock and its events.
package chat

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
)

// The app's tables.
const (
	Rooms onceward.Table = "rooms" // a partition for each room
	Users onceward.Table = "users" // a partition for each user

	endpoints onceward.Table = "endpoints" // a partition for each push endpoint
	requests  onceward.Table = "requests"
)

// The limits on what callers send. Lengths are in characters unless they say bytes.
const (
	MaxIDBytes      = 100
	MaxText         = 8_000
	MaxTitle        = 256
	MaxLinkBytes    = 1_000
	MaxMembers      = 20_000
	MaxMentions     = 100
	MaxAttachments  = 20
	MaxBlockedWords = 1_000
	MaxSlowmode     = 7 * 24 * 60 * 60 // seconds
)

// RequestPartition holds the receipt of work that belongs to no one room or user.
// Given a [onceward.StableID], it spreads such work over 256 partitions.
func RequestPartition(stableID string) onceward.Partition { return requests.Partition(stableID[:2]) }

// ValidateID checks the id of a room, a user or a session, which may be any short line of text.
func ValidateID(field, id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%s is missing or empty", field)
	case len(id) > MaxIDBytes:
		return fmt.Errorf("%s is %d bytes, over the limit of %d", field, len(id), MaxIDBytes)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("%s %q must be UTF-8 with no control characters", field, id)
	case UnescapeSlashes(id) != id:
		return fmt.Errorf("%s %q holds %%2F, which a path could not tell from a slash", field, id)
	}
	return nil
}

// UnescapeSlashes returns an id that came in a path, where each of its slashes is still %2F.
func UnescapeSlashes(id string) string { return slashes.Replace(id) }

var slashes = strings.NewReplacer("%2F", "/", "%2f", "/")

// ValidateIDs checks a list of at most limit ids.
func ValidateIDs(field string, ids []string, limit int) error {
	err := atMost(field, len(ids), limit, "items")
	if err != nil {
		return err
	}
	for _, id := range ids {
		err := ValidateID("an item of "+field, id)
		if err != nil {
			return err
		}
	}
	return nil
}

func atMost(field string, n, limit int, unit string) error {
	if n > limit {
		return fmt.Errorf("%s has %d %s, over the limit of %d", field, n, unit, limit)
	}
	return nil
}

func validateLength(field, text string, limit int) error {
	return atMost(field, utf8.RuneCountInString(text), limit, "characters")
}

// Distinct returns ids sorted, without repeats.
func Distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// Itself is the key of an item of [onceward.Each] that is its own id.
func Itself(id string) string { return id }

// Shorten cuts text to at most limit characters, and marks the cut.
func Shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:max(limit-1, 0)]) + "…"
}

// spread returns the key of one of n rows, always the same for the same text.
func spread(prefix, text string, n uint32) string {
	return fmt.Sprintf("%s%02d", prefix, crc32.ChecksumIEEE([]byte(text))%n)
}

// digest stands for text that is too long, or too secret, to be a key.
func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// optional turns an absent row into no error, for a row whose zero value will do.
func optional(err error) error {
	if errors.Is(err, onceward.ErrNotFound) {
		return nil
	}
	return err
}

// collect gathers the rows that a scan reads into row.
func collect[T any](scan iter.Seq2[string, error], row *T) ([]T, error) {
	var rows []T
	for _, err := range scan {
		if err != nil {
			return nil, err
		}
		rows = append(rows, *row)
	}
	return rows, nil
}

// fitsColumn checks a list that is stored as JSON in one column.
func fitsColumn(field string, list []string) error {
	encoded, err := json.Marshal(list)
	return cmp.Or(err, atMost(field, len(encoded), maxColumnBytes, "bytes as JSON"))
}
