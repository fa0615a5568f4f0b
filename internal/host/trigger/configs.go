package trigger

import "github.com/onceward/onceward/internal/config/manifest"

// Configs returns each function.json of an app whose functions have passed Check, by the name that the host knows it under.
func Configs(functions []manifest.Function) map[string]Config {
	configs := map[string]Config{}
	for _, f := range functions {
		on := Of(f)
		if f.Trigger == manifest.HTTP {
			configs[f.Name] = httpConfig(f, functions)
			continue
		}
		configs[f.Name] = on.Config(f)
		if on.Rescue != nil {
			configs[f.Name+RescueSuffix] = on.Rescue(f)
		}
	}
	return configs
}
