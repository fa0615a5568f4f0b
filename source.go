package onceward

import (
	"embed"
	"io/fs"
	_ "unsafe" // for go:linkname
)

// An embed pattern cannot reach above its own folder, so this has to be in the module's root.
//
//go:embed LICENSE go.mod go.sum *.go blobs cmd/onceward event handlers idempotency internal lint oncetest runtime store telemetry
var source embed.FS //nolint:unused // sourceCode returns it

// sourceCode returns this module's files, which "onceward new" copies into a new app. Package scaffold
// reaches it through the linker, which keeps it out of the API, and out of every program that does not call it.
//
//go:linkname sourceCode
func sourceCode() fs.FS { return source } //nolint:unused // package scaffold calls it
