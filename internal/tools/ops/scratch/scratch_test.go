package scratch

import (
	"os"
	"testing"

	"github.com/onceward/onceward/internal/testkit/testenv"
)

func TestNewFileRemovesThatOfAKilledCommandAndNoOther(t *testing.T) {
	parent := t.TempDir()
	create := func() *File {
		f, err := Create(parent)
		testenv.Must(t, err)
		t.Cleanup(f.Remove)
		return f
	}
	running := create()
	killed := create()
	testenv.Must(t, killed.Close()) // This is what the system does for a process that is killed.
	testenv.Must(t, killed.lock.Unlock())

	create().Remove()
	folders, err := os.ReadDir(parent)
	testenv.Must(t, err)
	_, err = os.Stat(running.Name())
	if len(folders) != 1 || err != nil {
		t.Errorf("only the running command's file should be left, but there are %v (%v)", folders, err)
	}
}
