package runtime_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

// TestMain doubles as an app, whose handler calls the URL in the event's subject.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_APP") == "" {
		goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"))
	}
	a := runtime.New()
	runtime.OnEvent(a, "Ship", shipped, harmless, func(_ context.Context, e onceward.Event[parcel]) error {
		_, err := status(http.MethodGet, e.Subject, "")
		return err
	})
	runtime.OnHTTP(a, "Stick", "POST /api/stick", harmless, func(http.ResponseWriter, *http.Request) { select {} }, runtime.Timeout(time.Second))
	a.Main()
}

func status(method, url, body string) (int, error) {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	r.Close = true
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func appCommand(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append([]string{"BE_THE_APP=1"}, env...)
	return cmd
}

// startApp returns once the app answers the host's readiness probe.
func startApp(t *testing.T, setting string) (url string, cmd *exec.Cmd) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url, port := "http://"+free.Addr().String(), free.Addr().(*net.TCPAddr).Port
	_ = free.Close()
	cmd = appCommand(t, []string{setting, fmt.Sprint(settings.Port, "=", port)})
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, "the condition", func() bool {
		_, err := status(http.MethodGet, url, "")
		return err == nil
	})
	return url, cmd
}

func TestDescribingNeedsNoSettings(t *testing.T) {
	described, err := appCommand(t, nil, manifest.DescribeFlag).Output()
	equal(t, "error", err, nil)
	contains(t, string(described), `"function":"Ship"`, `"declaration":"Converges"`, `"reason":"it writes nothing"`, manifest.SweepFunction)

	complaint, err := appCommand(t, nil).CombinedOutput()
	equal(t, "starting fails", err != nil, true)
	contains(t, string(complaint), settings.Port, "onceward dev")
}

func TestPortOpensWhileStorageIsStalled(t *testing.T) {
	asked, giveUp := make(chan struct{}, 100), make(chan struct{})
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		<-giveUp
		w.WriteHeader(http.StatusForbidden)
	}))
	defer storage.Close()
	url, _ := startApp(t, settings.Storage+"=AccountName=a;AccountKey=a2V5;TableEndpoint="+storage.URL+";BlobEndpoint="+storage.URL)
	equal(t, "storage calls at start", len(asked), 0)

	go func() {
		<-asked
		close(giveUp)
	}()
	code, _ := status(http.MethodPost, url+"/Ship", shippedRequest)
	equal(t, "status", code, http.StatusInternalServerError)
}

func TestSIGTERMDrains(t *testing.T) {
	if goruntime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	running, finish := make(chan struct{}), make(chan struct{})
	outside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(running)
		<-finish
	}))
	defer outside.Close()
	url, cmd := startApp(t, settings.Store+"=sqlite:"+filepath.Join(t.TempDir(), "rows.db"))
	answer := make(chan int)
	go func() {
		code, _ := status(http.MethodPost, url+"/Ship", strings.Replace(shippedRequest, "p/7", outside.URL, 1))
		answer <- code
	}()
	<-running
	equal(t, "signal", cmd.Process.Signal(syscall.SIGTERM), nil)
	testenv.Eventually(t, "the condition", func() bool {
		_, err := status(http.MethodGet, url, "")
		return err != nil
	})
	close(finish)
	equal(t, "the running invocation's status", <-answer, http.StatusOK)
	equal(t, "exit", cmd.Wait(), nil)
}

func TestProcessFullOfAbandonedHandlersExitsToBeRestarted(t *testing.T) {
	url, cmd := startApp(t, settings.Storage+"=AccountName=a;AccountKey=a2V5;TableEndpoint="+refusingStorage(t))
	for range 5 {
		go status(http.MethodPost, url+"/api/stick", strings.Repeat("x", 13<<20)) //nolint:errcheck // only the exit matters
	}
	_ = cmd.Wait()
	equal(t, "exit status", cmd.ProcessState.ExitCode(), 200)
}

// refusingStorage returns the rest of a connection string, for storage that refuses everything.
func refusingStorage(t *testing.T) string {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(storage.Close)
	return storage.URL + ";BlobEndpoint=" + storage.URL
}
