package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/runtime"
)

// This file holds what every contender is sent, as the Functions host would send it.

const (
	placed   onceward.EventType[order]       = "shop.order.placed"
	reserved onceward.EventType[reservation] = "shop.stock.reserved"

	reservations onceward.Table = "reservations"

	function = "Reserve"
	guid     = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"
)

var sentAt = time.Date(2027, 1, 1, 10, 0, 0, 0, time.UTC)

type order struct {
	Number   int    `json:"number"`
	Customer string `json:"customer"`
	Lines    []line `json:"lines"`
}

type line struct {
	SKU         string  `json:"sku"`
	Description string  `json:"description"`
	Count       int     `json:"count"`
	Price       float64 `json:"price"`
}

// reservation is the row that an order causes, and the data of the event that follows.
type reservation struct {
	Order    int    `json:"order"`
	Customer string `json:"customer"`
	Items    int    `json:"items"`
}

func newOrder(number, lines int) order {
	o := order{Number: number, Customer: fmt.Sprintf("customer-%d", number%1000)}
	for i := range lines {
		o.Lines = append(o.Lines, line{
			SKU: fmt.Sprintf("SKU-%06d", i), Count: 1 + i%5, Price: float64(1999+i) / 100,
			Description: fmt.Sprintf("Stoneware mug, 350 ml, glazed by hand, dishwasher safe, pattern %d", i),
		})
	}
	return o
}

func (o order) reservation() reservation {
	r := reservation{Order: o.Number, Customer: o.Customer}
	for _, l := range o.Lines {
		r.Items += l.Count
	}
	return r
}

// gridEvent is an event in Event Grid's own schema.
type gridEvent[T any] struct {
	ID          string    `json:"id"`
	Topic       string    `json:"topic"`
	Subject     string    `json:"subject"`
	Type        string    `json:"eventType"`
	Time        time.Time `json:"eventTime"`
	DataVersion string    `json:"dataVersion"`
	Data        T         `json:"data"`
}

func newEvent[T any](eventType onceward.EventType[T], number int, data T) gridEvent[T] {
	return gridEvent[T]{
		ID: fmt.Sprintf("%.24s%012d", guid, number), Subject: "orders", Type: string(eventType), Time: sentAt, DataVersion: "1", Data: data,
		Topic: "/subscriptions/" + guid + "/resourceGroups/shop/providers/Microsoft.EventGrid/topics/shop",
	}
}

// orderEvent is the event of an ordinary order, of two lines.
func orderEvent(number int) gridEvent[order] { return newEvent(placed, number, newOrder(number, 2)) }

// invocation is the body with which the host delivers one event.
func invocation[T any](e gridEvent[T]) []byte { return envelope(0, e) }

// batchInvocation is the body with which the host delivers several.
func batchInvocation[T any](events []gridEvent[T]) []byte { return envelope(len(events), events...) }

func envelope[T any](batchSize int, events ...gridEvent[T]) []byte {
	var messages []trigger.Message
	for _, e := range events {
		messages = append(messages, trigger.Message{Body: encode(e)})
	}
	f := manifest.Function{Name: function, Trigger: manifest.Event, BatchSize: batchSize}
	return trigger.Of(f).Write(f, messages...)
}

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // the benchmark's own types always encode
	}
	return text
}

// delivery is how a hand-written handler reads an invocation: in one call, and only what it needs.
type delivery[T any] struct {
	Data struct{ Event gridEvent[T] }
}

// instance is an Onceward app in this process, with its default logging.
type instance struct{ *inprocess.Instance }

// nullDevice takes the lines that are not warnings. Each still costs a write.
var nullDevice = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_WRONLY, 0) })

func start(a *runtime.App, on *services.Services) (instance, error) {
	quiet, err := nullDevice()
	if err != nil {
		return instance{}, err
	}
	in, err := inprocess.Start(a, on, quiet, os.Stderr, zapcore.InfoLevel)
	return instance{in}, err
}

// invoke hands the app a request from the host, without a socket in between.
func (in instance) invoke(ctx context.Context, function string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/"+function, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set(wire.InvocationHeader, guid)
	reply := httptest.NewRecorder()
	in.ServeHTTP(reply, request)
	if reply.Code != http.StatusOK {
		return fmt.Errorf("%s answered %d: %s", function, reply.Code, reply.Body)
	}
	return nil
}
