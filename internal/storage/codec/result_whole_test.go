package codec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/storage/codec"
)

func TestCompleteShowsWhatAHandlerWouldGet(t *testing.T) {
	type line struct {
		SKU   string `json:"sku"`
		Cents int    `json:"cents"`
	}
	type invoice struct {
		First line            `json:"first"`
		Lines []line          `json:"lines"`
		ByTax map[string]line `json:"byTax"`
		At    time.Time       `json:"at"`
	}
	const zeroTime = `"at":"0001-01-01T00:00:00Z"}`
	for _, c := range []struct {
		shape                 codec.ResultShape
		given, whole, leftOut string
		blank                 bool
	}{
		{codec.ResultShapeOf[line](), ` {"Cents": 0, "sku": "a"}`, `{"sku":"a","cents":0}`, "", false},
		{codec.ResultShapeOf[line](), `{"sku":""}`, `{"sku":"","cents":0}`, "cents", true},
		{codec.ResultShapeOf[string](), `""`, `""`, "", true},
		{codec.ResultShapeOf[int](), `0`, `0`, "", false},
		{codec.ResultShapeOf[[]line](), `[]`, `[]`, "", false},
		{codec.ResultShapeOf[struct{}](), `{}`, `{}`, "", false},
		{
			codec.ResultShapeOf[invoice](), `{"lines":[{"sku":"a","cents":1},{"sku":"b"}],"byTax":{"low":{"cents":null,"sku":"c"}}}`,
			`{"first":{"sku":"","cents":0},"lines":[{"sku":"a","cents":1},{"sku":"b","cents":0}],"byTax":{"low":{"sku":"c","cents":0}},` + zeroTime,
			"first lines[1].cents byTax.low.cents at", false,
		},
	} {
		got := c.shape.Complete([]byte(c.given))
		if string(got.JSON) != c.whole || strings.Join(got.LeftOut, " ") != c.leftOut || got.Blank != c.blank {
			t.Errorf("%s became %s, without %q, blank: %t", c.given, got.JSON, got.LeftOut, got.Blank)
		}
	}
}
