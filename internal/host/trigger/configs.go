package trigger

import "github.com/onceward/onceward/internal/config/manifest"

// Configs returns each function.json of an app whose functions have passed Check, by the name that the host
// knows it under. If asQueued is set, the host passes on a storage queue's text for the app to decode.
func Configs(functions []manifest.Function, asQueued bool) map[string]Config {
	configs := map[string]Config{}
	for _, f := range functions {
		on := Of(f)
		switch {
		case f.Trigger == manifest.HTTP:
			configs[f.Name] = httpConfig(f, functions)
		case f.Trigger == manifest.Queue && asQueued:
			configs[f.Name] = queueInput(f, QueuedBinding)
		default:
			configs[f.Name] = on.Config(f)
		}
		if on.Rescue != nil {
			configs[f.Name+RescueSuffix] = on.Rescue(f)
		}
	}
	return configs
}
