package simulation

import (
	"regexp"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

// skew is how far a process's clock is ahead. All of a bubble shares one clock, so the times that the
// process sends are moved forward by that much, and those that it receives are moved back. To the others
// and to itself, that looks the same as a wrong clock.
type skew time.Duration

// slightSkew is the most by which clocks may be wrong for claims and limits to hold.
const slightSkew = 2 * time.Second

// A bubble begins as 1999 ends. A time in a key may go on past its milliseconds. Every skew is a whole number of them, so the rest can stay.
var (
	timeInKey  = regexp.MustCompile(`(1999|2000)\d{4}T\d{6}\.\d{3}`)
	timeInJSON = regexp.MustCompile(`(1999|2000)-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)
)

func (s skew) text(text string) string {
	if s == 0 || !strings.Contains(text, "2000") && !strings.Contains(text, "1999") {
		return text
	}
	text = s.replace(text, timeInKey, "20060102T150405.000")
	return s.replace(text, timeInJSON, time.RFC3339Nano)
}

func (s skew) replace(text string, pattern *regexp.Regexp, layout string) string {
	return pattern.ReplaceAllStringFunc(text, func(found string) string {
		at, err := time.Parse(layout, found)
		if err != nil {
			panic(err)
		}
		return at.Add(time.Duration(s)).Format(layout)
	})
}

// columns returns a copy.
func (s skew) columns(columns store.Columns) store.Columns {
	moved := make(store.Columns, len(columns))
	for name, v := range columns {
		switch v.Kind() {
		case store.KindTime:
			v = store.Time(v.Time().Add(time.Duration(s)))
		case store.KindString:
			v = store.String(s.text(v.Text()))
		}
		moved[name] = v
	}
	return moved
}

func (s skew) row(r store.Row) store.Row {
	if s != 0 {
		r.Key = s.text(r.Key)
		r.Columns = s.columns(r.Columns)
	}
	return r
}

// batches returns a copy.
func (s skew) batches(batches []store.Batch) []store.Batch {
	moved := make([]store.Batch, len(batches))
	for i, b := range batches {
		moved[i].Partition = b.Partition
		for _, op := range b.Ops {
			op.Key = s.text(op.Key)
			if op.Columns != nil {
				op.Columns = s.columns(op.Columns)
			}
			moved[i].Ops = append(moved[i].Ops, op)
		}
	}
	return moved
}
