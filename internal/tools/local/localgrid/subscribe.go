package localgrid

import (
	"slices"

	"go.etcd.io/bbolt"
)

// subscribe points the lanes at subs, and counts what already waits for them.
func (s *scheduler) subscribe(subs []Subscription) error {
	waiting := map[*lane]int{}
	err := s.queue.Update(func(tx *bbolt.Tx) error {
		for _, sub := range subs {
			l := s.lane(sub.Name)
			bucket, err := tx.CreateBucketIfNotExists(l.bucket)
			if err != nil {
				return err
			}
			waiting[l] += bucket.Stats().KeyN
		}
		for _, sub := range subs {
			for _, name := range sub.Formerly {
				from := s.lane(name)
				to := s.lane(sub.Name)
				_, inUse := waiting[from]
				if inUse {
					continue
				}
				moved, err := to.adopt(tx, from)
				if err != nil {
					return err
				}
				waiting[to] += moved
			}
		}
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			_, inUse := waiting[s.lane(string(name))]
			if !inUse {
				k, _ := bucket.Cursor().First()
				if k != nil {
					s.opts.Logf("events still wait for %s, which is no longer subscribed; they are kept until it returns", name)
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	for _, l := range s.lanes {
		l.sub = nil
	}
	for _, sub := range subs {
		l := s.lane(sub.Name)
		l.sub = &sub
		l.waiting = waiting[l]
		l.nextDue = s.opened.Round(0)
	}
	s.count()
	return nil
}

// adopt moves every delivery of a former name into l. A delivery that is in flight
// under that name is then made twice, which is safer than losing it.
func (l *lane) adopt(tx *bbolt.Tx, from *lane) (moved int, err error) {
	bucket := tx.Bucket(from.bucket)
	if bucket == nil {
		return 0, nil
	}
	cursor := bucket.Cursor()
	for k, v := cursor.First(); k != nil; k, v = cursor.Seek(k) {
		d := decodeDelivery(k, v)
		err := l.put(tx, d.key.due(), d)
		if err != nil {
			return 0, err
		}
		err = cursor.Delete()
		if err != nil {
			return 0, err
		}
		moved++
	}
	return moved, nil
}

func (s *scheduler) lane(subscription string) *lane {
	name := bucketName(subscription)
	i := slices.IndexFunc(s.lanes, func(l *lane) bool { return string(l.bucket) == name })
	if i >= 0 {
		return s.lanes[i]
	}
	l := &lane{bucket: []byte(name)}
	s.lanes = append(s.lanes, l)
	return l
}
