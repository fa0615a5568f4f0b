package infra

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Options say which resources the app attaches to. All are in its resource group.
// The zero Options are for an ordinary app, which makes its own.
type Options struct {
	trigger.Existing

	Guest        manifest.Guest
	Topic        string
	AccountTopic string // the system topic of Account, unless these templates make it
}

const guestFlag = "--guest="

var (
	resourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{2,127}$`)
	accountName  = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	flagsComment = regexp.MustCompile(`(?m)^// Flags: ([^\r\n]*)`)
)

// flags returns the options as the command takes them.
func (o Options) flags() (flags []string) {
	add := func(flag, value string) {
		if value != "" {
			flags = append(flags, flag+value)
		}
	}
	add(guestFlag, string(o.Guest))
	add("--topic=", o.Topic)
	add("--account=", o.Account)
	add("--account-topic=", o.AccountTopic)
	for _, connection := range slices.Sorted(maps.Keys(o.Namespaces)) {
		add("--namespace="+connection+"=", o.Namespaces[connection])
	}
	return flags
}

// comment records the flags in a template, in the form that flagsComment finds.
func (o Options) comment() string {
	if len(o.flags()) == 0 {
		return ""
	}
	return "// Flags: " + strings.Join(o.flags(), " ") + "\n"
}

// StorageTopic is the name of the system topic of Account, or "" without one. For an
// account that these templates made, it is the name that they gave its topic.
func (o Options) StorageTopic() string {
	if o.Account == "" {
		return ""
	}
	return cmp.Or(o.AccountTopic, "egst-"+strings.TrimPrefix(o.Account, "st"))
}

func (o Options) check(m manifest.Manifest) error {
	switch {
	case o.Guest == "" && (o.Topic != "" || o.Account != ""):
		return errors.New("--topic and --account need --guest NAME, which keeps the app's names apart from those of other apps")
	case o.AccountTopic != "" && o.Account == "":
		return errors.New("--account-topic needs --account")
	case o.Account != "" && !accountName.MatchString(o.Account):
		return fmt.Errorf("%q is not a storage account's name, which is 3 to 24 lower-case letters and digits", o.Account)
	}
	topics := slices.DeleteFunc([]string{o.Topic, o.AccountTopic}, func(name string) bool { return name == "" })
	for _, name := range slices.AppendSeq(topics, maps.Values(o.Namespaces)) {
		if !resourceName.MatchString(name) {
			return fmt.Errorf("%q is not the name of a topic or a namespace: give its name in the resource group, not its address or its id", name)
		}
	}
	unused := maps.Clone(o.Namespaces)
	for _, f := range m.Functions {
		if trigger.Of(f).Namespaced {
			delete(unused, f.Source.Connection)
		}
		// The host keeps a consumer group's leases in the account, under a path that does not name the app.
		if o.Account != "" && o.Namespaces[f.Source.Connection] != "" && trigger.InDefaultGroup(f) {
			return fmt.Errorf("%s would split the default consumer group's events with any other app on the account: give it a group of its own, as in HUB/consumergroups/%s", f.Name, o.Guest)
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("--namespace: no Service Bus or Event Hubs function has the connection %q", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	if o.Guest == "" {
		return nil
	}
	return o.Guest.Check(m)
}
