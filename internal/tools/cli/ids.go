package cli

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/onceward/onceward/internal/tools/ops/idlist"
)

// idArg is an id on the command line. One that came through xargs from a file saved on Windows
// has a carriage return or a byte order mark on it. Spaces stay, since an id may end in one.
type idArg string

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *idArg) UnmarshalText(text []byte) error {
	*id = idArg(strings.TrimFunc(string(text), func(r rune) bool { return unicode.IsControl(r) || r == '\ufeff' }))
	return nil
}

// idFile is the ids in the file that a flag names.
type idFile struct{ ids []string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *idFile) UnmarshalText(path []byte) error {
	file, name, err := openInput(string(path))
	if err != nil {
		return err
	}
	defer file.Close()
	ids, err := idlist.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	f.ids = append(f.ids, ids...)
	return nil
}

// idFlags is embedded by the commands that take many ids.
type idFlags struct {
	IDs    []idArg `arg:"" optional:"" name:"id" help:"Ids of tasks, or of their events."`
	IDFile idFile  `name:"ids" placeholder:"FILE" help:"Read ids from this file, or from standard input for -: one on each line, or a listing, CSV or JSON that has an id column."`
}

// ids returns those of the arguments and of the file. An empty argument is kept unless there are others, so
// that a blank line does no harm, and a script's unset variable still matches nothing.
func (f idFlags) ids() []string {
	ids := f.IDFile.ids
	for _, id := range f.IDs {
		if id != "" {
			ids = append(ids, string(id))
		}
	}
	if len(ids) == 0 && len(f.IDs) > 0 {
		return []string{""}
	}
	return ids
}
