// Package lint offers the checks of "onceward lint" to go vet and to other
// drivers of golang.org/x/tools/go/analysis. docs/reference/lint.md describes each check.
package lint

import "github.com/onceward/onceward/internal/tools/lint"

// Analyzer reports mistakes in Onceward handlers. A diagnostic's Category names its check.
var Analyzer = lint.Analyzer
