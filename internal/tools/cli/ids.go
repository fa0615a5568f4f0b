package cli

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/idlist"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// idArg is an id on the command line. One that came through xargs from a file saved on Windows
// has a carriage return or a byte order mark on it. Spaces stay, since an id may end in one.
type idArg string

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *idArg) UnmarshalText(text []byte) error {
	*id = idArg(strings.TrimFunc(string(text), func(r rune) bool { return unicode.IsControl(r) || r == '\ufeff' }))
	return nil
}

// idFiles is the paths that a flag was given.
type idFiles struct{ paths []string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *idFiles) UnmarshalText(path []byte) error {
	f.paths = append(f.paths, string(path))
	return nil
}

// read yields the ids in the files. It can be called once, since one of them may be a pipe.
func (f idFiles) read(yield func(string) bool) error {
	for _, path := range f.paths {
		err := readIDs(path, yield)
		if err != nil {
			return usagef("--ids: %w", err)
		}
	}
	return nil
}

func readIDs(path string, yield func(string) bool) error {
	file, name, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for id, err := range idlist.Read(file) {
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if !yield(id) {
			break
		}
	}
	return nil
}

// idFlags is embedded by the commands that take many ids.
type idFlags struct {
	IDs     []idArg `arg:"" optional:"" name:"id" help:"Ids of tasks, or of their events."`
	IDFiles idFiles `name:"ids" placeholder:"FILE" help:"Read ids from this file, or from standard input for -: one on each line, or a listing, CSV or JSON that has an id column."`
}

// byID returns a filter for the ids of the arguments and of the files. An empty argument is kept unless there
// are others, so that a blank line does no harm, and a script's unset variable still matches nothing.
func (f idFlags) byID() operator.Filter {
	var filter operator.Filter
	if len(f.IDFiles.paths) > 0 {
		filter.MoreIDs = seq.From(f.IDFiles.read)
	}
	for _, id := range f.IDs {
		if id != "" {
			filter.IDs = append(filter.IDs, string(id))
		}
	}
	if !filter.HasIDs() && len(f.IDs) > 0 {
		filter.IDs = []string{""}
	}
	return filter
}
