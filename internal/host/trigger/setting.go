package trigger

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
)

// A name or a schedule may refer to an app setting, as in "%ORDERS_QUEUE%". It goes into
// function.json as it is, and the host reads the setting, so one build serves every environment.

var reference = regexp.MustCompile(`%[A-Za-z]\w*%`)

// ReplaceSettings returns text with each reference replaced by what value makes of its setting's name.
func ReplaceSettings(text string, value func(setting string) string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return reference.ReplaceAllStringFunc(text, func(found string) string { return value(strings.Trim(found, "%")) })
}

// SettingsOf returns the settings that a function's source or schedule refers to.
func SettingsOf(f manifest.Function) []string {
	var names []string
	for _, found := range reference.FindAllString(f.Queue+" "+f.Source.Path+" "+f.Schedule, -1) {
		names = append(names, strings.Trim(found, "%"))
	}
	return names
}

// Resolve returns the function with its settings' values, so that its messages have the identities
// that they would have under the name itself. A setting that is not set stays a reference.
func Resolve(f manifest.Function, get settings.Lookup) manifest.Function {
	value := func(setting string) string { return cmp.Or(get(setting), "%"+setting+"%") }
	f.Schedule = ReplaceSettings(f.Schedule, value)
	f.Queue = ReplaceSettings(f.Queue, value)
	f.Source.Path = ReplaceSettings(f.Source.Path, value)
	return f
}

// ResolveAll is Resolve for each of some functions.
func ResolveAll(functions []manifest.Function, get settings.Lookup) []manifest.Function {
	var resolved []manifest.Function
	for _, f := range functions {
		resolved = append(resolved, Resolve(f, get))
	}
	return resolved
}

// sampleName gives each setting a value that every service accepts, so that the rest of a name can be checked.
func sampleName(setting string) string {
	return fmt.Sprintf("setting%x", crc32.ChecksumIEEE([]byte(strings.ToLower(setting))))
}
