package localgrid

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"
)

// queue is the file of waiting deliveries: a bucket for each subscription,
// ordered by when they are due.
type queue struct {
	*bbolt.DB
	temporary string
}

func openQueue(path string) (*queue, error) {
	q := new(queue)
	if path == "" {
		f, err := os.CreateTemp("", "onceward-grid-")
		if err != nil {
			return nil, err
		}
		path = f.Name()
		q.temporary = f.Name()
		_ = f.Close()
		defer os.Remove(path) // where an open file can be unlinked, not even a kill leaves it behind
	}
	volatile := q.temporary != ""
	var err error
	q.DB, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: 5 * time.Second, NoSync: volatile, NoGrowSync: volatile,
		NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	})
	return q, err
}

func (q *queue) close() error {
	if q.temporary != "" {
		defer os.Remove(q.temporary)
	}
	return q.Close()
}

// bucketName is the spelling of a subscription's name that Azure uses in headers and paths.
func bucketName(subscription string) string { return strings.ToUpper(subscription) }

// key is a delivery's due time, then a sequence number.
type key [16]byte

func newKey(due time.Time, sequence uint64) (k key) {
	binary.BigEndian.PutUint64(k[:], uint64(due.UnixNano()))
	binary.BigEndian.PutUint64(k[8:], sequence)
	return k
}

func (k key) due() time.Time { return readTime(k[:]) }

// delivery is one event on its way to one subscription.
type delivery struct {
	key         key
	schema      schema
	attempts    int
	lastStatus  int // an HTTP status, statusTimedOut or statusNoConnection
	published   time.Time
	lastAttempt time.Time
	raw         []byte
}

const headerBytes = 20

func (d delivery) encode() []byte {
	b := make([]byte, 0, headerBytes+len(d.raw))
	b = append(b, byte(d.schema), byte(d.attempts))
	b = binary.BigEndian.AppendUint16(b, uint16(d.lastStatus))
	b = binary.BigEndian.AppendUint64(b, uint64(d.published.UnixNano()))
	b = binary.BigEndian.AppendUint64(b, uint64(d.lastAttempt.UnixNano()))
	return append(b, d.raw...)
}

func decodeDelivery(k, v []byte) delivery {
	return delivery{
		key: key(k), schema: schema(v[0]), attempts: int(v[1]), lastStatus: int(binary.BigEndian.Uint16(v[2:])),
		published: readTime(v[4:]), lastAttempt: readTime(v[12:]), raw: slices.Clone(v[headerBytes:]),
	}
}

func readTime(b []byte) time.Time { return time.Unix(0, int64(binary.BigEndian.Uint64(b))) }
