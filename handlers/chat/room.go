package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
)

const (
	roomKey       = "room"
	membersPrefix = "members:"

	// memberRows is how many rows share a room's members. All of them fit one
	// commit, and a guard reads only one. Changing it changes the stored format.
	memberRows = 90
	// maxColumnBytes keeps a list within one text column.
	maxColumnBytes = 32_000
)

// Rules are what a room allows.
type Rules struct {
	SlowmodeSeconds int      `json:"slowmodeSeconds"`
	BlockedWords    []string `json:"blockedWords"`
	ReadOnly        bool     `json:"readOnly"`
}

// Room is a room's settings.
type Room struct {
	Members []string `json:"members"`
	Rules
}

type roomRow struct {
	Rules
	ReadOnlySince time.Time `json:"readOnlySince"`
}

type membersRow struct {
	UserIDs string `json:"userIds"` // one on each line
}

func membersKey(userID string) string { return spread(membersPrefix, userID, memberRows) }

// memberRows returns the room's members by the key of their row.
func (r Room) memberRows() map[string]membersRow {
	lists := map[string][]string{}
	for _, id := range Distinct(r.Members) {
		key := membersKey(id)
		lists[key] = append(lists[key], id)
	}
	rows := make(map[string]membersRow, len(lists))
	for key, ids := range lists {
		rows[key] = membersRow{strings.Join(ids, "\n")}
	}
	return rows
}

// Validate checks the settings against the limits.
func (r Room) Validate() error {
	if r.SlowmodeSeconds < 0 || r.SlowmodeSeconds > MaxSlowmode {
		return fmt.Errorf("slowmodeSeconds must be from 0 to %d", MaxSlowmode)
	}
	err := cmp.Or(
		ValidateIDs("members", r.Members, MaxMembers),
		ValidateIDs("blockedWords", r.BlockedWords, MaxBlockedWords),
		fitsColumn("blockedWords", r.BlockedWords),
	)
	if err != nil {
		return err
	}
	for _, row := range r.memberRows() {
		if len(row.UserIDs) > maxColumnBytes {
			return fmt.Errorf("members whose ids share a row are over the limit of %d bytes: use shorter ids", maxColumnBytes)
		}
	}
	return nil
}

// PutRoom stages a room's settings in place of any that it had.
func PutRoom(tx *onceward.Tx, r Room) error {
	var stored roomRow
	err := optional(tx.Get(roomKey, &stored))
	if err != nil {
		return err
	}
	if r.ReadOnly && !stored.ReadOnly {
		stored.ReadOnlySince = time.Now()
	}
	stored.Rules = r.Rules
	tx.Put(roomKey, stored)

	rows := r.memberRows()
	for key, err := range tx.Scan(onceward.Range{Prefix: membersPrefix}, &membersRow{}) {
		if err != nil {
			return err
		}
		_, kept := rows[key]
		if !kept {
			tx.Delete(key)
		}
	}
	for key, row := range rows {
		tx.Put(key, row)
	}
	return nil
}

// GetRoom reads a room's settings. Its error is a [Refusal] if there is no such room.
func GetRoom(ctx context.Context, roomID string) (Room, error) {
	var stored roomRow
	err := Rooms.Partition(roomID).Get(ctx, roomKey, &stored)
	if errors.Is(err, onceward.ErrNotFound) {
		return Room{}, noRoom()
	} else if err != nil {
		return Room{}, err
	}
	members, err := Members(ctx, roomID)
	return Room{Members: members, Rules: stored.Rules}, err
}

// Members returns a room's members, sorted. A room that does not exist has none.
func Members(ctx context.Context, roomID string) ([]string, error) {
	var row membersRow
	var members []string
	for _, err := range Rooms.Partition(roomID).Scan(ctx, onceward.Range{Prefix: membersPrefix}, &row) {
		if err != nil {
			return nil, err
		}
		members = slices.AppendSeq(members, strings.SplitSeq(row.UserIDs, "\n"))
	}
	slices.Sort(members)
	return members, nil
}

// MembersAmong returns those of userIDs who are in a room, sorted and without repeats.
func MembersAmong(ctx context.Context, roomID string, userIDs []string) ([]string, error) {
	if len(userIDs) == 0 {
		return nil, nil
	}
	members, err := Members(ctx, roomID)
	return Among(Distinct(userIDs), members), err
}

// Among returns the ids that are also in the sorted list.
func Among(ids, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, found := slices.BinarySearch(sorted, id)
		return !found
	})
}
