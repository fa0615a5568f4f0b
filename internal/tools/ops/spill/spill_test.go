package spill_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/spill"
)

func TestMapLargerThanItsCacheKeepsTheFirstValueOfEachKeyInBothOrders(t *testing.T) {
	m, err := spill.New[string](t.Context())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, m.Close()) }()
	var want []string
	for n := range 400 {
		key := fmt.Sprintf("%03d", n*7%300)
		value := key + strings.Repeat("é", 10_000) + fmt.Sprint(n)
		added, err := m.Add(key, value)
		if err != nil || added != (n < 300) {
			t.Fatalf("item %d: added is %t (%v)", n, added, err)
		}
		if added {
			want = append(want, value)
		}
	}
	asAdded, err := seq.Collect(m.AsAdded(t.Context()))
	if err != nil || !slices.Equal(asAdded, want) {
		t.Errorf("%d values came, but not as they were added (%v)", len(asAdded), err)
	}
	byKey, err := seq.Collect(m.ByKey(t.Context()))
	if err != nil || !slices.Equal(byKey, slices.Sorted(slices.Values(want))) {
		t.Errorf("%d values came, but not by key (%v)", len(byKey), err)
	}
	for key, want := range map[string]bool{"007": true, "7": false} {
		has, err := m.Has(key)
		if err != nil || has != want {
			t.Errorf("Has(%q) is %t (%v)", key, has, err)
		}
	}
}

func TestMapAnswersManyGoroutinesWhileItIsListed(t *testing.T) {
	const keys = 500
	m, err := spill.New[int](t.Context())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, m.Close()) }()
	for n := range keys {
		_, err := m.Add(fmt.Sprint(n), n)
		testenv.Must(t, err)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, err := range m.AsAdded(t.Context()) {
		testenv.Must(t, err)
		readers.Go(func() {
			for n := keys - 20; n < keys+20; n++ {
				value, has, err := m.Get(fmt.Sprint(n))
				if err != nil || has != (n < keys) || has && value != n {
					t.Errorf("Get(%d) is %d, %t (%v)", n, value, has, err)
					return
				}
			}
		})
	}
}

func TestChecklistWantsAStruckNameUntilTheNextRound(t *testing.T) {
	list, err := spill.NewChecklist(t.Context())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, list.Close()) }()
	want := func(state string) {
		t.Helper()
		wanted, err := list.Wants("unlisted", "c")
		testenv.Must(t, err)
		first, err := list.FirstLeft(t.Context())
		testenv.Must(t, err)
		got := fmt.Sprintf("wanted %t, %d left from %s", wanted, list.Left(), first)
		if got != state {
			t.Errorf("got %q, want %q", got, state)
		}
	}
	for _, name := range []string{"c", "b", "c", "a"} {
		testenv.Must(t, list.Add(name))
	}
	want("wanted true, 3 left from c")
	testenv.Must(t, list.Strike("c", "unlisted", "c"))
	want("wanted true, 2 left from b")
	list.NextRound()
	want("wanted false, 2 left from b")
}
