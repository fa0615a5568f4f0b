package idlist_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/idlist"
)

func TestEveryWayOfSavingAListGivesItsIDs(t *testing.T) {
	want := []string{"{0B9D-5C1E}", "9007199254740993", "carts/zoë/a,  b"}
	const lines = "{0B9D-5C1E}\n9007199254740993\ncarts/zoë/a,  b\n"
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(lines, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{
		lines, strings.TrimSpace(lines), powerShell, "\ufeff" + strings.ReplaceAll(lines, "\n", " \r\n\r\n\t"), strings.ReplaceAll(lines, "\n", "\r"),
		"\nEvent ID\n" + lines,
		`"{0B9D-5C1E}"` + "\n" + `"9007199254740993"` + "\n" + `"carts/zo\u00eb/a,  b"`,
		`["{0B9D-5C1E}", 9007199254740993, "carts/zoë/a,  b"]`,
		`{"eventId":"x","id":"{0B9D-5C1E}"}` + "\n" + `{"Id":9007199254740993}` + "\n" + `{"id":"carts/zoë/a,  b"}`,
		"eventId,id,reason\nx,{0B9D-5C1E},\"two\nlines\"\n,,\ny,9007199254740993,\nz,\"carts/zoë/a,  b\",\n",
		"Failed on Monday;\n\nState;Job_Id\nx;{0B9D-5C1E}\nx;9007199254740993\nx;carts/zoë/a,  b\n",
		"note\tid\n\t{0B9D-5C1E}\n\t9007199254740993\n\tcarts/zoë/a,  b\n",
		"ID                KIND\n{0B9D-5C1E}       job\n9007199254740993  job\ncarts/zoë/a,  b   job\nDry run, nothing changed: 3 cancelled.\n",
	} {
		got, err := seq.Collect(idlist.Read(strings.NewReader(content)))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestAListIsReadPastThePartThatTellsItsForm(t *testing.T) {
	const rows = 10_000
	for _, form := range [][2]string{{"", "job-zoë\r\n"}, {"note,id\r\n", "x,job-zoë\r\n"}, {"ID       KIND\n", "job-zoë  job\n"}, {"", `{"id":"job-zoë"}`}} {
		content := form[0] + strings.Repeat(form[1], rows)
		got, err := seq.Collect(idlist.Read(strings.NewReader(content)))
		if err != nil || !slices.Equal(got, slices.Repeat([]string{"job-zoë"}, rows)) {
			t.Errorf("%q: got %d ids, %v", form, len(got), err)
		}
		_, err = seq.Collect(idlist.Read(strings.NewReader(content + "\xeb\n")))
		if err == nil || !strings.Contains(err.Error(), "not UTF-8") {
			t.Errorf("%q with a bad last byte: got %v", form, err)
		}
	}
}

func TestAListThatCannotBeTrustedIsRefused(t *testing.T) {
	for content, cause := range map[string]string{
		"":                         "no ids",
		" \r\n\r\n":                "no ids",
		"[\n]\n":                   "no ids",
		"ID  KIND  STATE\n":        "no ids",
		"[\n{\"id\":\"a\"}":        "cut short",
		`[{"id":"a"},{"count":3}]`: "item 2: it has no id",
		"zo\xeb":                   "not UTF-8",
		"PK\x03\x04\x14\x00":       "save it as text",
		"id,note\na,\"open\nb,x":   "quote",
	} {
		got, err := seq.Collect(idlist.Read(strings.NewReader(content)))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %q, %v; want it to say %s", content, got, err, cause)
		}
	}
}
