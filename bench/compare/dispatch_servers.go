package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/runtime"
)

// serverSetting turns this program into one of the dispatch servers.
const serverSetting = "COMPARE_SERVER"

const (
	oncewardServer = "Onceward"
	typedServer    = "encoding/json"
	sampleServer   = "encoding/json, envelope as maps"
	floorServer    = "floor: drain only"
)

// tally sums up the orders that a server was sent, or has handled. An order that
// is lost, doubled or only partly decoded changes it.
type tally struct{ requests, scrambled, items atomic.Uint64 }

func (t *tally) add(number, items int) {
	t.requests.Add(1)
	t.scrambled.Add(uint64(number) * uint64(number) * 0x9E3779B97F4A7C15)
	t.items.Add(uint64(items))
}

func (t *tally) handle(o order) { t.add(o.Number, o.reservation().Items) }

func (t *tally) String() string {
	return fmt.Sprintf("%d requests with %d items, checksum %x", t.requests.Load(), t.items.Load(), t.scrambled.Load())
}

func (t *tally) ServeHTTP(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(t.String())) }

// serveIfAsked runs the server that serverSetting names, if any, and then exits.
func serveIfAsked() {
	handled := new(tally)
	switch os.Getenv(serverSetting) {
	case "":
		return
	case oncewardServer:
		serveOnceward(handled)
	case typedServer:
		serveByHand(handled, readTyped)
	case sampleServer:
		serveByHand(handled, readAsMaps)
	case floorServer:
		serveByHand(handled, func(body io.Reader) (gridEvent[order], error) {
			_, err := io.Copy(io.Discard, body)
			return gridEvent[order]{Type: string(placed)}, err
		})
	}
	os.Exit(0)
}

func serveOnceward(handled *tally) {
	app := runtime.New()
	runtime.OnEvent(app, function, placed, idempotency.Unsafe("it counts"), func(_ context.Context, e onceward.Event[order]) error {
		handled.handle(e.Data)
		return nil
	})
	runtime.OnHTTP(app, "Tally", "GET /api/tally", idempotency.Converges("it only reads"), handled.ServeHTTP)
	app.Main()
}

func serveByHand(handled *tally, read func(body io.Reader) (gridEvent[order], error)) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("GET /api/tally", handled)
	mux.HandleFunc("POST /"+function, func(w http.ResponseWriter, r *http.Request) {
		e, err := read(r.Body)
		if err != nil || e.Type != string(placed) {
			http.Error(w, fmt.Sprint("not an order: ", err), http.StatusBadRequest)
			return
		}
		handled.handle(e.Data)
		w.Header().Set("Content-Type", "application/json")
		w.Write([]byte("{}"))
	})
	exit(1, http.ListenAndServe("127.0.0.1:"+os.Getenv(settings.Port), mux))
}

// readTyped is the least work that encoding/json can be asked to do.
func readTyped(body io.Reader) (gridEvent[order], error) {
	var d delivery[order]
	err := json.NewDecoder(body).Decode(&d)
	return d.Data.Event, err
}

// readAsMaps is the usual way: one envelope type for every function, and then the binding.
func readAsMaps(body io.Reader) (e gridEvent[order], err error) {
	var request struct {
		Data     map[string]json.RawMessage
		Metadata map[string]any
	}
	err = json.NewDecoder(body).Decode(&request)
	if err == nil {
		err = json.Unmarshal(request.Data["event"], &e)
	}
	return e, err
}
