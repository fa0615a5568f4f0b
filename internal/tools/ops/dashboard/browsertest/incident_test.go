package browsertest

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
	"github.com/onceward/onceward/store"
)

const markup = `<img src=x onerror="document.title='run'">`

// onCall is a person with a keyboard and no mouse, and the shop that they look after.
type onCall struct {
	browser
	shop *optest.Shop
}

func (c onCall) opens(path string) {
	c.t.Helper()
	c.goes(chromedp.Navigate(c.shop.URL + path))
}

func TestAnIncidentByKeyboard(t *testing.T) {
	for name, options := range optest.Stores {
		t.Run(name, func(t *testing.T) {
			opts := options(t)
			opts.TimeScale = 60
			c := onCall{newBrowser(t), optest.Start(t, opts)}
			c.shop.Send("order.returned", "ord-2041")
			c.replaysAQuarantine()
			c.resolvesARefund()
			c.acceptsARisk()
			c.cancelsAJob()
			c.watchesActivity()
			c.readsARow()
			c.followsAWorkflow()
			c.readsLongTexts()
			c.usesAPhone()
		})
	}
}

// hadABadHour stores the samples that sweeps would have left.
func (c onCall) hadABadHour() {
	var ops []store.Op
	for minute := range 58 {
		s := layout.Sample{At: time.Now().Add(time.Duration(minute-59) * time.Minute), Waiting: minute * 7 % 5, Outbox: minute % 3}
		if minute > 30 {
			s.Quarantined, s.Stranded, s.Waiting = min((minute-30)*3, 55), minute/48, s.Waiting+max(36-3*max(minute-42, 42-minute), 0)
		}
		ops = append(ops, store.Op{Action: store.Upsert, Key: s.Key(), Columns: layout.Encode(&s)})
	}
	_, err := c.shop.Services.Store.Apply(c.t.Context(), c.shop.Engine.DB.Table.Control(), ops)
	must(c.t, err)
}

func (c onCall) replaysAQuarantine() {
	mend := c.shop.Break("ReserveStock", "rejects")
	c.shop.Send("order.placed", optest.Orders("ord", 55)...)
	c.shop.Await("ReserveStock", layout.Quarantined, 55)
	c.shop.Await("RefundCard", layout.Stranded, 1)
	c.hadABadHour()

	c.opens("/")
	c.shows("55\nquarantined", "order # has no known warehouse", "its only effect is one commit", "peak 56")
	if display := evaluate[string](c.browser, `getComputedStyle(document.querySelector(".tiles")).display`); display != "grid" {
		c.t.Errorf("the policy blocks the style sheet: the tiles are %s", display)
	}
	c.checkLayout("overview")
	c.presses("a", "no known warehouse")
	c.shows("1–50 of 55")
	c.checkLayout("group")
	c.tabTo("a[rel=next], #jobs a", "")
	c.goes(chromedp.KeyEvent(kb.Enter)) // the pager comes before the list
	c.shows("51–55 of 55", "Previous")

	// More join the group after the page was drawn, so the page's button must leave them.
	c.shop.Send("order.placed", "late-1", markup)
	c.shop.Await("ReserveStock", layout.Quarantined, 57)
	mend()
	c.presses("button", "Replay")
	c.shows("Done: 55 queued")
	c.shop.Await("ReserveStock", layout.Done, 55)

	c.tabTo("input[type=search]", "")
	c.goes(chromedp.KeyEvent("ONERROR" + kb.Enter))
	c.presses("#jobs a", "<img")
	if c.shows(markup, `"order": "<img`); evaluate[int](c.browser, `document.images.length`) > 0 {
		c.t.Error("a payload became markup")
	}
	c.checkLayout("event")
	c.tabTo("summary", "Discard")
	c.types(kb.Enter)
	c.presses("button", "for good")
	c.shows("Done: 1 cancelled", "It will not run again")
}

func (c onCall) resolvesARefund() {
	c.opens("/quarantine")
	c.presses("a", "Resolve")
	refund := c.shop.Rows("RefundCard", layout.Stranded)[0]
	c.shows(refund.ID, `"order": "ord-2041"`, "did not answer in time", `"refundId": "string"`)
	says := func(text string) {
		c.tabTo("textarea", "")
		evaluate[bool](c.browser, `document.activeElement.select(), true`)
		c.types(kb.Backspace + text)
		c.presses("button", "It happened")
	}
	confirms := func(text string) {
		says(text)
		c.shows("This is what would be recorded")
		c.checkLayout("preview")
		c.presses("button", "record this")
	}
	for _, wrong := range [][2]string{{"", "Give the result"}, {`{"refundId": </textarea>`, "must be JSON"}, {`{"id":"re_1"}`, `no field "id"`}, {`{"refundId":"re_1"}`, "leaves out cents"}} {
		says(wrong[0])
		if c.shows(wrong[1]); evaluate[string](c.browser, `document.querySelector("textarea").value`) != wrong[0] {
			c.t.Errorf("the text %s is gone", wrong[0])
		}
	}
	c.checkLayout("stranded")

	// Someone else decides while this tab is open.
	_, err := c.shop.Resolve(c.t.Context(), refund.ID, operator.Decision{Happened: true, Result: []byte(`{"refundId":"re_1","cents":5}`)})
	must(c.t, err)
	testenv.Eventually(c.t, "the handler to go on", func() bool { return len(c.shop.Rows("RefundCard", layout.Done)) == 2 })
	says(`{"refundId":"re_2"}`)
	c.shows("Nothing was changed", `with the result {"refundId":"re_1","cents":5}`, `not stored: {"refundId":"re_2"}`)
	if evaluate[bool](c.browser, `!!document.querySelector(".reason")`) {
		c.t.Error("a resolved effect still shows its error as an alarm")
	}
	c.tabTo("summary", "Correct")
	c.types(kb.Enter)
	confirms(`{"refundId":"re_3","cents":5}`)
	c.shows(`"refundId": "re_3"`, "has already finished")
	c.checkLayout("resolved")
	if n, note := c.shop.Applied("RefundCard", "ord-2041"); n != 1 || note != "re_1" {
		c.t.Errorf("the refund was recorded %d times, as %s", n, note)
	}
}

func (c onCall) acceptsARisk() {
	mend := c.shop.Break("ExportLedger", "rejects")
	c.shop.Send("order.closed", "ord-3000")
	c.shop.Await("ExportLedger", layout.Quarantined, 1)
	mend()
	c.opens("/job?id=ord-3000")
	c.presses("button", "Replay")
	c.shows("declared Unsafe")
	c.lacks("--unsafe")
	c.checkLayout("refusal")
	c.presses("button", "Run it once more")
	c.shop.Await("ExportLedger", layout.Done, 1)
}

func (c onCall) cancelsAJob() {
	for i, cart := range []string{"cart-b", "cart-c", "cart-a"} {
		c.shop.Send("cart.abandoned", cart)
		c.shop.Await("SendReminder", layout.Pending, i+1)
	}
	c.opens("/jobs?state=pending")
	c.shows(`{"order":"cart-a"}`, c.shop.Rows("SendReminder", layout.Pending)[0].Due.Format(time.DateTime))
	if order := evaluate[string](c.browser, `document.querySelector("#jobs").innerText.match(/tallies\/cart-./g).join()`); order != "tallies/cart-b,tallies/cart-c,tallies/cart-a" {
		c.t.Errorf("the jobs are listed as %s", order)
	}
	c.checkLayout("jobs")
	c.presses("#jobs a", "cart.remind")
	c.lacks("Discard")
	c.tabTo("summary", "Cancel job")
	c.types(kb.Enter)
	c.presses("button", "Cancel it")
	c.shows("Done: 1 cancelled")
}

// logged waits until the activity page has a line with all the words.
func (c onCall) logged(function, about, mark string) {
	c.t.Helper()
	testenv.Eventually(c.t, function+" to show as "+mark, func() bool {
		c.opens("/activity")
		return evaluate[bool](c.browser, `[...document.querySelectorAll("#invocations summary")].some(s => ["`+function+`", "`+about+`", "`+mark+`"].every(w => s.innerText.includes(w)))`)
	})
}

func (c onCall) watchesActivity() {
	c.opens("/")
	c.presses("button[value=ReserveStock]", "Pause")
	c.presses("nav a", "Activity")
	c.shows("ReserveStock is paused.")
	c.tabTo("input[name=type]", "")
	c.types("order.placed" + kb.Tab + kb.Tab + "by-hand" + kb.Tab + `{"order":"by-hand"`)
	c.presses("button", "Send")
	c.shows("not JSON")
	c.tabTo("textarea", "by-hand")
	c.types(kb.End + "}")
	c.presses("button", "Send")
	c.shows("Sent order.placed by-hand")
	c.logged("ReserveStock", "by-hand", "paused")
	c.checkLayout("activity")

	c.shop.Break("ReserveStock", "loses-tail")
	c.presses("button", "Resume")
	c.shows("ReserveStock is running again")
	c.logged("ReserveStock replay", "by-hand", "tail-failed")
	c.shop.Send("order.placed", "ord-1000")
	c.logged("ReserveStock", "ord-1000", "duplicate")

	response, err := http.Get(c.shop.URL + "/api/orders/none")
	must(c.t, err)
	must(c.t, response.Body.Close())
	c.logged("GetOrder", "404", "refused")
	c.presses("nav a", "Outbox")
	c.checkLayout("outbox")
}

func (c onCall) readsARow() {
	c.presses("nav a", "Rows")
	for _, page := range []string{"/rows", "/rows?table=tallies&prefix=ord-20"} { // a scan may go to the background
		testenv.Eventually(c.t, page, func() bool { c.opens(page); return evaluate[bool](c.browser, `!document.querySelector("#counting")`) })
		c.shows("tallies")
	}
	c.presses("a", "ord-2041")
	c.lacks("!ow:")
	c.checkLayout("rows")
	c.presses("a", "RefundCard")
	c.shows(`"Note": "re_1"`)
	c.checkLayout("row")
	c.opens("/rows?table=tallies&partition=" + url.QueryEscape(markup))
	c.shows("no rows here")
}

func (c onCall) followsAWorkflow() {
	c.shop.Send("book.lent", "book-7")
	c.awaits("/workflows?state=waiting", "tallies/book-7")
	c.checkLayout("workflows")
	c.presses("#jobs a", "loan")
	c.shows("standing by", `for the signal "handed in"`)
	c.lacks("Run now")
	c.checkLayout("workflow")
	must(c.t, c.shop.Engine.Controls.Pause(c.t.Context(), "Loan"))
	c.goes(chromedp.Reload())
	c.shows("loan paused")
	c.checkLayout("paused")
	c.presses("button", "Resume")
	c.tabTo("summary", "Cancel workflow")
	c.types(kb.Enter)
	c.presses("button", "undo its steps")
	c.shop.Await("Loan", layout.Cancelled, 1)
	c.awaits("/trace?id=book-7", "now cancelled")
	c.lacks("waiting")
	c.checkLayout("trace")
}

// readsLongTexts opens each page that shows an id or an error which has nowhere to break.
func (c onCall) readsLongTexts() {
	long := strings.Repeat("W", 300)
	c.shop.Break("ReserveStock", "rejects")
	c.shop.Send("order.placed", long)
	c.shop.Send("book.lent", long)
	c.awaits("/workflows", long)
	for name, path := range map[string]string{
		"overview": "/", "quarantine": "/quarantine", "tasks": "/jobs", "workflows": "/workflows", "activity": "/activity",
		"search": "/jobs?id=WWW", "trace": "/trace?id=" + long, "workflow": "/job?id=tallies/" + long + "/loan",
	} {
		c.awaits(path, long)
		c.checkLayout("long-" + name)
	}
}

// usesAPhone opens every page that the navigation has, so that a new one cannot be forgotten, and then those that lie deeper.
func (c onCall) usesAPhone() {
	paths := evaluate[[]string](c.browser, `[...document.querySelectorAll("header nav a")].map(a => a.pathname)`)
	if len(paths) == 0 {
		c.t.Fatal("the navigation has no pages")
	}
	for i, path := range append(paths, "/rows?table=tallies", "/jobs?state=done", "/jobs?id=never-sent", "/trace?id=ord-2041") {
		c.awaits(path, "Onceward")
		c.checkLayout(fmt.Sprint("page-", i))
	}
}

// awaits opens a page until it has the text, and has stopped counting.
func (c onCall) awaits(path, text string) {
	c.t.Helper()
	testenv.Eventually(c.t, path, func() bool {
		c.opens(path)
		return strings.Contains(evaluate[string](c.browser, `document.querySelector("#counting") ? "" : document.body.innerText`), text)
	})
}
