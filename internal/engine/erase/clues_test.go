package erase

import (
	"testing"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
)

func TestMentionIsFoundOnlyAsAWholeWord(t *testing.T) {
	c := newClues(layout.UserPartition("customers", "cust-1"), []string{" Ada@Example.com ", "order-1"})
	for data, want := range map[string]bool{
		`{"to":"ADA@example.com"}`:             true,
		`{"to":"ada\u0040example.com"}`:        true,
		`{"note":"to\nada@example.com"}`:       true,
		`Write to ada@example.com.`:            true,
		`order-10, then order-1`:               true,
		`{"to":"mary.ada@example.com"}`:        false,
		`{"to":"ada@example.com.au"}`:          false,
		`{"order":"order-10","of":"éorder-1"}`: false,
	} {
		if c.inData([]byte(data)) != want {
			t.Errorf("in %s: want %t", data, want)
		}
	}
}

func TestKeyIsAHintOnlyWhereItStandsAlone(t *testing.T) {
	for _, c := range []struct {
		key  string
		ev   event.Event
		want bool
	}{
		{"o'neil", event.Event{Data: []byte(`{"ids":["o'neil"]}`)}, true},
		{"cust-1", event.Event{Subject: "customers/cust-1/orders"}, true},
		{"cust-1", event.Event{Headers: event.Headers{Key: "cust-1"}}, true},
		{"cust-1", event.Event{Subject: "customers/cust-10", Data: []byte(`{"note":"ask cust-1"}`)}, false},
		{"42", event.Event{Subject: "42", Data: []byte(`"42"`)}, false},
	} {
		clues := newClues(layout.UserPartition("customers", c.key), nil)
		if clues.hints(c.ev) != c.want {
			t.Errorf("%s in %+v: want %t", c.key, c.ev, c.want)
		}
	}
}

func TestEventsWithOneIDAreToldApartByTheBestThatBothRowsKnow(t *testing.T) {
	var known marks
	known.add(eventMark{Origin: "new", Source: "shop", Fingerprint: "ada", Function: "Join"})
	known.add(eventMark{Origin: "new", Source: "till"})
	known.add(eventMark{Origin: "earlier", Fingerprint: "ada", Function: "Join"})
	known.add(eventMark{Function: "Rename"})
	known.sort()
	for m, want := range map[eventMark]bool{
		{Origin: "new", Source: "shop", Function: "Mail"}:                        true,
		{Origin: "new", Source: "till"}:                                          true,
		{Origin: "new", Source: "bank", Fingerprint: "ada", Function: "Join"}:    false,
		{Origin: "earlier", Source: "shop", Fingerprint: "ada"}:                  true,
		{Origin: "earlier", Source: "shop", Fingerprint: "bo", Function: "Join"}: false,
		{Origin: "earlier", Function: "Join"}:                                    true,
		{Origin: "earlier", Function: "Mail"}:                                    false,
		{Function: "Rename"}:                                                     false,
	} {
		if known.has(m) != want {
			t.Errorf("%+v: want %t", m, want)
		}
	}
}
