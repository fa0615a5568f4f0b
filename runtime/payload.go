package runtime

import (
	"bytes"
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

// messageData decodes the body of the message that an event carries.
func messageData[T any](ev event.Event) (data T, err error) {
	body, err := trigger.Body(ev)
	switch raw, wantsBytes := any(&data).(*[]byte); {
	case err != nil:
		return data, err
	case wantsBytes && ev.Type != trigger.MessageType(trigger.Queue): // a queue's messages are text
		*raw = body
		return data, nil
	case reflect.TypeFor[T]().Kind() != reflect.String:
		return codec.Payload[T](bytes.TrimPrefix(body, []byte("\ufeff")))
	case !utf8.Valid(body):
		return data, errors.New("undecodable data: it is not UTF-8 text, so the handler must take []byte")
	}
	return codec.Payload[T](wire.Quote(string(body)))
}
