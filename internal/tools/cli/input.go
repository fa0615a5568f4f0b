package cli

import (
	"io"
	"os"
)

// openInput opens a file, or standard input for "-", and returns what to call it in a message.
func openInput(path string) (file io.ReadCloser, name string, err error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), "standard input", nil
	}
	file, err = os.Open(path)
	return file, path, err
}

// readInput returns what openInput opens. It stops one byte past the limit, so the caller can tell that there was more.
func readInput(path string, limit int64) (content []byte, name string, err error) {
	file, name, err := openInput(path)
	if err != nil {
		return nil, name, err
	}
	defer file.Close()
	content, err = io.ReadAll(io.LimitReader(file, limit+1))
	return content, name, err
}
