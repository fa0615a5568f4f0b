// Package browsertest drives the dashboard in Chromium. It is a module of its own, so that no app inherits the driver.
package browsertest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of each page")

func TestMain(m *testing.M) { optest.Main(m) }

var must = testenv.Must

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	var binary string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if binary == "" {
			binary, _ = exec.LookPath(name)
		}
	}
	if binary == "" {
		testenv.Missing(t, "Chromium: run `apt-get install chromium`, or put it on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(binary), chromedp.DisableGPU,
		chromedp.WindowSize(1120, 600), chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := context.WithTimeout(context.Background(), 6*time.Minute)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); quit(); stop() })
	return browser{t, ctx}
}

// goes takes steps that lead to another page, and waits for it.
func (b browser) goes(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	if must(b.t, err); response.Status != http.StatusOK {
		b.t.Fatalf("%s: status %d: %s", response.URL, response.Status, evaluate[string](b, "document.body.innerText"))
	}
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	must(b.t, err)
	return v
}

func (b browser) shows(words ...string) {
	b.t.Helper()
	text := evaluate[string](b, "document.body.innerText")
	for _, want := range words {
		if !strings.Contains(text, want) {
			b.t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func (b browser) lacks(words ...string) {
	b.t.Helper()
	text := evaluate[string](b, "document.body.innerText")
	for _, unwanted := range words {
		if strings.Contains(text, unwanted) {
			b.t.Errorf("%q in\n%s", unwanted, text)
		}
	}
}

// tabTo presses Tab until the focus is on an element that matches the selector and has the text.
func (b browser) tabTo(selector, text string) {
	b.t.Helper()
	there := fmt.Sprintf(`(e => e.matches(%q) && e.textContent.includes(%q))(document.activeElement)`, selector, text)
	presses := 0
	for ; !evaluate[bool](b, there); presses++ {
		if presses == 100 {
			b.t.Fatalf("Tab does not reach %s %q in\n%s", selector, text, evaluate[string](b, "document.body.innerText"))
		}
		b.types(kb.Tab)
	}
	// A headless page shows no focus until it has had a key.
	if presses > 0 && evaluate[string](b, `getComputedStyle(document.activeElement).outlineStyle`) == "none" {
		b.t.Errorf("the focus on %s cannot be seen", selector)
	}
}

func (b browser) types(keys string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// presses follows a link or a button by keyboard alone.
func (b browser) presses(selector, text string) {
	b.t.Helper()
	b.tabTo(selector, text)
	b.goes(chromedp.KeyEvent(kb.Enter))
}

// widthWithLongNames measures the page as it would be if every function had a very long name,
// and every button that asks for a second press were shown with a long warning.
const widthWithLongNames = `(() => {
	const lengthen = (selector, text) => [...document.querySelectorAll(selector)].map(e => e.appendChild(new Text(text)))
	const added = [...lengthen(".name, h1, .banner b, .timeline b", "W".repeat(100)), ...lengthen("details .danger", " and more".repeat(8))]
	const closed = [...document.querySelectorAll("details:not([open]):has(> .danger)")]
	closed.forEach(details => details.open = true)
	const width = document.documentElement.scrollWidth
	closed.forEach(details => details.open = false)
	added.forEach(text => text.remove())
	return width
})()`

// checkLayout fails if the page scrolls sideways, on a phone or on a laptop, or has a field with no name.
func (b browser) checkLayout(name string) {
	b.t.Helper()
	for _, width := range []int64{320, 870, 1120} { // a small phone, the narrowest screen that shows tables, and a laptop
		must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 600)))
		wide := evaluate[int64](b, widthWithLongNames)
		if wide > width {
			b.t.Errorf("%s is %d px wide on a screen of %d", name, wide, width)
		}
		if *screenshots != "" {
			png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			must(b.t, err)
			must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", path.Base(b.t.Name()), name, width)), png, 0o600))
		}
	}
	if evaluate[bool](b, `[...document.querySelectorAll("input:not([type=hidden]), textarea")].some(e => !e.labels.length && !e.ariaLabel)`) {
		b.t.Errorf("%s has a field with no label", name)
	}
}
