package engine_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/storage/rowjson"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

var writeFormat = flag.String("write-format", "", "store unfinished work of each kind in this new `file`, for a new format")

var writeWorkflows = flag.String("write-workflows", "", "store unfinished workflows in this new `file`, for a new release")

var largeText = strings.Repeat("x", 70_000)

// registerFormatApp is the app whose unfinished work the files in testdata hold.
func (r *rig) registerFormatApp(broken bool) {
	runtime.OnJob(r.app, "Run", addLater, leased, incrementAndFinish)
	r.handle(receipt, func(ctx context.Context, in input) error {
		switch {
		case in.Do == "reject" && broken:
			return onceward.Reject(errInjected)
		case in.Do == "once":
			if _, err := onceward.Once(ctx, "charge", func(context.Context, string) (int, error) { return 0, errInjected }); err != nil {
				return err
			}
		}
		_, err := onceward.Commit(ctx, counters.Partition(in.Key), "add", func(tx *onceward.Tx) error {
			switch in.Do {
			case "schedule":
				addLater.Schedule(tx, time.Now().Add(time.Minute), input{Key: in.Key, Do: largeText})
				return nil
			case "publish":
				counted.Publish(tx, output{Text: largeText})
			}
			_, err := increment(tx)
			return err
		})
		return err
	})
}

func TestWorkStoredInEveryFormatIsFinished(t *testing.T) {
	if *writeFormat != "" {
		bubble(t, func(r *rig) { r.storeUnfinishedWork(*writeFormat) })
	}
	files, err := filepath.Glob("testdata/format-*.tsv.gz")
	if err != nil || len(files) == 0 {
		t.Fatal("no stored formats", err)
	}
	for _, file := range files {
		bubble(t, func(r *rig) {
			r.load(file)
			r.registerFormatApp(false)
			p := r.start()
			p.deliver("e1", `{"Key":"done/1"}`)
			_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{})
			r.must(err)
			_, err = p.in.Engine.Tasks.Resolve(r.Context(), p.onlyJob(layout.Stranded), true, nil)
			r.must(err)
			p.recover()
			for _, key := range []string{"done%2F1", "scheduled", "rejected", "stranded", "unsent"} {
				want(r, file+": count of "+key, r.count(key), 1)
			}
			want(r, "the unsent event is whole", string(r.published("eventgrid")[0].Data) == `{"N":0,"Text":"`+largeText+`"}`, true)
			p.pass(40*24*time.Hour, 24*time.Hour)
			want(r, "rows after expiry", len(r.keys("!ow:")), 0)
		})
	}
}

func (r *rig) storeUnfinishedWork(file string) {
	r.registerFormatApp(true)
	p := r.start()
	p.deliver("e1", `{"Key":"done/1"}`)
	p.deliver("e2", `{"Key":"scheduled","Do":"schedule"}`)
	p.deliver("e3", `{"Key":"rejected","Do":"reject"}`)
	p.deliver("e4", `{"Key":"stranded","Do":"once"}`)
	p.always(isPublish, failBefore)
	p.deliver("e5", `{"Key":"unsent","Do":"publish"}`)
	r.must(p.in.Close(r.Context()))
	r.save(file)
}

func (r *rig) save(file string) {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) // a released format's file never changes
	r.must(err)
	zipped := gzip.NewWriter(out)
	for _, partition := range r.store.(*memory.Store).Partitions() {
		for row, err := range r.store.Range(r.Context(), partition, store.Range{}) {
			r.must(err)
			_, err = io.WriteString(zipped, strings.Join([]string{partition.Table, partition.Key, row.Key, string(rowjson.Columns(row.Columns))}, "\t")+"\n")
			r.must(err)
		}
	}
	r.must(zipped.Close())
	r.must(out.Close())
}

func (r *rig) load(file string) {
	zipped, err := os.ReadFile(file)
	r.must(err)
	unzip, err := gzip.NewReader(bytes.NewReader(zipped))
	r.must(err)
	text, err := io.ReadAll(unzip)
	r.must(err)
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(line, "\t")
		row, err := rowjson.Decode([]byte(fields[3]))
		r.must(err)
		_, err = r.store.Apply(r.Context(), store.Partition{Table: fields[0], Key: fields[1]}, []store.Op{{Action: store.Insert, Key: fields[2], Columns: row.Columns}})
		r.must(err)
	}
}
