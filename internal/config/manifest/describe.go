package manifest

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json"
)

// Of returns the manifest of a *runtime.App in this process.
func Of(app interface{ Describe(io.Writer) error }) (m Manifest, err error) {
	var text bytes.Buffer
	err = app.Describe(&text)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text.Bytes(), &m)
	return m, err
}
