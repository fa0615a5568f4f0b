package devhost

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/child"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// coreToolsTimeout allows for the extension bundle, which its first start downloads.
const coreToolsTimeout = 5 * time.Minute

// launch starts the app, or Core Tools, and waits until it takes invocations.
func (w *worker) launch(ctx context.Context) (*process, error) {
	free, err := child.FreePort()
	if err != nil {
		return nil, err
	}
	h := w.host
	port := strconv.Itoa(free)
	p := &process{addr: "127.0.0.1:" + port, replaced: make(chan struct{})}

	what := "the app"
	limit := startTimeout
	cmd := exec.Command(w.app.Binary)
	cmd.Env = slices.Concat(w.app.Env, []string{
		settings.Port + "=" + port,
		"FUNCTIONS_CUSTOMHANDLER_WORKER_ID=" + uuid.NewString(),
		"FUNCTIONS_APP_ROOT_PATH=" + w.app.Dir,
	})
	ready := func(ctx context.Context) bool { return h.probe(ctx, http.MethodGet, p.addr+"/") != 0 }
	if h.opts.CoreTools != "" {
		what = "Core Tools"
		limit = coreToolsTimeout
		cmd = exec.Command(h.opts.CoreTools, "start", "--port", port)
		cmd.Env = slices.Concat(w.app.Env, []string{"FUNCTIONS_WORKER_RUNTIME=custom"})
		// Its port opens early. The handshake succeeds only once the functions are loaded.
		ready = func(ctx context.Context) bool {
			return h.probe(ctx, http.MethodOptions, p.addr+WebhookPath+"?functionName="+manifest.ReplayFunction) == http.StatusOK
		}
	}
	cmd.Dir = w.app.Dir

	p.Process, err = child.Start(cmd, h.consoleLine)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", what, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not ready after %s", limit))
	defer cancel()
	err = p.Await(ctx, func() bool { return ready(ctx) })
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("start %s: %w", what, err)
	}
	return p, nil
}

// probe returns the status of a request, or zero if there was no answer.
func (h *Host) probe(ctx context.Context, method, target string) int {
	reply, _ := harness.Fetch(ctx, h.transport, method, "http://"+target, nil)
	return reply.Status
}
