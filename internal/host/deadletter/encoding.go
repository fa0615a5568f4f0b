package deadletter

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
)

// holdsPlainText reports whether the user has said that a function's messages are not base64.
// A message cannot say which it is: "order123" is valid base64. The host starts the app beside host.json.
func holdsPlainText(function string) bool {
	config, _ := os.ReadFile(filepath.Join(function, "function.json")) // Only a build has one.
	if bytes.Contains(config, []byte(`"name": "`+trigger.QueuedBinding+`"`)) {
		return false // The setting is then the build's, and not the user's.
	}
	hostFile, _ := os.ReadFile("host.json") // Without one, the host's default applies.
	value, _ := codec.Lookup(hostFile, "extensions", "queues", "messageEncoding")
	inFile, _ := codec.Text(value)
	override := os.Getenv("AzureFunctionsJobHost__extensions__queues__messageEncoding")
	return strings.EqualFold(cmp.Or(override, inFile), "none")
}
