package runtime_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"reflect"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// receive returns what a handler of T gets from an event with the given data member, and what is quarantined.
func receive[T any](t *testing.T, member string) (got []T, held string) {
	t.Helper()
	newApp := func() *runtime.App {
		app := runtime.New()
		runtime.OnEvent(app, "Take", onceward.EventType[T]("taken"), harmless, func(_ context.Context, e onceward.Event[T]) error {
			got = append(got, e.Data)
			return nil
		})
		return app
	}
	oncetest.Run(t, newApp, func(_ testing.TB, w *oncetest.World) {
		w.SendRaw(`{"specversion":"1.0","id":"e1","source":"/shop","type":"taken",` + member + `}`)
		w.Settle()
		held = fmt.Sprint(w.Quarantined())
	})
	return got, held
}

func asBinary(body string) string {
	return `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(body)) + `"`
}

func wantReceived[T any](t *testing.T, member string, want T) {
	t.Helper()
	got, held := receive[T](t, member)
	if !reflect.DeepEqual(got, []T{want}) {
		t.Errorf("%s: the handler got %#v, want %#v; quarantined: %s", member, got, want, held)
	}
}

func TestAnEventsBytesReachItsHandlerAsSent(t *testing.T) {
	for _, body := range []string{"\x1f\x8b\x00", `{"sku":"A"}`, `"YQ=="`, "123", "null", ""} {
		wantReceived(t, asBinary(body), []byte(body))
	}
	for _, text := range []string{"<a>é</a>", `{"sku":"A"}`, "123"} {
		wantReceived(t, asBinary(text), text)
	}
	wantReceived(t, asBinary(`"a JSON string"`), "a JSON string")
	wantReceived(t, asBinary("\ufeff"+`{"sku":"A"}`), parcel{SKU: "A"})
	wantReceived[any](t, asBinary("\x00\x01\x02"), "AAEC")

	got, held := receive[string](t, asBinary("caf\xe9"))
	equal(t, "calls for Latin-1", len(got), 0)
	contains(t, held, "not UTF-8")
}

func TestAnEventThatSharesNoFieldIsQuarantined(t *testing.T) {
	got, held := receive[parcel](t, `"data":{"message":{"sku":"A"}}`)
	equal(t, "calls", len(got), 0)
	contains(t, held, `inside "message"`)
}
