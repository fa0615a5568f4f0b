package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/config/manifest"
)

// What the docs say that one function may take on at once.
const mostRequests, mostMiB = 1536, 96

func overloadRequests(r *rig, requests int) error { return r.overload(requests, 0, mostRequests) }

func overloadBytes(r *rig, mib int) error {
	const each = 4
	return r.overload(mib/each, each, mostMiB/each)
}

func (r *rig) overload(requests, mib, mostServed int) error {
	var served, shed, other, answered atomic.Int64
	var example atomic.Pointer[string]
	err := r.timed(func() error {
		var clients sync.WaitGroup
		defer clients.Wait()
		for range requests {
			clients.Go(func() {
				defer answered.Add(1)
				reply := r.send(http.MethodPost, "/api/wide/hold/0", filler(mib))
				switch {
				case reply.Code == http.StatusOK:
					served.Add(1)
				case reply.Code == http.StatusServiceUnavailable && reply.Header().Get("Retry-After") != "":
					shed.Add(1)
				default:
					other.Add(1)
					example.Store(new(fmt.Sprint(reply.Code, " ", reply.Body)))
				}
			})
		}
		err := r.until("the excess to be shed", func() (bool, error) { return int(answered.Load()) >= requests-mostServed, nil })
		return cmp.Or(err, os.WriteFile(filepath.Join(r.dir, releaseFile), nil, 0o600))
	})
	r.note("%s served, %s shed with 503", grouped(int(served.Load())), grouped(int(shed.Load())))
	switch {
	case err != nil:
		return err
	case other.Load() > 0:
		return fmt.Errorf("%s, but %d got another answer, such as %s", r.found, other.Load(), *example.Load())
	case served.Load() == 0:
		return fmt.Errorf("nothing got through: %s", r.found)
	}
	return r.putRoom(0, 1)
}

var mebibyte = bytes.Repeat([]byte("x"), 1<<20)

// filler is text of unknown length, as the host sends it.
func filler(mib int) io.Reader {
	parts := make([]io.Reader, mib)
	for i := range parts {
		parts[i] = bytes.NewReader(mebibyte)
	}
	return io.MultiReader(parts...)
}

// refused times a request that must be turned away with words that name the limit.
func (r *rig) refused(method, path string, body io.Reader, status int, words string) error {
	r.note("%d, %q", status, words)
	err := r.timed(func() error {
		reply := r.send(method, path, body)
		if reply.Code != status || !strings.Contains(reply.Body.String(), words) {
			return fmt.Errorf("got %d %.300s, want %s", reply.Code, reply.Body, r.found)
		}
		return nil
	})
	return cmp.Or(err, r.putRoom(0, 1))
}

func limitRequest(r *rig, mib int) error {
	return r.refused(http.MethodPost, roomPath(0)+"/messages", filler(mib), http.StatusRequestEntityTooLarge, "limit of 16777216 bytes (16 MiB)")
}

func limitEvent(r *rig, mib int) error {
	return r.refused(http.MethodPost, fmt.Sprint("/api/wide/publish/", mib<<20), nil, http.StatusUnprocessableEntity, "limit of 1048320 (Event Grid's 1 MB)")
}

func limitDepth(r *rig, levels int) error {
	body := `{"extra":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	return r.refused(http.MethodPost, roomPath(0)+"/messages", strings.NewReader(body), http.StatusBadRequest, "the limit is 10000 levels")
}

func limitAudience(r *rig, members int) error {
	body, err := json.Marshal(chat.Room{Members: users(members)})
	return cmp.Or(err, r.refused(http.MethodPut, roomPath(0), bytes.NewReader(body), http.StatusUnprocessableEntity, "over the limit of 20000"))
}

func limitLetter(r *rig, mib int) error { return r.setAside(mib, "over the limit of 16 MiB") }

func limitFile(r *rig, mib int) error { return r.setAside(mib, "over the limit of 128 MiB") }

// setAside times a dead-letter file of one entry, from its notice until it is quarantined.
func (r *rig) setAside(mib int, words string) error {
	file := io.MultiReader(strings.NewReader(`[{"id":"1","data":"`), filler(mib), strings.NewReader(`"}]`))
	err := cmp.Or(r.putRoom(0, 1), r.Grid.Upload(r.ctx, r.Services.Blobs, manifest.DeadLetterContainer, "big.json", file))
	if err != nil {
		return err
	}
	r.note("quarantined, %q", words)
	return cmp.Or(r.timed(r.drain), r.wantRows("jobs quarantined for being "+words,
		`row_key GLOB '!ow:j:*' AND columns->>'state' = 'quarantined' AND instr(columns, '`+words+`')`, 1), r.putRoom(0, 1))
}
