package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Guest names an app that shares a topic or a storage account with other apps. The name is
// part of its table, its containers and its subscriptions, which keeps its work apart from theirs.
//
// The zero Guest is an ordinary app. Its names are fixed whatever its table is called, because
// deployed subscriptions write to them.
type Guest string

const (
	guestTable     = "oncewardguest"
	guestContainer = "onceward-guest-"

	maxSubscriptionName = 64
)

var guestName = regexp.MustCompile(`^[a-z0-9]{2,9}$`)

// GuestOf returns the guest that a table belongs to, or the zero Guest.
func GuestOf[T ~string](table T) Guest {
	name, ok := strings.CutPrefix(strings.ToLower(string(table)), guestTable)
	if ok && guestName.MatchString(name) {
		return Guest(name)
	}
	return ""
}

// Check refuses a name that Azure would refuse in one of the app's resources.
func (g Guest) Check(m Manifest) error {
	if !guestName.MatchString(string(g)) {
		return fmt.Errorf("the guest's name %q must be 2 to 9 lower-case letters and digits", g)
	}
	for _, f := range m.Functions {
		name := g.Subscription(f.Name)
		if len(f.Filter.Types) > 0 && len(name) > maxSubscriptionName {
			return fmt.Errorf("the subscription %s is longer than Event Grid's limit of %d characters: shorten the function's name or the guest's", name, maxSubscriptionName)
		}
	}
	return nil
}

// Table is the value of a guest's ONCEWARD_TABLE.
func (g Guest) Table() string { return guestTable + string(g) }

// DeadLetters is the container that Event Grid writes the app's dead letters to.
func (g Guest) DeadLetters() string { return g.container(DeadLetterContainer, "deadletters") }

// Archive is the container that they move to once they have been read.
func (g Guest) Archive() string { return g.container(ArchiveContainer, "archive") }

// Package is the container that the app's code is deployed to.
func (g Guest) Package() string { return g.container("app-package", "package") }

func (g Guest) container(ordinary, purpose string) string {
	if g == "" {
		return ordinary
	}
	return guestContainer + string(g) + "-" + purpose
}

// Subscription is the name of a function's Event Grid subscription.
func (g Guest) Subscription(function string) string {
	if g == "" {
		return SubscriptionName(function)
	}
	return string(g) + "--" + SubscriptionName(function)
}

// Function undoes Subscription, as far as Manifest.Find needs. It ignores case.
func (g Guest) Function(subscription string) string {
	return strings.TrimPrefix(strings.ToLower(subscription), g.Subscription(""))
}

// Filter returns the filter of a function's subscription, and the subject prefixes that
// the subscription must leave out. Together they exclude every other app's own events.
func (g Guest) Filter(f Function) (filter Filter, except []string) {
	filter = f.Filter
	switch {
	case f.Trigger == Job && g == "":
		except = []string{filter.SubjectPrefix + guestTable} // a job-due event's subject ends in its table
	case f.Trigger == Job:
		filter.SubjectSuffix = "/" + g.Table()
	case f.Name == DeadLettersFunction:
		filter.SubjectPrefix = BlobSubject(g.DeadLetters(), "")
	case slices.ContainsFunc(filter.Types, FromStorage):
		// Otherwise a function that failed would be sent the notice of its own dead letter, without end.
		for _, start := range []string{DeadLetterContainer + "/", ArchiveContainer + "/", Guest("").Package() + "/", guestContainer, "azure-webjobs-"} {
			except = append(except, containerSubject+start)
		}
	}
	return filter, except
}
