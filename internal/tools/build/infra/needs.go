package infra

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/host/trigger"
)

// This file adds what the functions' triggers need to the plan.

var (
	onlyParameter  = regexp.MustCompile(`'\$\{(setting_\w+)\}'`)
	startParameter = regexp.MustCompile(`(?m)^param (\w+) string = '(\d{4}-[\d:TZ-]+)'`)
)

func (p *plan) add(needs trigger.Needs) {
	for _, declaration := range needs.Resources {
		p.Resources = union(p.Resources, withParameters(declaration))
	}
	for _, declaration := range needs.Exclusive {
		p.addExclusive(withParameters(declaration))
	}
	maps.Copy(p.Settings, needs.Settings)
	if needs.Start != "" {
		p.Starts[needs.Start] = time.Now().UTC().Format(time.RFC3339)
	}
	p.assign("identity", needs.Grants...)
}

// addExclusive adds a resource that waits for the last one of its kind, whichever function needed that.
func (p *plan) addExclusive(declaration string) {
	symbol := strings.Fields(declaration)[1]
	if slices.Contains(p.exclusive, symbol) {
		return
	}
	if len(p.exclusive) > 0 {
		last := p.exclusive[len(p.exclusive)-1]
		if !strings.Contains(declaration, "${"+last+".") { // Bicep objects to naming a resource that is referred to already.
			declaration = strings.TrimSuffix(declaration, "}") + "  dependsOn: [" + last + "]\n}"
		}
	}
	p.exclusive = append(p.exclusive, symbol)
	p.Resources = append(p.Resources, declaration)
}

// addNames gives each setting that a function refers to a parameter, which then also names the resource.
func (p *plan) addNames(f manifest.Function) {
	for _, name := range trigger.SettingsOf(f) {
		if !slices.ContainsFunc(p.Names, func(other string) bool { return strings.EqualFold(name, other) }) {
			p.Names = append(p.Names, name)
			p.Settings[name] = settingParameter(name)
		}
	}
}

func settingParameter(setting string) string { return "setting_" + strings.ToLower(setting) }

// withParameters replaces the references to settings in a declaration's strings.
func withParameters(declaration string) string {
	declaration = trigger.ReplaceSettings(declaration, func(setting string) string { return "${" + settingParameter(setting) + "}" })
	return onlyParameter.ReplaceAllString(declaration, "$1")
}

// keepStarts takes the times that an earlier template has. A later time would skip
// the changes of a feed that has no checkpoint yet.
func (p *plan) keepStarts(earlier string) error {
	f, err := os.Open(earlier)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(textfile.NewReader(f))
	for _, found := range startParameter.FindAllStringSubmatch(string(text), -1) {
		if p.Starts[found[1]] != "" {
			p.Starts[found[1]] = found[2]
		}
	}
	return err
}
