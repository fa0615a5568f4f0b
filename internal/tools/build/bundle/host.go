package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/host/trigger"
)

// HostFile is the name of the host's configuration.
const HostFile = "host.json"

// The settings in host.json that an app depends on.
const (
	executableKey = "customHandler.description.defaultExecutablePath"
	forwardingKey = "customHandler.enableForwardingHttpRequest"
	proxyingKey   = "customHandler.enableProxyingHttpRequest"
	prefixKey     = "extensions.http.routePrefix"
	queuesKey     = "extensions.queues"
	encodingKey   = queuesKey + ".messageEncoding"
	timeoutKey    = "functionTimeout"
	bundleKey     = "extensionBundle.version"
)

var (
	timeSpan    = regexp.MustCompile(`^(?:(\d{1,4})\.)?([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?$`)
	staleBundle = regexp.MustCompile(`^[\[(]?\s*[0-3](\.[^,]*)?(,\s*([0-3](\..*)?|4(\.0)*\s*\))[\])]?)?$`)
)

// Host is a user's host.json. What it leaves out is filled in; the rest passes
// through. Like the host, it ignores the case of names.
type Host struct {
	path string
	root object
}

type object = map[string]any

// ReadHost reads host.json as people save it. An absent file is an empty one.
func ReadHost(path string) (Host, error) {
	h := Host{path: path}
	text, err := file.ReadJSON(path)
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	} else if err != nil {
		return h, err
	}
	if json.Unmarshal(text, &h.root, jsontext.AllowDuplicateNames(true)) != nil {
		return h, fmt.Errorf("%s: it must hold a JSON object", path)
	}
	return h, nil
}

// FunctionTimeout is how long the host lets an invocation run.
func (h Host) FunctionTimeout() (time.Duration, error) {
	text := cmp.Or(h.text(timeoutKey), "00:30:00")
	if text == "-1" {
		return 1<<63 - 1, nil
	}
	d, ok := parseTimeSpan(text)
	if ok && d >= time.Second {
		return d, nil
	}
	return 0, fmt.Errorf(`%q is not a time of a second or more, such as "00:05:00"`, text)
}

func parseTimeSpan(text string) (time.Duration, bool) {
	m := timeSpan.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	days, _ := strconv.Atoi(m[1])
	d, err := time.ParseDuration(m[2] + "h" + m[3] + "m0" + m[4] + "s")
	return d + time.Duration(days)*24*time.Hour, err == nil
}

// Queues are the host's options for storage queues.
type Queues struct {
	PlainText         bool // messages are not base64
	AsQueued          bool // host.json does not say whether they are, so the app decodes them
	MaxDequeueCount   int
	VisibilityTimeout time.Duration // the wait after a failure
}

// Queues returns the options, with the host's own defaults for those that are left out.
func (h Host) Queues() (Queues, error) {
	encoding := strings.ToLower(cmp.Or(h.text(encodingKey), "base64"))
	count, err := strconv.ParseFloat(cmp.Or(h.text(queuesKey+".maxDequeueCount"), "5"), 64)
	wait, ok := parseTimeSpan(cmp.Or(h.text(queuesKey+".visibilityTimeout"), "00:00:00"))
	switch {
	case encoding != "base64" && encoding != "none":
		return Queues{}, errors.New(`messageEncoding must be "base64" or "none"`)
	case err != nil || count < 1:
		return Queues{}, errors.New("maxDequeueCount must be a number of 1 or more")
	case !ok:
		return Queues{}, errors.New(`visibilityTimeout must be a time, such as "00:01:00"`)
	}
	return Queues{PlainText: encoding == "none", AsQueued: !h.statesEncoding(), MaxDequeueCount: int(count), VisibilityTimeout: wait}, nil
}

func (h Host) statesEncoding() bool { return h.get(encodingKey) != nil }

// passingQueuesOn returns the file under which the host leaves it to the app to decode a queue's text, unless the user has said how.
func (h Host) passingQueuesOn(m manifest.Manifest) Host {
	if !slices.ContainsFunc(m.Functions, func(f manifest.Function) bool { return f.Trigger == manifest.Queue }) {
		return h
	}
	return h.orElse(object{encodingKey: "none"})
}

// For returns the file with the defaults that the app's triggers want.
func (h Host) For(m manifest.Manifest) Host {
	for _, f := range m.Functions {
		h = h.orElse(trigger.Of(f).HostDefaults)
	}
	return h.renewingFor(m).batchingFor(m)
}

func (h Host) orElse(defaults object) Host {
	for key, value := range defaults {
		if h.get(key) == nil {
			h.root = set(h.root, key, value)
		}
	}
	return h
}

// Check returns every reason why the app would not work under this host.json.
func (h Host) Check(m manifest.Manifest) error {
	var problems []error
	problem := func(key, format string, args ...any) {
		problems = append(problems, h.problem(key, format, args...))
	}
	v := h.text("version")
	if v != "" && v != "2.0" && v != "2" {
		problem("version", `it must be "2.0"`)
	}
	v = h.text(bundleKey)
	if staleBundle.MatchString(v) {
		problem(bundleKey, `%s is older than Flex Consumption allows; use "[4.*, 5.0.0)"`, v)
	}
	executable := h.executable("")
	top, _, _ := strings.Cut(executable, "/")
	if !fs.ValidPath(executable) || executable == "." || strings.Contains(executable, ":") || strings.HasSuffix(strings.ToLower(executable), ".json") {
		problem(executableKey, `it must name a program inside the app's folder, such as "handler"`)
	}
	_, err := h.Queues()
	if err != nil {
		problem(queuesKey, "%v", err)
	}
	for _, f := range m.Functions {
		if strings.EqualFold(f.Name, top) {
			problem(executableKey, "%s is also the folder of the function %s; change one of them", top, f.Name)
		}
		if f.BuiltIn && !h.loads(f) {
			problem("functions", "it leaves out %s, without which nothing is recovered", f.Name)
		}
	}
	return errors.Join(append(problems, h.checkTimeouts(m), h.checkHTTP(m))...)
}

// problem is an error about one setting.
func (h Host) problem(key, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", h.path, key, fmt.Sprintf(format, args...))
}

// loads reports whether the host would load the function. The setting "functions" can list the only ones to load.
func (h Host) loads(f manifest.Function) bool {
	only, _ := h.get("functions").([]any)
	return only == nil || slices.ContainsFunc(only, func(name any) bool { return strings.EqualFold(fmt.Sprint(name), f.Name) })
}

// executable is spelled without "./": Core Tools sets the executable bit only on an exact match.
func (h Host) executable(goos string) string {
	name := path.Clean(strings.ReplaceAll(cmp.Or(h.text(executableKey), "handler"), `\`, "/"))
	name = strings.TrimSuffix(name, ".exe")
	if goos == "windows" {
		name += ".exe"
	}
	return name
}

// with returns the file to ship.
func (h Host) with(executable string) object {
	h = h.orElse(object{
		proxyingKey:          true,
		"extensionBundle.id": "Microsoft.Azure.Functions.ExtensionBundle", bundleKey: "[4.*, 5.0.0)",
	})
	return set(set(h.root, "version", "2.0"), executableKey, executable)
}

// get returns the value at a dotted key, or nil.
func (h Host) get(key string) any {
	return find(h.root, strings.ToLower(strings.ReplaceAll(key, ".", ":")))
}

// find reads a key as .NET does, to which {"a:b": 1} is the same as {"A": {"b": 1}}.
func find(o object, key string) any {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if strings.EqualFold(name, key) {
			return o[name]
		}
		rest, leads := strings.CutPrefix(key, strings.ToLower(name)+":")
		if !leads {
			continue
		}
		inner, _ := o[name].(object)
		value := find(inner, rest)
		if value != nil {
			return value
		}
	}
	return nil
}

func (h Host) text(key string) string {
	value := h.get(key)
	if value != nil {
		return strings.TrimSpace(fmt.Sprint(value))
	}
	return ""
}

// set returns a copy of o with the value at a dotted key.
func set(o object, key string, value any) object {
	name, rest, nested := strings.Cut(key, ".")
	if nested {
		inner, _ := o[spelling(o, name)].(object)
		value = set(inner, rest, value)
	}
	changed := object{}
	maps.Copy(changed, o)
	delete(changed, spelling(o, name))
	changed[name] = value
	return changed
}

// spelling returns name as o has it.
func spelling(o object, name string) string {
	for _, have := range slices.Sorted(maps.Keys(o)) {
		if strings.EqualFold(have, name) {
			return have
		}
	}
	return name
}
