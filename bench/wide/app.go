package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/runtime"
)

// roleSetting makes this program one of the processes that it measures.
const roleSetting = "WIDE_ROLE"

// binarySetting is the program that the role asCapped runs.
const binarySetting = "WIDE_BINARY"

const (
	asApp       = "app"
	asCappedApp = "capped-app"
	asCapped    = "capped"
	asExplorer  = "explorer"

	memoryCap = 512 << 20
)

// playRole returns only if this process has no role.
func playRole() {
	role := os.Getenv(roleSetting)
	if role == asCapped || role == asCappedApp {
		err := capMemory(memoryCap)
		if err != nil {
			log.Fatal(err)
		}
	}
	switch {
	case role == asExplorer:
		explore()
	case role == asCapped:
		log.Fatal(become(os.Getenv(binarySetting)))
	case role == asApp, role == asCappedApp, slices.Equal(os.Args[1:], []string{manifest.DescribeFlag}):
		serve()
	default:
		return
	}
	os.Exit(0)
}

func referenceApp() *runtime.App {
	app, err := handlers.NewApp(func(string) string { return "" })
	if err != nil {
		log.Fatal(err)
	}
	return app
}

const (
	chores onceward.Table             = "chores"
	chore  onceward.JobType[int]      = "wide.chore"
	bulky  onceward.EventType[string] = "wide.bulky"

	choresPerCommit = 50
)

// serve runs the reference app, with what the rows need and a chat has no use for.
func serve() {
	app := referenceApp()
	runtime.OnJob(app, "Chore", chore, idempotency.Leased("finishes in its commit"), doChore)
	for name, handler := range map[string]http.HandlerFunc{
		"schedule": scheduleChores, "publish": publishBulky, "vitals": reportVitals, "hold": hold,
	} {
		runtime.OnHTTP(app, "Wide"+name, "POST /api/wide/"+name+"/{n}", idempotency.Unsafe("never retried"), handler)
	}
	app.Main()
}

func argument(r *http.Request) int {
	n, _ := strconv.Atoi(r.PathValue("n"))
	return n
}

// commit answers with the reason if the commit fails.
func commit(w http.ResponseWriter, r *http.Request, build func(*onceward.Tx)) {
	_, err := onceward.Commit(r.Context(), chores.Partition(strconv.Itoa(argument(r)%100)), "commit", func(tx *onceward.Tx) error {
		build(tx)
		return nil
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

func scheduleChores(w http.ResponseWriter, r *http.Request) {
	commit(w, r, func(tx *onceward.Tx) {
		for i := range choresPerCommit {
			chore.Schedule(tx, time.Now(), argument(r)*choresPerCommit+i)
		}
	})
}

func publishBulky(w http.ResponseWriter, r *http.Request) {
	commit(w, r, func(tx *onceward.Tx) { bulky.Publish(tx, strings.Repeat("x", argument(r))) })
}

var choresRun atomic.Int64

func doChore(ctx context.Context, job onceward.Job[int]) error {
	defer choresRun.Add(1)
	_, err := onceward.Commit(ctx, job.Partition, "do", func(tx *onceward.Tx) error {
		tx.Put(fmt.Sprint("done:", job.Data), struct{ At time.Time }{time.Now()})
		job.Finish(tx, "done")
		return nil
	})
	return err
}

// vitals is what the app says of itself. Heap and Goroutines stop it for a moment, and are asked for with 1.
type vitals struct {
	ChoresRun        int
	Heap, Goroutines int
}

func reportVitals(w http.ResponseWriter, r *http.Request) {
	v := vitals{ChoresRun: int(choresRun.Load())}
	if argument(r) == 1 {
		goruntime.GC()
		goruntime.GC() // the second empties the pools
		var stats goruntime.MemStats
		goruntime.ReadMemStats(&stats)
		v.Heap = int(stats.HeapAlloc)
		stacks := make([]byte, 4<<20)
		for stack := range bytes.SplitSeq(stacks[:goruntime.Stack(stacks, true)], []byte("\n\n")) {
			if !bytes.Contains(stack, []byte("net/http.")) { // idle connections come and go
				v.Goroutines++
			}
		}
	}
	_ = json.MarshalWrite(w, v) // the caller finds a broken reply
}

// releaseFile, in the app's working directory, is how an app that takes no more requests is told to go on.
const releaseFile = "release"

var awaitRelease = sync.OnceFunc(func() {
	for range time.Tick(5 * time.Millisecond) {
		_, err := os.Stat(releaseFile)
		if err == nil {
			return
		}
	}
})

func hold(http.ResponseWriter, *http.Request) { awaitRelease() }
