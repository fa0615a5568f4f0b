package devhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// errNoReply reports a reply that would leave the real host waiting until its timeout.
var errNoReply = errors.New("the reply was 2xx but empty, so the invocation never completed")

// invoke runs one invocation. The context bounds only the wait for a restart. Nothing
// cancels it then but the function timeout, which takes the whole process with it.
func (w *worker) invoke(ctx context.Context, f manifest.Function, messages ...trigger.Message) error {
	p, err := w.await(ctx)
	if err != nil {
		return err
	}
	h := w.host
	about := Invocation{Function: f.Name, Trigger: f.Trigger, EventID: messages[0].ID}
	if trigger.Of(f).EventGrid {
		about.Events = len(messages)
		about.Task = dueTask(messages[0].Body)
	}
	inv := h.history.begin(about)
	ctx, cancel := context.WithTimeout(context.Background(), w.app.FunctionTimeout)
	defer cancel()

	status, logs, err := h.post(ctx, p, inv, trigger.Of(f).Write(f, messages...))
	for _, text := range logs {
		h.line(Line{Invocation: inv.ID, Function: inv.Function, Text: text})
	}
	if errors.Is(err, errNoReply) {
		select {
		case <-ctx.Done():
		case <-p.Done():
		case <-w.stopped:
		}
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the function timeout of %s passed, so the app was killed: %w", w.app.FunctionTimeout, err)
		p.kill()
	}
	h.end(inv, status, err)
	return err
}

// persist invokes a function until it succeeds, as often as its trigger allows.
func (w *worker) persist(ctx context.Context, f manifest.Function, m trigger.Message) error {
	retry := trigger.Of(f).Retry(f)
	for {
		m.Deliveries++
		err := w.invoke(ctx, f, m)
		if err == nil || retry.Spent(m.Deliveries) || harness.Sleep(ctx, w.host.scaled(retry.Wait(m.Deliveries))) != nil {
			return err
		}
	}
}

func (h *Host) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) / h.opts.TimeScale)
}

func (h *Host) post(ctx context.Context, p *process, inv *Invocation, body []byte) (status int, logs []string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+p.addr+"/"+inv.Function, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.ContentLength = -1
	req.TransferEncoding = []string{"chunked"}
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	req.Header.Set("User-Agent", "Azure-Functions-Host/"+front.HostVersion)
	front.Identify(req.Header, inv.ID)

	resp, err := h.transport.RoundTrip(req)
	if err != nil {
		return 0, nil, fmt.Errorf("no reply: %w", err)
	}
	defer resp.Body.Close()
	logs, err = readReply(resp)
	return resp.StatusCode, logs, err
}

func readReply(resp *http.Response) (logs []string, err error) {
	body, err := io.ReadAll(resp.Body)
	contentType := resp.Header.Get("Content-Type")
	body = bytes.TrimSpace(body)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode/100 != 2: // the body, and so Logs, is never looked at
		return nil, errors.New(resp.Status)
	case len(body) == 0 || string(body) == "null":
		return nil, errNoReply
	case !strings.Contains(contentType, "json"):
		return nil, fmt.Errorf("the reply is %q, not JSON", contentType)
	}
	var reply struct{ Logs []string }
	err = json.Unmarshal(body, &reply, codec.Lenient)
	if err != nil {
		return nil, fmt.Errorf("the reply is unreadable: %w", err)
	}
	return reply.Logs, nil
}
