package event_test

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
)

var morning = time.Date(2027, 1, 31, 9, 30, 0, 0, time.UTC)

const (
	gridEvent = `{"id":"e1","topic":"/shop","subject":"orders/7","eventType":"placed","eventTime":"2027-01-31T09:30:00.0000000Z",
		"dataVersion":"2","metadataVersion":"1","data":{"n":9007199254740993}}`
	cloudEvent = `{"specversion":"1.0","id":"e1","source":"/shop","type":"placed","subject":"orders/7","time":"2027-01-31T09:30:00Z",
		"dataversion":2,"data":{"n":9007199254740993}}`
)

var (
	full = event.Event{
		ID: "e1", Source: "/shop", Type: "placed", Subject: "orders/7", Time: morning,
		DataVersion: "2", Data: []byte(`{"n":9007199254740993}`),
	}
	valid = map[string]event.Event{
		gridEvent:  full,
		cloudEvent: full,
		`{"Id":"1","EventType":"t","Topic":"s","Data":[1]}`:                    {ID: "1", Type: "t", Source: "s", Data: []byte("[1]")},
		` {"id":"1","type":"t","subject":null,"time":null,"data":null}` + "\n": {ID: "1", Type: "t"},
		// Extensions that share a name with Event Grid's fields, before and after the real ones.
		`{"topic":5,"eventtype":true,"id":"1","source":"s","type":"t","time":"2027-01-31T09:30:00Z","eventtime":"soon"}`: {ID: "1", Source: "s", Type: "t", Time: morning},
		`{"id":"1","type":"t","dataVersion":"v\u0031","traceparent":"00-a","tracestate":{}}`:                             {ID: "1", Type: "t", DataVersion: "v1", Trace: event.Trace{Parent: "00-a"}},
		`{"id":"1","type":"t","data_base64":"eyJhIjoxfQ=="}`:                                                             {ID: "1", Type: "t", Data: []byte(`{"a":1}`), Binary: []byte(`{"a":1}`)},
		`{"id":"1","type":"t","data_base64":"AAEC"}`:                                                                     {ID: "1", Type: "t", Data: []byte(`"AAEC"`), Binary: []byte{0, 1, 2}},
		`{"id":"1","type":"t","data":{"a":"\ud800","a":2}}`:                                                              {ID: "1", Type: "t", Data: []byte(`{"a":"\ud800","a":2}`)},
	}
	invalid = map[string]string{
		``:                                      "EOF",
		`[]`:                                    "expected a JSON object",
		`{"type":"t"}`:                          `no "id"`,
		`{"id":"1"}`:                            `no "type"`,
		`{"id":1,"type":"t"}`:                   `"id": must be a string`,
		`{"id":"1","type":"t"`:                  "EOF",
		`{"id":"1","type":"t",}`:                "invalid character",
		`{"id":"1","type":"t"}{"id":"2"}`:       "text after",
		`{"id":"1","type":"t","time":"1/2/27"}`: `time "1/2/27"`,
		`{"id":"1","type":"t","data_base64":"?"}`:                    "base64",
		`{"id":"1","type":"t","data":` + strings.Repeat("[", 20_000): "max depth",
	}
)

func TestParse(t *testing.T) {
	for raw, want := range valid {
		if got, err := event.Parse([]byte(raw)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %q, %v\nwant %q", raw, got, err, want)
		}
	}
	for raw, want := range invalid {
		if _, err := event.Parse([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %.200v, want %q", raw, err, want)
		}
	}
}

func TestABadFieldLeavesTheIdentityReadable(t *testing.T) {
	e, err := event.Parse([]byte(`{"subject":7,"id":"1","source":"s","type":"t"}`))
	if err == nil || e.ID != "1" || e.Source != "s" || e.Type != "t" {
		t.Errorf("got %q, %v", e, err)
	}
}

var spellings = []string{
	"2027-01-31T09:30:00Z", "2027-01-31t09:30:00z", " 2027-01-31 09:30:00 ", "2027-01-31T09:30:00.0000000",
	"2027-01-31T11:30:00+02:00", "2027-01-31T04:30:00-0500", "2027-01-31 10:30:00+01", "2027-01-31 10:30:00.000 +01:00",
	"2027-01-31T10:30:00 +01:00", "2027-01-31T09:30Z", "2027-01-31 09:30",
}

func TestParseTime(t *testing.T) {
	for _, text := range spellings {
		if got, err := event.ParseTime(text); err != nil || !got.Equal(morning) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "01/02/2027 09:30:00", "2027-01-31", "2027-02-30T00:00:00Z", "2027-01-31 09:30:00 EST", "9999-12-31T23:59:59-01:00"} {
		if got, err := event.ParseTime(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

// Whatever parses is JSON, and survives being stored and read back.
func FuzzParse(f *testing.F) {
	for raw := range valid {
		f.Add([]byte(raw))
	}
	for raw := range invalid {
		f.Add([]byte(raw[:min(len(raw), 100)]))
	}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	f.Fuzz(func(t *testing.T, raw []byte) {
		e, err := event.Parse(raw)
		if err != nil {
			return
		}
		if !jsontext.Value(raw).IsValid(lenient...) {
			t.Fatal("accepted text that is not JSON")
		}
		stored, err := e.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		var back event.Event
		if err := back.UnmarshalJSON(stored); err != nil {
			t.Fatalf("%s: %v", stored, err)
		}
		data := jsontext.Value(bytes.Clone(e.Data))
		if err := data.Compact(); len(data) > 0 && err != nil {
			t.Fatal(err)
		}
		if string(data) == "null" {
			data = nil
		}
		e.Data, e.Time, back.Time = data, e.Time.UTC(), back.Time.UTC()
		if !reflect.DeepEqual(e, back) {
			t.Fatalf("%q came back as %q", e, back)
		}
	})
}

func FuzzParseTime(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := event.ParseTime(text)
		if err != nil {
			return
		}
		if again, err := event.ParseTime(got.UTC().Format(time.RFC3339Nano)); err != nil || !again.Equal(got) {
			t.Fatalf("%v came back as %v, %v", got, again, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{"EventGrid": gridEvent, "CloudEvents": cloudEvent} {
		b.Run(name, func(b *testing.B) {
			raw := []byte(text)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := event.Parse(raw); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
