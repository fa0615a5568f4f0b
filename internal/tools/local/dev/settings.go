package dev

import (
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/tools/project"
)

// azureSecret matches Azure's connection strings, and a topic's address.
var azureSecret = regexp.MustCompile(`(?i)(^|;)\s*(AccountKey|AccessKey|SharedAccessKey|SharedAccessSignature)\s*=|\.eventgrid\.azure\.`)

// userSettings returns what the app may have of the user's settings. Those that
// would point Onceward at another machine are withheld. So is any other Azure
// connection string that is only in local.settings.json, which tools fill with
// the deployed app's settings.
func (s *Server) userSettings() (map[string]string, error) {
	values, err := file.Load(filepath.Dir(s.opts.Project.File(file.Name)))
	if err != nil {
		return nil, err
	}
	exported := map[string]string{}
	for name, value := range settings.Exported() {
		if value != "" || values[settings.Canonical(name)] == "" {
			exported[settings.Canonical(name)] = value
		}
	}
	maps.Copy(exported, s.opts.Settings)
	maps.Copy(values, exported)

	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		why := ""
		switch {
		case value == "" || IsLocal(value):
		case settings.OfStorage(name), slices.Contains([]string{settings.Store, settings.Blobs, settings.TopicEndpoint, settings.WebPubSub}, name):
			why = "it does not point at this machine"
		case exported[name] == "" && azureSecret.MatchString(value):
			why = "it points at Azure; to use it all the same, export it"
		}
		if why != "" {
			delete(values, name)
			if !s.withheld[name] {
				s.withheld[name] = true
				s.log.from("dev")("not using %s: %s", name, why)
			}
		}
	}
	return values, nil
}

// FindProject is project.Find for a command that asks the app to describe itself. The app's main
// function may check its settings first, so it gets those of local.settings.json that dev would give it.
func FindProject(ctx context.Context, app string) (project.Project, error) {
	p, err := project.Find(ctx, app)
	if err != nil {
		return p, err
	}
	s := newServer(Options{Project: p}, "")
	values, _ := s.userSettings() // most apps need none, so a file that cannot be read stops nothing here
	p.Env = append(os.Environ(), settings.Environ(values)...)
	return p, nil
}

// environment returns the app's, reading local.settings.json afresh.
func (s *Server) environment() ([]string, error) {
	values, err := s.userSettings()
	if err != nil {
		return nil, err
	}
	maps.Copy(values, s.ownSettings())
	values["AZURE_FUNCTIONS_ENVIRONMENT"] = "Development"
	if s.guest != "" { // Core Tools keeps its timers' leases under this id, in the account that the apps share
		values["AzureFunctionsWebHost__hostid"] = s.guest.Table()
	}
	return settings.Environ(values), nil
}

// IsLocal reports whether a URL or a connection string reaches only this machine.
func IsLocal(value string) bool {
	value = strings.TrimSpace(value)
	scheme, _, _ := strings.Cut(strings.ToLower(value), ":")
	if scheme == "sqlite" || scheme == "folder" {
		return true
	}
	u, err := url.Parse(value)
	if err == nil && u.Scheme != "" {
		hosts := u.Query()["host"]
		if hosts != nil { // PostgreSQL's way to name a socket's folder
			return len(hosts) == 1 && (filepath.IsAbs(hosts[0]) || endpoint.IsLoopback(hosts[0]))
		}
		return endpoint.IsLoopback(u.Hostname())
	}
	parts, err := settings.ParseConnectionString(value)
	if err != nil {
		return false
	}
	endpoints := 0
	for name, part := range parts {
		if strings.HasSuffix(name, "endpoint") || name == "developmentstorageproxyuri" {
			endpoints++
			if !IsLocal(part) {
				return false
			}
		}
	}
	if parts["accountname"] != "" { // a service without an endpoint is the account's, on Azure
		return parts["blobendpoint"] != "" && parts["tableendpoint"] != "" && parts["queueendpoint"] != ""
	}
	return endpoints > 0 || strings.EqualFold(parts["usedevelopmentstorage"], "true")
}
