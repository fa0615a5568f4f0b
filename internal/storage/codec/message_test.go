package codec_test

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

type line struct {
	ID    string  `json:"Id"`
	SKU   string  `json:"sku"`
	Price float64 `json:"price"`
}

const teaJSON = `{"Id":"41","sku":"thé","price":2.5}`

var tea = line{"41", "thé", 2.5}

func wantMessage[T any](t *testing.T, body string, want T) {
	t.Helper()
	got, err := codec.Message[T]([]byte(body))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%.80q: got %#v, %v; want %#v", body, got, err, want)
	}
}

func wantRefusal[T any](t *testing.T, body, cause string) {
	t.Helper()
	got, err := codec.Message[T]([]byte(body))
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.80q: got %#v, %v; want an error with %s", body, got, err, cause)
	}
}

func littleEndian(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func dataContract(element string, records ...string) string {
	return "@" + counted(element) + "\x08" + counted("http://schemas.microsoft.com/2003/10/Serialization/") + strings.Join(records, "")
}

// counted puts a short text's length before it.
func counted(text string) string { return string([]byte{byte(len(text))}) + text }

func TestEverySendersTextReadsAlike(t *testing.T) {
	type blob []byte
	for _, body := range []string{
		teaJSON, "\ufeff" + teaJSON, littleEndian("\ufeff" + teaJSON),
		dataContract("string", "\x99", counted(teaJSON)),
		dataContract("string", "\x9a", counted(teaJSON)[:1], "\x00", teaJSON, "\x01"),
		dataContract("string", "\xb7", counted(littleEndian(teaJSON))),
		dataContract("base64Binary", "\x9e", counted(teaJSON[:9]), "\x9f", counted(teaJSON[9:])),
	} {
		wantMessage(t, body, tea)
		wantMessage(t, body, teaJSON)
		wantMessage(t, body, []line{tea})
		wantMessage(t, body, []byte(body))
		wantMessage(t, body, blob(body))
	}
	wantMessage(t, dataContract("string", "\x83"), 1)
	wantMessage(t, teaJSON, jsontext.Value(teaJSON))
}

func TestTextIsNeverGuessed(t *testing.T) {
	whole := dataContract("string", "\x99", counted(teaJSON))
	for _, body := range []string{
		"{\"sku\":\"th\xe9\"}", "\ufeff\"th\xe9\"", "\xff\xfe\x00\xd8", whole[:len(whole)-1], whole + "x", dataContract("string", "\x9d\xff\xff\xff\xff"),
	} {
		wantRefusal[string](t, body, "not UTF-8")
		wantRefusal[line](t, body, "not UTF-8")
	}
}

func TestRecordsOnLines(t *testing.T) {
	for _, body := range []string{teaJSON + "\n" + teaJSON, "\r\n" + teaJSON + "\r\n\r\n" + teaJSON + "\r\n", teaJSON + teaJSON} {
		wantMessage(t, body, []line{tea, tea})
		wantRefusal[line](t, body, "must take []codec_test.line")
	}
	wantMessage(t, "["+teaJSON+"]\n", []line{tea})
	wantMessage(t, strconv.Quote("["+teaJSON+"]"), []line{tea})
	wantMessage(t, strconv.Quote(teaJSON), []line{tea})
	wantMessage(t, "1\n2\n", []int{1, 2})
	wantMessage(t, "1\n", []int{1})
	wantMessage(t, "null\n", []line(nil))
	wantRefusal[[]line](t, teaJSON+"\n"+teaJSON[:9], "record 2")
}

func TestNamesThatDifferOnlyInCase(t *testing.T) {
	const item = `{"id":"Line|41","Id":"41","sku":"thé","price":"2.50","x":1,"X":2}`
	type both struct {
		Own    string `json:"Id"`
		Cosmos string `json:"id"`
		Price  float64
	}
	type untagged struct{ ID string }
	wantMessage(t, item, tea)
	wantMessage(t, item, both{"41", "Line|41", 2.5})
	wantMessage(t, `{"items":[`+item+`]}`, struct{ Items []*line }{[]*line{&tea}})
	wantMessage(t, `{"id":"41","Id":"41"}`, untagged{"41"})
	wantRefusal[untagged](t, item, `both "id" and "Id"`)
	wantRefusal[line](t, `{"Id":"1","id":"2","Id":"3"}`, "duplicate")
}

func TestAnEnvelopeIsNeverReadAsItsRecord(t *testing.T) {
	for body, cause := range map[string]string{
		`{"messageType":["urn:message:Line"],"message":` + teaJSON + `}`:                                      `inside "message"`,
		`{"schema":{"type":"struct"},"payload":{"before":null,"after":` + teaJSON + `}}`:                      `inside "payload.after"`,
		`{"id":"e1","subject":"s","eventType":"t","eventTime":"2027-01-01T00:00:00Z","data":` + teaJSON + `}`: `inside "data"`,
		`{"specversion":"1.0","id":"e1","type":"t","data":` + teaJSON + `}`:                                   `inside "data"`,
		`{"specversion":"1.0","id":"e1","type":"another","data":{"n":1}}`:                                     `envelope from CloudEvents`,
		`{"article":"tea","cost":{}}`: `shares no field with codec_test.line, which would be all zeros: it has ["article" "cost"]`,
	} {
		wantRefusal[line](t, body, cause)
		wantRefusal[*line](t, body, cause)
		wantRefusal[line](t, strconv.Quote(body), cause)
		wantRefusal[[]line](t, "["+body+"]", cause)
	}
	wantRefusal[[]*line](t, `[null,{},`+teaJSON+`,{"article":"tea"}]`, "item 4: it shares no field")
	wantRefusal[struct{ Message line }](t, `{"message":{"article":"tea"}}`, "shares no field")
}

func TestZerosThatWereSentAreRead(t *testing.T) {
	type embedding struct{ line }
	type header struct{ ID, Subject string }
	const event = `{"specversion":"1.0","id":"e1","subject":"s","data":` + teaJSON + `}`
	for _, body := range []string{`{}`, `{ }`, `{"other":1,"PRICE":0}`, `{"sku":null}`} {
		wantMessage(t, body, line{})
		wantMessage(t, body, embedding{})
	}
	wantMessage(t, event, struct{}{})
	wantMessage(t, `{"Id":"41","messageType":"note","message":"hi","eventTime":1,"data":{}}`, line{ID: "41"})
	wantMessage(t, event, header{"e1", "s"})
	wantMessage(t, event, struct{ Data line }{tea})
	wantMessage(t, `{"line":{},"other":1}`, struct{ Line line }{})
}

func FuzzMessage(f *testing.F) {
	for _, body := range []string{teaJSON + "\n{}", `[{},null,{"id":1,"ID":2}]`, `"[{}]"`, dataContract("string", "\xb7\x02{\x00")} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		one, err := codec.Message[*line](body)
		list, listErr := codec.Message[[]*line](body)
		if err == nil && one != nil && (listErr != nil || !reflect.DeepEqual(list, []*line{one})) {
			t.Errorf("alone it is %v, and as a list %v, %v", one, list, listErr)
		}
	})
}
