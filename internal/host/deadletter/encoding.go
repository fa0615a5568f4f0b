package deadletter

import (
	"cmp"
	"os"
	"strings"

	"github.com/onceward/onceward/internal/storage/codec"
)

// queuesHoldPlainText reports whether the host takes a queue's messages as they are, and not as base64.
// A message cannot say which it is: "order123" is valid base64. The host starts the app beside host.json.
func queuesHoldPlainText() bool {
	hostFile, _ := os.ReadFile("host.json") // without one, the host's default applies
	value, _ := codec.Lookup(hostFile, "extensions", "queues", "messageEncoding")
	inFile, _ := codec.Text(value)
	override := os.Getenv("AzureFunctionsJobHost__extensions__queues__messageEncoding")
	return strings.EqualFold(cmp.Or(override, inFile), "none")
}
