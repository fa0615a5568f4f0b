package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"testing/fstest"
	"time"
)

// modified is every file's time, so that an archive depends only on its content.
var modified = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns a platform's archive, in the format that is usual there.
func pack(goos, goarch string, program, license []byte) (name string, archive []byte, err error) {
	executable := "onceward"
	extension := ".tar.gz"
	write := writeTar
	if goos == "windows" {
		executable = "onceward.exe"
		extension = ".zip"
		write = writeZip
	}
	var out bytes.Buffer
	err = write(&out, fstest.MapFS{
		"LICENSE":  {Data: license, Mode: 0o644, ModTime: modified},
		executable: {Data: program, Mode: 0o755, ModTime: modified},
	})
	return "onceward_" + goos + "_" + goarch + extension, out.Bytes(), err
}

func writeTar(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}
