// Command release builds the CLI's archives and their checksums. From the same
// source and Go version they have the same bytes. Run it in the module's root:
//
//	go run ./internal/tools/build/release [-o DIR] [OS/ARCH ...]
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

func main() {
	log.SetFlags(0)
	dir := flag.String("o", "release", "the folder to write")
	flag.Parse()
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = platforms
	}
	err := release(*dir, chosen)
	if err != nil {
		log.Fatal("release: ", err)
	}
}

func release(dir string, chosen []string) error {
	for _, platform := range chosen {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("%q is not one of %s", platform, strings.Join(platforms, ", "))
		}
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return fmt.Errorf("run this in the module's root: %w", err)
	}
	err = os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, platform := range chosen {
		goos, goarch, _ := strings.Cut(platform, "/")
		program, err := compile(goos, goarch)
		if err != nil {
			return fmt.Errorf("compile for %s: %w", platform, err)
		}
		name, archive, err := pack(goos, goarch, program, license)
		if err != nil {
			return err
		}
		err = os.WriteFile(filepath.Join(dir, name), archive, 0o644)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(dir, name))
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums.Bytes(), 0o644)
}

func compile(goos, goarch string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "onceward-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	binary := filepath.Join(scratch, "onceward")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=", "-ldflags=-s -w -buildid=", "-o", binary, "./cmd/onceward")
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "GOARCH="+goarch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	err = cmd.Run()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
