package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/scratch"
	"github.com/onceward/onceward/store"
)

// Azure Tables has no snapshots. A commit that lands between two pages of one partition
// would leave its rows in the file without its receipt, and a redelivery would apply it
// twice. So every partition is read until two reads in a row find the same versions.
// Versions never repeat, so the partition was exactly like that between the two.

const (
	// windowPartitions is how many partitions get their first read before any gets its second.
	windowPartitions = 2000
	// mostReads is how often a partition that keeps changing is read alone.
	mostReads = 8
	// mostNamed is how many of the partitions that never held still are named.
	mostNamed = 20
)

// lister is a store that can name its tables, and read across their partitions.
type lister interface {
	store.Scanner
	Tables(ctx context.Context) ([]string, error)
}

// digest stands for the keys and versions of a partition's rows.
type digest string

// settler exports a store that has no snapshots.
type settler struct {
	*exporter
	from lister

	// The latest read of one partition waits in a file, since it may not fit in memory.
	spool    *os.File
	buffer   *bufio.Writer
	spooled  int
	versions hash.Hash
	expiring store.Partition // is set once the read has been given an expiry wake-up
}

// writeSettled writes the framework's table first. Its stored events and answers are then
// no newer than the rows that they led to, so a restored app redoes work and does not skip it.
func (x *exporter) writeSettled(ctx context.Context) error {
	from, ok := x.engine.DB.Store.(lister)
	if !ok {
		return errors.New("this store cannot list its tables and rows")
	}
	tables, err := from.Tables(ctx)
	if err != nil {
		return err
	}
	own := string(x.engine.DB.Table)
	tables = slices.DeleteFunc(tables, func(table string) bool { return strings.EqualFold(table, own) || !x.wants(table) })
	spool, err := scratch.Create(os.TempDir())
	if err != nil {
		return err
	}
	defer spool.Remove()
	s := &settler{exporter: x, from: from, spool: spool.File, buffer: bufio.NewWriter(spool), versions: sha256.New()}
	for _, table := range append([]string{own}, tables...) {
		err = s.table(ctx, table)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *settler) table(ctx context.Context, table string) error {
	rest := store.TableRange{Table: table, Keys: []store.Range{{}}}
	for {
		first := map[store.Partition]digest{}
		_, err := s.walk(ctx, rest, windowPartitions, s.note, func(p store.Partition) error {
			first[p] = s.takeDigest()
			return nil
		})
		if err != nil || len(first) == 0 {
			return err
		}
		rest, err = s.walk(ctx, rest, len(first), s.hold, func(p store.Partition) error { return s.settle(ctx, p, first[p]) })
		if err != nil {
			return err
		}
	}
}

// walk reads up to most whole partitions. It calls visit for each row, and then ended
// for its partition. It returns the range of the partitions that follow.
func (s *settler) walk(ctx context.Context, r store.TableRange, most int, visit func(record) error, ended func(store.Partition) error) (store.TableRange, error) {
	var current store.Partition
	rest := r
	for row, err := range s.from.ScanTable(ctx, r) {
		if err != nil {
			return rest, err
		}
		if r.FromKey != "" && row.Partition == r.FromPartition {
			continue // it is new in a partition that has been written
		}
		p := store.Partition{Table: r.Table, Key: row.Partition}
		if p != current && current.Table != "" {
			most--
			err = ended(current)
			if err != nil || most == 0 {
				return rest, err
			}
		}
		current = p
		rest.FromPartition = p.Key
		rest.FromKey = layout.KeyAfter(row.Key)
		err = visit(record{p, row.Row})
		if err != nil {
			return rest, err
		}
	}
	if current.Table == "" {
		return rest, nil
	}
	return rest, ended(current)
}

// note adds a row to the digest of the read that is under way.
func (s *settler) note(r record) error {
	_, err := io.WriteString(s.versions, r.row.Key+"/"+string(r.row.Version)+"/")
	return err
}

func (s *settler) takeDigest() digest {
	defer s.versions.Reset()
	return digest(s.versions.Sum(nil))
}

// hold is note for a read that may go into the file.
func (s *settler) hold(r record) error {
	for _, one := range append([]record{r}, s.wakeupsFor(r)...) {
		s.spooled++
		err := writeRecord(s.buffer, one)
		if err != nil {
			return err
		}
	}
	return s.note(r)
}

// settle writes the partition that is in the spool, once a read of it agrees with the one before.
func (s *settler) settle(ctx context.Context, p store.Partition, before digest) error {
	latest := s.takeDigest()
	for reads := 0; latest != before && s.mustSettle(p); reads++ {
		if reads == mostReads {
			s.giveUp(p)
			break
		}
		err := s.readAgain(ctx, p)
		if err != nil {
			return err
		}
		before = latest
		latest = s.takeDigest()
	}
	err := s.buffer.Flush()
	if err != nil {
		return err
	}
	_, err = s.spool.Seek(0, io.SeekStart)
	if err != nil {
		return err
	}
	_, err = io.Copy(s.out, s.spool)
	if err != nil {
		return err
	}
	s.wrote(p, s.spooled)
	return s.emptySpool()
}

// mustSettle is false for the lanes of wake-ups. They never hold still, and wakeupsFor makes up for that.
func (s *settler) mustSettle(p store.Partition) bool {
	own := s.engine.DB.Table
	return !own.Holds(p) || !slices.Contains(own.Shards(layout.Lanes...), p)
}

func (s *settler) giveUp(p store.Partition) {
	s.summary.Unsettled++
	if len(s.summary.UnsettledNames) < mostNamed {
		s.summary.UnsettledNames = append(s.summary.UnsettledNames, p.String())
	}
}

func (s *settler) readAgain(ctx context.Context, p store.Partition) error {
	err := s.emptySpool()
	if err != nil {
		return err
	}
	for row, err := range s.engine.DB.Range(ctx, p, store.Range{}) {
		if err == nil {
			err = s.hold(record{p, row})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *settler) emptySpool() error {
	s.spooled = 0
	s.expiring = store.Partition{}
	s.buffer.Reset(s.spool)
	_, err := s.spool.Seek(0, io.SeekStart)
	return errors.Join(err, s.spool.Truncate(0))
}
