package storetest

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/onceward/onceward/store"
)

// FuzzKeys checks that a store either refuses a key as past a limit, or keeps
// it exactly and in order. It skips keys that match a pattern in except.
func FuzzKeys(f *testing.F, s store.Store, except ...*regexp.Regexp) {
	f.Add("p", "a", "a ", "a\x00")
	f.Add("%2F", "😀", "\uff21", "\uffff")
	f.Add("a b", "(", "&", "'")
	f.Add("p", "a/b", "", "")
	table := newPartition().Table
	f.Fuzz(func(t *testing.T, partition, a, b, bound string) {
		for _, pattern := range except {
			if slices.ContainsFunc([]string{partition, a, b}, pattern.MatchString) {
				t.Skip()
			}
		}
		f := fixture{t, s, store.Partition{Table: table, Key: partition}}
		ops := []store.Op{insert(a, nil), insert(b, nil)}
		if store.ValidateBatch(f.p, ops) != nil {
			_, err := s.Apply(t.Context(), f.p, ops)
			_, ok := errors.AsType[*store.LimitError](err)
			if !ok {
				t.Fatalf("Apply = %v, want a LimitError", err)
			}
			return
		}
		versions := f.apply(ops...)
		defer f.apply(remove(a, versions[0]), remove(b, versions[1]))
		f.wantRow(a, versions[0], nil)
		keys := slices.SortedFunc(slices.Values([]string{a, b}), compareUTF16)
		for _, r := range []store.Range{{}, {From: bound}, {To: bound}} {
			if r.Validate() == nil {
				f.wantKeys(r, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !inRange(key, r) })...)
			}
		}
	})
}
