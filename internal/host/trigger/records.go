package trigger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/wire"
)

// maxRecords is the most that one message may be unpacked into. Each may have to be stored by itself.
const maxRecords = 10_000

// Unpack yields each record in a message as a message of its own, whose id is the message's and its
// number. If the body is not a JSON array or lines of JSON, it yields the message with a refusal.
func Unpack(d Delivery) iter.Seq2[Delivery, error] {
	return func(yield func(Delivery, error) bool) {
		ev, err := event.Parse(d.Event)
		if err != nil || d.Refusal != nil {
			yield(d, err)
			return
		}
		records, err := recordsIn(ev)
		if err != nil {
			d.Refusal = fmt.Errorf("its records cannot be told apart, so none has been handled: %w", err)
			yield(d, nil)
			return
		}
		id := ev.ID
		if ev.Headers.MessageID == "" {
			ev.Headers.MessageID = id
		}
		d.Former = nil
		for i, record := range records {
			ev.ID = id + "#" + strconv.Itoa(i+1)
			ev.Data = wire.Quote(string(record))
			d.Event, err = ev.MarshalJSON()
			if !yield(d, err) {
				return
			}
		}
	}
}

func recordsIn(ev event.Event) ([]jsontext.Value, error) {
	body, err := Body(ev)
	if err != nil {
		return nil, err
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(body, []byte("\ufeff"))), jsontext.AllowDuplicateNames(true))
	var records []jsontext.Value
	for len(records) <= maxRecords {
		next := decoder.PeekKind()
		if next == '[' && decoder.StackDepth() == 0 || next == ']' {
			_, err = decoder.ReadToken()
			if err != nil {
				return nil, err
			}
			continue
		}
		record, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return nil, err
		}
		records = append(records, record.Clone())
	}
	return nil, fmt.Errorf("it has more than the limit of %d", maxRecords)
}
