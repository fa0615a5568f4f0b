// Package scratch gives a command a temporary file for a copy of the store's rows.
// Those are personal data, so each new file removes those that killed commands have left.
package scratch

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// Each file has a folder of its own, with a lock that its process holds. The
// file cannot be the lock itself, since on Windows that would stop its writes.
const (
	folderPrefix = "onceward-partial-"
	lockName     = "lock"
	fileName     = "rows"
)

// File is a temporary file that only its owner can read. It can be renamed once it is closed.
type File struct {
	*os.File
	lock *flock.Flock
}

// Create returns a new file under a folder.
func Create(parent string) (*File, error) {
	removeAbandoned(parent)
	folder, err := os.MkdirTemp(parent, folderPrefix)
	if err != nil {
		return nil, err
	}
	f := &File{lock: flock.New(filepath.Join(folder, lockName))}
	_ = f.lock.Lock() // Where there are no locks, nobody can take this one either.
	f.File, err = os.OpenFile(filepath.Join(folder, fileName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		f.Remove()
		return nil, err
	}
	return f, nil
}

// Remove closes the file and removes it, unless it has been renamed.
func (f *File) Remove() {
	_ = f.Close()
	release(f.lock)
}

func release(lock *flock.Flock) {
	_ = lock.Unlock()
	_ = os.RemoveAll(filepath.Dir(lock.Path())) // If that fails, the next file tries again.
}

// removeAbandoned removes the folders whose locks nobody holds. What it cannot remove is another user's.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), folderPrefix) {
			continue
		}
		folder := filepath.Join(parent, entry.Name())
		_, err := os.Stat(filepath.Join(folder, fileName))
		if err != nil { // Its process may be about to take the lock.
			continue
		}
		lock := flock.New(filepath.Join(folder, lockName))
		abandoned, _ := lock.TryLock()
		if abandoned {
			release(lock)
		}
	}
}
