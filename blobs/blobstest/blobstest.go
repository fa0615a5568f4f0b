// Package blobstest is the conformance suite that every blobs.Store passes.
package blobstest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/onceward/onceward/blobs"
)

// Run checks s against the contract. Each check uses a new container.
func Run(t *testing.T, s blobs.Store) {
	for name, check := range map[string]func(fixture){
		"PutThenOpen": putThenOpen, "Absent": absent, "OddNames": oddNames, "InvalidNames": invalidNames,
		"FailedPut": failedPut, "Paging": paging, "Conditions": conditions, "ManyTargets": manyTargets, "OverwriteRace": overwriteRace,
	} {
		t.Run(name, func(t *testing.T) { check(fixture{t, s, strings.ToLower(rand.Text())}) })
	}
}

type fixture struct {
	*testing.T
	store     blobs.Store
	container string
}

func (f fixture) want(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

func (f fixture) put(name, content string) {
	f.Helper()
	f.want(f.store.Put(f.Context(), f.container, name, iotest.HalfReader(strings.NewReader(content))), nil)
}

// holds checks a blob's content, and returns its description.
func (f fixture) holds(name, want string) blobs.Info {
	f.Helper()
	r, info, err := f.store.Open(f.Context(), f.container, name)
	f.want(err, nil)
	defer r.Close()
	got, err := io.ReadAll(r)
	if err != nil || string(got) != want || info.Name != name || info.Size != int64(len(want)) {
		f.Fatalf("%q holds %.40q as %+v, error %v; want %.40q", name, got, info, err, want)
	}
	return info
}

// lists checks the names that q selects over all its pages.
func (f fixture) lists(q blobs.Query, want ...string) (all []blobs.Info) {
	f.Helper()
	for more := true; more; more = q.Marker != "" {
		page, err := f.store.List(f.Context(), f.container, q)
		f.want(err, nil)
		if len(page.Blobs) > q.PageSize() {
			f.Fatalf("a page holds %d blobs, over its limit of %d", len(page.Blobs), q.PageSize())
		}
		all = append(all, page.Blobs...)
		q.Marker = page.Next
	}
	if !slices.EqualFunc(all, want, func(b blobs.Info, name string) bool { return b.Name == name }) {
		f.Fatalf("%+v lists %+v, want %q", q, all, want)
	}
	return all
}

// deletes deletes the targets in one call, and checks each one's outcome.
func (f fixture) deletes(want map[blobs.Target]error) {
	f.Helper()
	targets := slices.Collect(maps.Keys(want))
	outcomes, err := f.store.Delete(f.Context(), f.container, targets)
	f.want(err, nil)
	for i, target := range targets {
		if !errors.Is(outcomes[i], want[target]) {
			f.Errorf("%+v: got %v, want %v", target, outcomes[i], want[target])
		}
	}
}

func putThenOpen(f fixture) {
	etags := map[string]bool{}
	// The large one comes first, when there is no container yet.
	for _, content := range []string{strings.Repeat("0123456789", 250_000), "", "one", "one"} {
		start := time.Now().Truncate(time.Second)
		f.put("a", content)
		info := f.holds("a", content)
		if info.ETag == "" || etags[info.ETag] || info.Modified.Before(start) || info.Modified.After(time.Now()) || info.Modified.Nanosecond() != 0 {
			f.Errorf("a write at %v gave %+v", start, info)
		}
		etags[info.ETag] = true
		listed := f.lists(blobs.Query{Versions: true}, "a")[0]
		if listed != info {
			f.Errorf("listed as %+v, opened as %+v", listed, info)
		}
	}
}

func absent(f fixture) {
	_, _, err := f.store.Open(f.Context(), f.container, "a")
	f.want(err, blobs.ErrNoContainer)
	_, err = f.store.List(f.Context(), f.container, blobs.Query{})
	f.want(err, blobs.ErrNoContainer)
	_, err = f.store.Delete(f.Context(), f.container, []blobs.Target{{Name: "a"}})
	f.want(err, blobs.ErrNoContainer)

	f.put("a", "x")
	f.deletes(nil)
	f.deletes(map[blobs.Target]error{{Name: "a"}: nil, {Name: "b"}: nil, {Name: "c", ETag: "0x1"}: nil, {Name: "d", UnmodifiedSince: time.Now()}: nil})
	_, _, err = f.store.Open(f.Context(), f.container, "a")
	f.want(err, blobs.ErrNotFound)
	f.lists(blobs.Query{})
}

func oddNames(f fixture) {
	long := strings.Repeat("n", 1023)
	names := []string{".lock", "100%", "A", "a", "a b+c&d=e?f#g", "a%2Fb", "a/b", "a/b/c..d", "c:<x>|*'\"", "con", long + "1", long + "2", "é/😀"}
	all := map[blobs.Target]error{}
	for _, name := range names {
		f.put(name, name)
		all[blobs.Target{Name: name}] = nil
	}
	for _, name := range names {
		f.holds(name, name)
	}
	f.lists(blobs.Query{}, names...)
	f.lists(blobs.Query{Prefix: "a/"}, "a/b", "a/b/c..d")
	f.lists(blobs.Query{Prefix: "a b+"}, "a b+c&d=e?f#g")
	f.lists(blobs.Query{Prefix: "A"}, "A")
	f.lists(blobs.Query{Prefix: long + "2"}, long+"2")
	f.deletes(all)
	f.lists(blobs.Query{})
}

func invalidNames(f fixture) {
	f.put("a", "x")
	for _, name := range []string{"", "..", "../a", "b/../a", `b\..\a`, "./a", "\xff", strings.Repeat("n", 1025)} {
		f.want(f.store.Put(f.Context(), f.container, name, strings.NewReader("y")), blobs.ErrInvalid)
		_, _, err := f.store.Open(f.Context(), f.container, name)
		f.want(err, blobs.ErrInvalid)
		f.deletes(map[blobs.Target]error{{Name: name}: blobs.ErrInvalid, {Name: "b"}: nil})
	}
	for _, container := range []string{"", "ab", "../up", "Upper", "a--b", "-ab", "a/b", strings.Repeat("c", 64)} {
		f.want(f.store.Put(f.Context(), container, "a", strings.NewReader("y")), blobs.ErrInvalid)
		_, err := f.store.List(f.Context(), container, blobs.Query{})
		f.want(err, blobs.ErrInvalid)
	}
	f.deletes(map[blobs.Target]error{{Name: "a", ETag: "*"}: blobs.ErrInvalid, {Name: "a", ETag: "x\r\ny: z"}: blobs.ErrInvalid})
	f.holds("a", "x")
}

func failedPut(f fixture) {
	f.put("a", "old")
	broken := errors.New("broken")
	for _, size := range []int{10, 1_500_000} {
		content := io.MultiReader(strings.NewReader(strings.Repeat("x", size)), iotest.ErrReader(broken))
		f.want(f.store.Put(f.Context(), f.container, "a", content), broken)
		f.holds("a", "old")
		f.lists(blobs.Query{}, "a")
	}
}

func paging(f fixture) {
	for _, name := range []string{"p/3", "q", "p/1", "p/4", "o", "p/2"} {
		f.put(name, "x")
	}
	for limit := range 6 {
		f.lists(blobs.Query{Prefix: "p/", Limit: limit}, "p/1", "p/2", "p/3", "p/4")
	}
	// A marker outlives the blobs of its page.
	page, err := f.store.List(f.Context(), f.container, blobs.Query{Limit: 2})
	f.want(err, nil)
	f.deletes(map[blobs.Target]error{{Name: "o"}: nil, {Name: "p/1"}: nil})
	f.lists(blobs.Query{Marker: page.Next}, "p/2", "p/3", "p/4", "q")
}

func conditions(f fixture) {
	was := map[string]blobs.Info{}
	for _, name := range []string{"etag", "quoted", "second", "later", "rewritten"} {
		f.put(name, "x")
		was[name] = f.holds(name, "x")
	}
	f.put("rewritten", "y")
	f.deletes(map[blobs.Target]error{
		{Name: "etag", ETag: was["etag"].ETag}:                                                  nil,
		{Name: "quoted", ETag: `"` + was["quoted"].ETag + `"`}:                                  nil,
		{Name: "second", UnmodifiedSince: was["second"].Modified.In(time.FixedZone("", -3600))}: nil,
		{Name: "later", UnmodifiedSince: was["later"].Modified.Add(-time.Millisecond)}:          blobs.ErrChanged,
		{Name: "rewritten", ETag: was["rewritten"].ETag}:                                        blobs.ErrChanged,
	})
	f.lists(blobs.Query{}, "later", "rewritten")
}

// manyTargets spreads real blobs among absent ones, over several of Azure's batches.
func manyTargets(f fixture) {
	want := map[blobs.Target]error{}
	var kept []string
	for i := range 520 {
		target := blobs.Target{Name: fmt.Sprintf("%03d", i)}
		var outcome error
		if i%20 == 0 {
			f.put(target.Name, "x")
		}
		if i%40 == 0 {
			target.ETag = "0x0"
			outcome = blobs.ErrChanged
			kept = append(kept, target.Name)
		}
		want[target] = outcome
	}
	f.deletes(want)
	f.lists(blobs.Query{}, kept...)
}

// overwriteRace checks that, in whichever order they land, a delete of the old blob spares the new.
func overwriteRace(f fixture) {
	for range 20 {
		f.put("a", "old")
		target := blobs.Target{Name: "a", ETag: f.holds("a", "old").ETag}
		var wg sync.WaitGroup
		var err error
		wg.Go(func() { _, err = f.store.Delete(f.Context(), f.container, []blobs.Target{target}) })
		f.put("a", "new")
		wg.Wait()
		f.want(err, nil)
		f.holds("a", "new")
	}
}
