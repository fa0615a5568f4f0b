package storetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/onceward/onceward/store"
)

var everyKind = store.Columns{
	"Empty":       store.String(""),
	"Text":        store.String("a \"b\" 'c' \\ <&> %2F % é 日本 😀 \u2028\uffff"),
	"Controls":    store.String("\x00\x01\t\r\n\x7f"),
	"Framing":     store.String("\r\n--changeset_1\r\nDELETE http://x/t(RowKey='a') HTTP/1.1\r\nIf-Match: *\r\n\r\n{\"a\":1}"),
	"LikeNumber":  store.String("12"),
	"LikeTime":    store.String("2024-01-02T03:04:05Z"),
	"LikeNaN":     store.String("NaN"),
	"NoBytes":     store.Binary(nil),
	"Bytes":       store.Binary([]byte{0, 1, 0xfb, 0xfe, 0xff}),
	"True":        store.Bool(true),
	"False":       store.Bool(false),
	"Zero32":      store.Int32(0),
	"Min32":       store.Int32(math.MinInt32),
	"Max32":       store.Int32(math.MaxInt32),
	"Zero64":      store.Int64(0),
	"Odd64":       store.Int64(1<<53 + 1),
	"Min64":       store.Int64(math.MinInt64),
	"Max64":       store.Int64(math.MaxInt64),
	"ZeroFloat":   store.Float(0),
	"MinusZero":   store.Float(math.Copysign(0, -1)),
	"Whole":       store.Float(2),
	"BigWhole":    store.Float(1e20),
	"Fraction":    store.Float(-0.1),
	"Tiny":        store.Float(math.SmallestNonzeroFloat64),
	"Huge":        store.Float(math.MaxFloat64),
	"NaN":         store.Float(math.NaN()),
	"Inf":         store.Float(math.Inf(1)),
	"MinusInf":    store.Float(math.Inf(-1)),
	"Zoned":       store.Time(time.Date(2024, 2, 29, 12, 0, 0, 123456700, time.FixedZone("", 2*3600))),
	"BeforeEpoch": store.Time(time.Date(1969, 12, 31, 23, 59, 59, 100, time.UTC)),
	"Earliest":    store.Time(time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC)),
	"Latest":      store.Time(time.Date(9999, 12, 31, 23, 59, 59, 999999900, time.UTC)),
	"GUID":        store.GUID("0F8FAD5B-d9cb-469f-a165-70867728950e"),
	"guid":        store.String("names are case-sensitive"),
	"_größe1":     store.Int32(1),
}

func testValues(f fixture) {
	v := f.apply(insert("a", everyKind))
	v = append(v, f.apply(insert("b", everyKind), upsert("c", everyKind))...)
	v = append(v, f.apply(upsert("d", everyKind))...)
	f.wantKeys(store.Range{}, "a", "b", "c", "d")
	for i, row := range f.rows(store.Range{}) {
		for name, want := range everyKind {
			got := row.Columns[name]
			if got != want {
				f.Errorf("column %s of row %s = %#v, want %#v", name, row.Key, got, want)
			}
		}
		f.wantRow(row.Key, v[i], everyKind)
	}
}

var awkwardKeys = []string{
	"%", "100%", "%2F", "a%2Fb%27c", "%25", "%252F", "%zz", " ", "a b", " a ", "!", "!r!a", `"`, `a"b`, "|", "a:b", "a+b", "a&b=c",
	"~", "(", ")", "a(b)", "a,b", ".", "..", "$batch", "$&", "*", "{a}", "[a]", "`", "<a>", "a;b", "@", "^", "é", "日本", "😀", "\uff21",
	"a and b", "true", "007", "a=b", "o'neil", "'", "a''b", "' or RowKey ne '",
}

func testKeys(f fixture) {
	for _, key := range append([]string{""}, awkwardKeys...) {
		f := f.in(cmp.Or(key, "p"))
		v := f.apply(insert(key, number(1)))
		v = f.apply(replace(key, v[0], number(2)))
		f.wantRow(key, v[0], number(2))
		f.apply(remove(key, v[0]))

		v = f.apply(insert(key, number(3)), upsert(key+"x", nil))
		v = f.apply(replace(key, v[0], number(4)), remove(key+"x", v[1]))
		f.wantRow(key, v[0], number(4))
		f.wantKeys(store.Range{From: key, To: key + "y"}, key)
	}
}

// compareUTF16 is the order of keys, worked out without store.CompareKeys.
func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

func inRange(key string, r store.Range) bool {
	return compareUTF16(key, r.From) >= 0 && (r.To == "" || compareUTF16(key, r.To) < 0)
}

func testOrder(f fixture) {
	keys := slices.Concat(awkwardKeys, []string{"a", "a ", "a0", "ab", "a]", "a\u00a0", "a😀", "a\ufffd", "B", "_", "9", "10", "1e1", "-1", "\ud7ff", "\ue000", "\U0010fffd"})
	var ops []store.Op
	for _, key := range keys {
		ops = append(ops, insert(key, nil))
	}
	f.apply(ops...)
	f.in("o").apply(insert("neighbour", nil))
	f.in("p ").apply(insert("neighbour", nil))
	slices.SortFunc(keys, compareUTF16)

	ranges := []store.Range{{}, {From: "a", To: "a"}, {From: "b", To: "a"}, {From: "a", To: "a\uffff"}}
	for _, bound := range []string{"a", "a\x00", "a\x00z", "a\n", "a\x7f", "a'", "' or RowKey ne '", "a/", `a\`, "a#", "a?", "%", "9", "😀", "\ue000", "\uffff", "\U0010ffff"} {
		ranges = append(ranges, store.Range{From: bound}, store.Range{To: bound})
	}
	for _, r := range ranges {
		f.wantKeys(r, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !inRange(key, r) })...)
	}
}

func testPaging(f fixture) {
	var keys []string
	var ops []store.Op
	for i := range 1100 { // past Azure's page of 1,000
		key := fmt.Sprintf("k%04d é%%2F", i)
		keys = append(keys, key)
		ops = append(ops, insert(key, nil))
	}
	for batch := range slices.Chunk(ops, store.MaxBatchOps) {
		f.apply(batch...)
	}
	f.wantKeys(store.Range{}, keys...)
	f.wantKeys(store.Range{Limit: 1}, keys[0])
	f.wantKeys(store.Range{Limit: 1000}, keys[:1000]...)
	f.wantKeys(store.Range{From: keys[10], Limit: 1001}, keys[10:1011]...)
	f.wantKeys(store.Range{From: keys[50], To: keys[1060], Limit: 5000}, keys[50:1060]...)

	// The loop's body may use the store, and may stop early.
	for row, err := range f.store.Range(f.Context(), f.p, store.Range{}) {
		if err != nil {
			f.Fatal(err)
		}
		f.apply(remove(row.Key, row.Version))
		if row.Key == keys[2] {
			break
		}
	}
	f.wantKeys(store.Range{Limit: 1}, keys[3])
}
