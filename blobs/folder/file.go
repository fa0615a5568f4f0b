package folder

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/onceward/onceward/blobs"
)

const (
	extension = ".blob"
	maxStem   = 120
)

// fileName is flat, short and in one letter case, so it is legal and distinct on
// every file system whatever the blob is called.
func fileName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x%s", stem(name), sum[:16], extension)
}

// stem is the start of a name, made safe. A prefix's stem is a prefix of the
// name's stem, which lets a listing skip other files unopened.
func stem(name string) string {
	name = name[:min(len(name), maxStem)]
	safe := []byte(name)
	for i, c := range safe {
		switch {
		case 'A' <= c && c <= 'Z':
			safe[i] = c - 'A' + 'a'
		case !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-", rune(c)):
			safe[i] = '_'
		}
	}
	return string(safe)
}

// header starts a blob's file. The name and then the content follow it.
type header struct {
	ETag    [8]byte
	NameLen uint16
}

func writeBlob(f *os.File, name string, content io.Reader) error {
	h := header{NameLen: uint16(len(name))}
	rand.Read(h.ETag[:])
	start, err := binary.Append(nil, binary.BigEndian, h)
	if err != nil {
		return err
	}
	_, err = f.Write(append(start, name...))
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err != nil {
		return err
	}
	return f.Sync()
}

// openBlob returns a file positioned at its content, or blobs.ErrNotFound.
func openBlob(dir *os.Root, file string) (*os.File, blobs.Info, error) {
	f, err := dir.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		err = blobs.ErrNotFound
	}
	if err != nil {
		return nil, blobs.Info{}, err
	}
	info, err := readInfo(f)
	if err != nil {
		f.Close()
		return nil, blobs.Info{}, fmt.Errorf("%s is not a blob's file: %w", f.Name(), err)
	}
	return f, info, nil
}

func statBlob(dir *os.Root, file string) (blobs.Info, error) {
	f, info, err := openBlob(dir, file)
	if err != nil {
		return info, err
	}
	return info, f.Close()
}

func readInfo(f *os.File) (blobs.Info, error) {
	stat, err := f.Stat()
	if err != nil {
		return blobs.Info{}, err
	}
	var h header
	err = binary.Read(f, binary.BigEndian, &h)
	if err != nil {
		return blobs.Info{}, err
	}
	name := make([]byte, h.NameLen)
	_, err = io.ReadFull(f, name)
	if err != nil {
		return blobs.Info{}, err
	}
	return blobs.Info{
		Name:     string(name),
		ETag:     fmt.Sprintf("0x%X", h.ETag),
		Size:     stat.Size() - int64(binary.Size(h)+len(name)),
		Modified: stat.ModTime().UTC().Truncate(time.Second),
	}, nil
}
