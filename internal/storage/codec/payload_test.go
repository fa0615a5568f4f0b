package codec_test

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

type order struct {
	Count int64
	Parts [1]uint16
	At    *time.Time
	Extra any
}

func TestOrdinaryFormsDecodeLikeTheCleanOne(t *testing.T) {
	const clean = `{"count":5,"parts":[20],"at":"2024-05-01T00:00:00Z","extra":9007199254740993}`
	want, err := codec.Payload[order]([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	untidy := strings.NewReplacer(":5", ": 5.0", "20]", "2e1]", "00Z", "00.0000000").Replace(clean)
	for _, form := range []string{
		untidy, strconv.Quote(clean), strconv.Quote(" " + untidy), "\ufeff" + clean,
		strings.Replace(clean, "T00:00:00Z", " 00:00:00", 1),
		strings.Replace(clean, "T00:00:00Z", "", 1),
		strings.NewReplacer(":5", `:"5"`, "20]", `"20.00"]`).Replace(clean),
	} {
		if got, err := codec.Payload[order]([]byte(form)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
	if got, err := codec.Payload[string]([]byte(strconv.Quote(clean))); err != nil || got != clean {
		t.Errorf("a handler of text got %q, %v", got, err)
	}
}

func TestNoAmountOrTimeIsGuessed(t *testing.T) {
	for data, cause := range map[string]string{
		`{"count":5.5}`:                   "count",
		`{"count":5.0000000000000000001}`: "more digits",
		`{"count":9007199254740992.0}`:    "more digits",
		`{"count":1e-999}`:                "more digits",
		`{"parts":[-1.0]}`:                "out of range",
		`{"parts":[65536.0]}`:             "out of range",
		`{"count":5.0,"at":"01/02/2024"}`: "01/02/2024",
		`{"count":"5.5"}`:                 "count",
		`{"count":"1,250"}`:               `int64 within "/count": "1,250" is not a number`,
		`{"count":""}`:                    `"" is not a number`,
		`{"parts":["65536"]}`:             "out of range",
		`{"count":5,"COUNT":6}`:           `both "count" and "COUNT"`,
		`"null"`:                          "string",
		`{"count":5.0,"count":6}`:         "duplicate",
		`{"x":` + nested(1000) + `}`:      "limit of 1000 levels",
		strconv.Quote(nested(1001)):       "limit of 1000 levels",
	} {
		if got, err := codec.Payload[order]([]byte(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.50s: got %+v, %v; want an error with %q", data, got, err, cause)
		}
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestDeepDataCanStillBeFoundAndStored(t *testing.T) {
	deep := nested(9990)
	if got, err := codec.Lookup([]byte(`{"a":`+deep+`,"b" : `+deep+` }`), "b"); err != nil || string(got) != deep {
		t.Errorf("got %.20s, %v", got, err)
	}
	if _, err := codec.Payload[order]([]byte(`{"count":1,"text":"\"` + deep + `","x":` + nested(999) + `}`)); err != nil {
		t.Error(err)
	}
}

func TestAnEventCarriesNoNumberThatTheHostWouldChange(t *testing.T) {
	for number, ok := range map[string]bool{
		`19.990000000000000000`: true, `0.30000000000000004`: true, `123456789012345678901234567890`: true, `"12345678901234567.89"`: true,
		`12345678901234567.89`: false, `1.000000000000000001`: false,
	} {
		if _, err := codec.MarshalEvent(map[string]jsontext.Value{"amount": []byte(number)}); (err == nil) != ok || !ok && !strings.Contains(err.Error(), "/amount") {
			t.Errorf("%s: got %v", number, err)
		}
	}
}

func TestAResultKeepsItsBytes(t *testing.T) {
	type status string
	type result struct {
		Text   string
		Status *status
		Names  map[string]string
		Loose  any
		At     time.Time
	}
	want := result{
		"accept\xe9 \"é\"\n\ufffd\xff", new(status("\xe9")), map[string]string{"\xe8": "a", "\xe9": "\xe9"},
		[]any{"\xe9", map[string]any{"\xe9": int64(1<<53 + 1)}}, time.Unix(1, 0).UTC(),
	}
	var got result
	stored, err := codec.MarshalResult(want)
	if err == nil {
		err = codec.UnmarshalResult(stored, &got)
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("stored %q\n got %#v, %v\nwant %#v", stored, got, err, want)
	}
}
