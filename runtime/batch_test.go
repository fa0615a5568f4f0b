package runtime_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	goruntime "runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

// batchOf is the host's request for a batch. Each name of the metadata is followed by its array.
func batchOf(bodies []string, metadata ...string) string {
	var encoded []string
	for _, body := range bodies {
		encoded = append(encoded, strconv.Quote(base64.StdEncoding.EncodeToString([]byte(body))))
	}
	return fmt.Sprintf(`{"Data":{"message":%q},%s`, "["+strings.Join(encoded, ",")+"]", metadataOf(metadata...))
}

func metadataOf(metadata ...string) string {
	members := []string{`"PartitionContext":{"PartitionId":"3"}`}
	for i := 0; i < len(metadata); i += 2 {
		members = append(members, fmt.Sprintf(`"%sArray":%q`, metadata[i], metadata[i+1]))
	}
	return `"Metadata":{` + strings.Join(members, ",") + "}}"
}

func TestAMessageThatCameAloneIsADuplicateInABatch(t *testing.T) {
	var ids []string
	a := runtime.New()
	handler := func(ctx context.Context, _ onceward.Event[string]) error { return applying(&ids)(ctx) }
	runtime.OnEventHub(a, "Meter", "readings", oneCommit, handler, runtime.AnyAge())
	runtime.OnServiceBus(a, "Ship", "parcels", oneCommit, handler, runtime.AnyAge(), runtime.Sessions())
	h := startHost(t, a)
	h.invoke("Meter", `{"Data":{"message":"aGk="},"Metadata":{"PartitionContext":{"PartitionId":"3"},"SequenceNumber":"9007199254740993",`+
		`"PartitionKey":"\"k\"","EnqueuedTimeUtc":"2026-03-01T10:00:00"}}`)
	h.invoke("Meter", batchOf([]string{"hi", "hi"}, "SequenceNumber", "[9007199254740993,9007199254740994]", "PartitionKey", `["k","k"]`,
		"EnqueuedTimeUtc", `["2026-03-01T10:00:00.987","2026-03-01T10:00:00.987"]`))
	equal(t, "applied from the hub", len(ids), 2)
	h.invoke("Ship", serviceBusRequest("Ship", "hi", `"MessageId":"\"m1\"","SequenceNumber":"1"`))
	h.invoke("Ship", batchOf([]string{"hi", "hi"}, "SequenceNumber", "[1,2]", "MessageId", `["m1","m2"]`, "Subject", "[null,null]", "SessionId", `["s","s"]`))
	equal(t, "applied and quarantined", [2]int{len(ids), h.quarantined()}, [2]int{4, 0})
}

func TestAChangeWhoseDatesTheHostOnceRewroteIsADuplicate(t *testing.T) {
	var ids []string
	a := runtime.New()
	handler := func(ctx context.Context, _ onceward.Event[string]) error { return applying(&ids)(ctx) }
	runtime.OnCosmos(a, "Index", "shop/orders", oneCommit, handler)
	h := startHost(t, a)
	for _, date := range []string{"2026-03-01T10:00:00Z", "2026-03-01T10:00:00.000Z"} {
		items := fmt.Sprintf(`[{"id":"o1","placed":%q,"_rid":"r","_lsn":5}]`, date)
		h.invoke("Index", fmt.Sprintf(`{"Data":{"documents":%q},"Metadata":{}}`, strconv.Quote(items)))
	}
	equal(t, "applied and quarantined", [2]int{len(ids), h.quarantined()}, [2]int{1, 0})
}

func TestAHandlerGetsItsMessagesHeadersWhenItIsStoredToo(t *testing.T) {
	var got string
	note := func(ctx context.Context) error {
		m := onceward.MessageOf(ctx)
		got = fmt.Sprintf("%s|%s|%s|%s|%s|%v", m.ID, m.Key, m.Session, m.CorrelationID, m.ContentType, m.Properties)
		return nil
	}
	a := runtime.New()
	handler := func(ctx context.Context, _ onceward.Event[string]) error { return note(ctx) }
	runtime.OnServiceBus(a, "Ship", "parcels", oneCommit, handler, runtime.Sessions())
	runtime.OnEventHub(a, "Meter", "readings", oneCommit, handler)
	runtime.OnQueue(a, "Typed", "parcels", oneCommit, func(ctx context.Context, _ string) error { return note(ctx) }, runtime.AnyAge())
	h := startHost(t, a)
	for _, deliveries := range []int{1, 2} { // a second delivery is stored, and run from the store
		h.invoke("Ship", batchOf([]string{"hi"}, "SequenceNumber", "[1]", "MessageId", `["m1"]`, "SessionId", `["s"]`, "CorrelationId", `["c"]`,
			"ContentType", `["text/plain"]`, "ApplicationProperties", `[{"tenant":"ann","rank":7}]`, "DeliveryCount", fmt.Sprint([]int{deliveries})))
		equal(t, "Service Bus", got, "m1|s|s|c|text/plain|map[rank:7 tenant:ann]")
		h.invoke("Typed", queueRequest("aGk=", "q1", deliveries))
		equal(t, "a storage queue", got, "q1|||||map[]")
	}
	h.invoke("Meter", batchOf([]string{"hi"}, "SequenceNumber", "[1]", "PartitionKey", "[null]", "EnqueuedTimeUtc", `["1970-01-01T00:00:05"]`,
		"Properties", `[{"iothub-connection-device-id":"mine"}]`, "SystemProperties", `[{"x-opt-offset":"1","iothub-connection-device-id":"pump-4"}]`))
	equal(t, "an IoT Hub", got, "3-1-5|pump-4||||map[iothub-connection-device-id:pump-4]")
}

func TestEachPackedRecordHasItsOwnBusinessKeyAndOutcome(t *testing.T) {
	var mu sync.Mutex
	var ids []string
	a := runtime.New()
	runtime.OnServiceBus(a, "Ship", "parcels", oneCommit, func(ctx context.Context, _ onceward.Event[parcel]) error {
		mu.Lock()
		defer mu.Unlock()
		return applying(&ids)(ctx)
	}, runtime.Packed(), runtime.BusinessKey(func(p parcel) string { return p.SKU }))
	h := startHost(t, a)
	for i, c := range []struct {
		body                 string
		applied, quarantined int
	}{
		{`[{"sku":"A"},{"sku":"B"},{"sku":"A"}]`, 2, 0},
		{"\ufeff{\"sku\":\"B\"}\r\n\r\n{\"sku\":\"C\"}\r\n", 3, 0},
		{`[{"sku":7},{"sku":"D"}]`, 4, 1},
		{`[]`, 4, 1},
		{`[{"sku":"E"},{"sku"`, 4, 2},
		{`[{"sku":"E"}`, 4, 3},
		{strings.Repeat(`{"sku":"F"}`, 10_001), 4, 4},
	} {
		status, _ := h.invoke("Ship", serviceBusRequest("Ship", c.body, fmt.Sprintf(`"MessageId":"m%d"`, i)))
		equal(t, fmt.Sprintf("%.40s", c.body), [3]int{status, len(ids), h.quarantined()}, [3]int{http.StatusOK, c.applied, c.quarantined})
	}
}

// numbers returns the array 1, 2 and so on up to n.
func numbers(n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strconv.Itoa(i + 1)
	}
	return "[" + strings.Join(all, ",") + "]"
}

func liveHeap() int64 {
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestABatchOverTheLimitOfARequestIsHandledInOrderAndInParts(t *testing.T) {
	testenv.Bulk(t)
	const count = 24
	body := bytes.Repeat([]byte("x"), 1_000_000)
	encoded := `\"` + base64.StdEncoding.EncodeToString(body) + `\"`
	request := []io.Reader{strings.NewReader(`{"Data":{"message":"[`), strings.NewReader(encoded)}
	for range count - 1 {
		request = append(request, strings.NewReader(","), strings.NewReader(encoded))
	}
	keys := "[" + strings.Repeat(`"k",`, count-1) + `"k"]`
	request = append(request, strings.NewReader(`]"},`+metadataOf("SequenceNumber", numbers(count), "PartitionKey", keys)))

	synctest.Test(t, func(t *testing.T) {
		var order []string
		var most int64
		a := runtime.New()
		runtime.OnEventHub(a, "Meter", "readings", oneCommit, func(_ context.Context, e onceward.Event[[]byte]) error {
			equal(t, "the body is whole", bytes.Equal(e.Data, body), true)
			order = append(order, strings.Split(e.ID, "-")[1])
			if len(order)%8 == 0 {
				most = max(most, liveHeap())
			}
			return nil
		})
		h := startHost(t, a)
		before := liveHeap()
		equal(t, "status", h.request(t.Context(), http.MethodPost, "/Meter", io.MultiReader(request...)).Code, http.StatusOK)
		equal(t, "order", "["+strings.Join(order, ",")+"]", numbers(count))
		if most-before > 16<<20 {
			t.Errorf("a request of 32 MB kept %d MiB in memory", (most-before)>>20)
		}
	})
}

func TestABatchInWhichEveryMessageFailsIsStoredInLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 1000
		var mu sync.Mutex
		var runs int
		var most int64
		a := runtime.New()
		runtime.OnEventHub(a, "Meter", "readings", oneCommit, func(context.Context, onceward.Event[string]) error {
			mu.Lock()
			defer mu.Unlock()
			runs++
			if runs%250 == 0 {
				most = max(most, liveHeap())
			}
			return onceward.Reject(errors.New("no"))
		})
		h := startHost(t, a)
		keys := strings.NewReplacer("[", `["`, ",", `","`, "]", `"]`).Replace(numbers(count))
		request := batchOf(make([]string, count), "SequenceNumber", numbers(count), "PartitionKey", keys)
		before := liveHeap()
		status, _ := h.invoke("Meter", request)
		equal(t, "status and quarantined", [2]int{status, h.quarantined()}, [2]int{http.StatusOK, count})
		if most-before > 32<<20 {
			t.Errorf("it kept %d MiB in memory, the store's rows included", (most-before)>>20)
		}
		time.Sleep(time.Minute) // on the bubble's clock, for the background work
	})
}

func TestAServiceBusNameMayHoldSlashes(t *testing.T) {
	a := runtime.New()
	runtime.OnServiceBus(a, "Topic", "shop.contracts/orderplaced/subscriptions/billing", harmless, ignoreMessage)
	runtime.OnServiceBus(a, "Queue", "shop/orders", harmless, ignoreMessage)
	status, _ := startHost(t, a).invoke("Topic", serviceBusRequest("Topic", "hi", `"MessageId":"m1"`))
	equal(t, "status", status, http.StatusOK)
}
