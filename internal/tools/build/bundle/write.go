package bundle

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// inventory lists the files that the last build put in a folder: the only ones the next may touch.
const inventory = ".onceward-build"

// WriteFolder writes the bundle into dir, in place of an earlier one. It never
// removes or overwrites a file that it did not write.
func (b Bundle) WriteFolder(dir, binary string) error {
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = b.clear(root)
	if err != nil {
		return err
	}
	err = root.WriteFile(inventory, []byte(strings.Join(b.paths(), "\n")+"\n"), 0o644)
	if err != nil {
		return err
	}
	for _, name := range b.paths() {
		err := root.MkdirAll(path.Dir(name), 0o755)
		if err != nil {
			return err
		}
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, b.mode(name))
		if err != nil {
			return err
		}
		err = errors.Join(b.copy(f, name, binary), f.Close())
		if err != nil {
			return err
		}
	}
	return nil
}

// clear removes the last build's files, once it is sure that this one's will fit.
func (b Bundle) clear(root *os.Root) error {
	listed, err := root.ReadFile(inventory)
	if errors.Is(err, fs.ErrNotExist) {
		var entries []fs.DirEntry
		entries, err = fs.ReadDir(root.FS(), ".")
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return path.Ext(e.Name()) != ".zip" }) {
			return fmt.Errorf("%s holds files that onceward build did not write: choose a new or empty folder with -o", root.Name())
		}
	}
	if err != nil {
		return err
	}
	ours := strings.FieldsFunc(string(listed), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, name := range b.paths() {
		info, err := root.Lstat(name)
		if err == nil && !info.IsDir() && !slices.ContainsFunc(ours, func(own string) bool { return strings.EqualFold(own, name) }) {
			return fmt.Errorf("%s is in the way, and onceward build did not write it: move it", filepath.Join(root.Name(), name))
		}
	}
	for _, name := range ours {
		err := root.Remove(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		dir := path.Dir(name)
		if dir != "." {
			_ = root.Remove(dir) // only if that left it empty
		}
	}
	return nil
}

// WriteZip writes the bundle as a zip, whose bytes depend on nothing but its files'.
func (b Bundle) WriteZip(name, binary string) error {
	err := os.MkdirAll(filepath.Dir(name), 0o755)
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".onceward-*.zip")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	err = errors.Join(b.zip(f, binary), f.Chmod(0o644), f.Close())
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}

func (b Bundle) zip(w io.Writer, binary string) error {
	archive := zip.NewWriter(w)
	for _, name := range b.paths() {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(b.mode(name))
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		err = b.copy(entry, name, binary)
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func (b Bundle) mode(name string) fs.FileMode {
	if name == b.Executable {
		return 0o755
	}
	return 0o644
}

func (b Bundle) copy(w io.Writer, name, binary string) error {
	if name != b.Executable {
		_, err := w.Write(b.Files[name])
		return err
	}
	f, err := os.Open(binary)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
