package cli

import (
	"io"
	"os"
)

// readInput returns the bytes of a file, or of standard input for "-", and what to call
// it in a message. It stops one byte past the limit, so the caller can tell that there was more.
func readInput(path string, limit int64) (content []byte, name string, err error) {
	if path == "-" {
		content, err = io.ReadAll(io.LimitReader(os.Stdin, limit+1))
		return content, "standard input", err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, path, err
	}
	defer f.Close()
	content, err = io.ReadAll(io.LimitReader(f, limit+1))
	return content, path, err
}
