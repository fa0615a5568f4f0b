// Share runs the command in its arguments, and has all of its tests use the same servers.
package main

import (
	"log"
	"os"
	"os/exec"

	"github.com/onceward/onceward/internal/testkit/testenv"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: share command [argument...]")
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	err := testenv.Share(cmd)
	if err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
}
