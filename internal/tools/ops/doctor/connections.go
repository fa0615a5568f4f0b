package doctor

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Connections checks that the environment, or the local.settings.json in dir, has
// the settings with which the host reaches each function's source.
func (r *Report) Connections(dir string, app manifest.Manifest) {
	const check = "connections"
	values, _ := file.Load(dir) // Settings reports a broken file
	names := slices.Collect(maps.Keys(values))
	isSet := func(name string) bool { // the host ignores the case of names
		return os.Getenv(name) != "" || slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) && values[n] != "" })
	}
	for _, f := range app.Functions {
		var needed [][]string // one of each list
		for _, name := range trigger.SettingsOf(f) {
			needed = append(needed, []string{name})
		}
		if f.Source.Connection != "" {
			needed = append(needed, trigger.Of(f).Connects(f)...)
		}
		if len(needed) == 0 {
			continue
		}
		defer r.otherwise(check, "every function's connection is set")
		for _, either := range needed {
			if !slices.ContainsFunc(either, isSet) {
				r.Add(check, Warning, fmt.Sprintf("%s is not set, so outside onceward dev nothing reaches %s", strings.Join(either, " or "), f.Name),
					"Set it here and in the deployed app's settings. The templates that onceward infra writes set the last of these.")
			}
		}
	}
}
