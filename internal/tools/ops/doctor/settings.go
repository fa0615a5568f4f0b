package doctor

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/local/dev"
)

const (
	settingsCheck = "settings"
	correctIt     = "Correct it in the environment or in " + file.Name + ", and in the deployed app's settings."
	workerRuntime = "FUNCTIONS_WORKER_RUNTIME"
)

// The CLI does not link the brokers, so it can check only their names.
var brokerName = regexp.MustCompile(`(?i)\b(kafka|nats|rabbitmq)\b`)

// Settings checks the environment and the local.settings.json in dir, without
// contacting anything. It reports whether they name a store that can be tried.
func (r *Report) Settings(dir string) (hasStore bool) {
	defer r.otherwise(settingsCheck, "the settings are complete and well formed")
	values, err := file.Load(dir)
	if err != nil {
		r.Add(settingsCheck, Problem, err.Error(), "Correct the file. Until then none of its settings count.")
		return false
	}
	get := settings.Lookup(func(name string) string { return strings.TrimSpace(cmp.Or(os.Getenv(name), values[name])) })
	r.coreTools(dir, values)
	r.names(values)
	r.logLevel(get(settings.LogLevel))

	where := get.Rows()
	if where == "" {
		r.Add(settingsCheck, Warning, "no storage is set, so the app can run only under onceward dev",
			"To run it elsewhere, or to check a deployed app, set "+settings.Storage+" or "+settings.StorageAccount+".")
	} else {
		hasStore = r.opens(services.OpenStorage(get))
	}
	r.opens(services.Open(eventSettings(get)))
	if where != "" && get(settings.TopicEndpoint) == "" && get(settings.Backbone) == "" {
		level := Problem
		if dev.IsLocal(where) { // dev brings its own topic
			level = Warning
		}
		r.Add(settingsCheck, level, settings.TopicEndpoint+" is not set, so outside onceward dev the app's events have nowhere to go",
			"Set it to the topic's endpoint, or choose another "+settings.Backbone+".")
	}
	return hasStore
}

// opens reports the error of building services, which does no I/O.
func (r *Report) opens(s *services.Services, err error) bool {
	if err != nil {
		r.Add(settingsCheck, Problem, err.Error(), correctIt)
		return false
	}
	_ = s.Close() // nothing was used
	return true
}

// eventSettings replaces the storage settings with valid ones, so that a mistake in them does not hide
// a mistake in the settings for events.
func eventSettings(get settings.Lookup) settings.Lookup {
	return get.With(map[string]string{
		settings.Storage: "UseDevelopmentStorage=true", settings.Store: "", settings.Blobs: "", settings.Table: "", settings.TimeScale: "",
		settings.Backbone: brokerName.ReplaceAllString(get(settings.Backbone), ""),
	})
}

// coreTools finds what Onceward accepts in the file but "func start" does not.
func (r *Report) coreTools(dir string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	text, _ := file.ReadJSON(filepath.Join(dir, file.Name)) // it has just been loaded
	_, err := codec.Lookup(text, "IsEncrypted")
	if err != nil {
		r.Add(settingsCheck, Warning, file.Name+" has no IsEncrypted: Onceward reads it as plain text, but Core Tools takes it for encrypted and fails",
			`Add "IsEncrypted": false beside "Values".`)
	}
	runtime := values[workerRuntime]
	if runtime != "" && !strings.EqualFold(runtime, "custom") {
		r.Add(settingsCheck, Warning, workerRuntime+" names another language, so Core Tools will not start this app", `Set it to "custom".`)
	}
}

// names finds misspelt settings, which would otherwise be ignored in silence.
func (r *Report) names(values map[string]string) {
	all := settings.Exported()
	maps.Copy(all, values)
	known := settings.Own()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if strings.HasPrefix(name, settings.Prefix) && !slices.Contains(known, name) {
			r.Add(settingsCheck, Warning, "Onceward has no setting "+name, "Check its spelling against "+strings.Join(known, ", ")+".")
		}
	}
}

func (r *Report) logLevel(text string) {
	level, err := zapcore.ParseLevel(text)
	switch {
	case err != nil:
		r.Add(settingsCheck, Problem, settings.LogLevel+" must be debug, info, warn or error", correctIt)
	case level > zapcore.InfoLevel:
		r.Add(settingsCheck, Warning, settings.LogLevel+" hides the sweep's status line, which the alerts watch", "Set it to info, or leave it out.")
	}
}
