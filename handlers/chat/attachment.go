package chat

import (
	"fmt"
	"strings"

	"github.com/onceward/onceward"
)

// Attachments is the container that holds the blobs that messages name.
const Attachments = "attachments"

// segment keeps an id within one segment of a blob's name.
var segment = strings.NewReplacer("%", "%25", "/", "%2F", `\`, "%5C")

// AttachmentFolder is the start of the name of every blob that a user may attach
// in a room. The name alone says whose a blob is, even before a message has it.
func AttachmentFolder(roomID, userID string) string {
	return segment.Replace(roomID) + "/" + segment.Replace(userID) + "/"
}

// CheckAttachments refuses a draft that names a blob outside its sender's folder.
func (d Draft) CheckAttachments(roomID string) error {
	_, foreign := d.attachments(roomID)
	if len(foreign) > 0 {
		return fmt.Errorf("the attachment %.80q is not in its sender's folder, %q", foreign[0], AttachmentFolder(roomID, d.UserID))
	}
	return nil
}

// attachments separates the names in the sender's folder from any others.
func (d Draft) attachments(roomID string) (own, foreign []string) {
	folder := AttachmentFolder(roomID, d.UserID)
	for _, name := range Distinct(d.Attachments) {
		if strings.HasPrefix(name, folder) {
			own = append(own, name)
		} else {
			foreign = append(foreign, name)
		}
	}
	return own, foreign
}

// usesRow counts the messages that have a blob attached.
type usesRow struct {
	Messages int `json:"messages"`
}

// countUses stages a change to the uses of a message's own attachments, and returns those that have none left.
func countUses(tx *onceward.Tx, m Message, change int) (unused []string, _ error) {
	own, _ := m.attachments(m.RoomID)
	for _, name := range own {
		var uses usesRow
		key := "attachment:" + digest(name)
		err := optional(tx.Get(key, &uses))
		if err != nil {
			return nil, err
		}
		uses.Messages += change
		if uses.Messages > 0 {
			tx.Put(key, uses)
		} else {
			tx.Delete(key)
			unused = append(unused, name)
		}
	}
	return unused, nil
}

// detach stages the deletion of the blobs that only this message had. A stored
// message may name a blob outside its sender's folder. That one could be anybody's,
// so it is kept and reported.
func detach(tx *onceward.Tx, m Message) error {
	unused, err := countUses(tx, m, -1)
	if err != nil {
		return err
	}
	RequestBlobDeletion(tx, BlobDeletion{Container: Attachments, Names: unused})
	_, foreign := m.attachments(m.RoomID)
	if len(foreign) > 0 {
		report := KeptBlobs{Container: Attachments, Count: len(foreign)}
		for _, name := range foreign {
			report.Blobs = append(report.Blobs, KeptBlob{name, "its message was deleted, but it is not in the sender's folder"})
		}
		BlobsKept.Publish(tx, report)
	}
	return nil
}
