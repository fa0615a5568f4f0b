package dashboard_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestActivityLeadsToTracesAndRefusesAnEventThatNothingTakes(t *testing.T) {
	t.Parallel()
	app := optest.Start(t, dev.Options{})
	s := site{t, dashboard.InDev(app.Server)}
	send := func(eventType, id string) string {
		back := s.post("/send", url.Values{"type": {eventType}, "id": {id}, "data": {`{"order":"b1"}`}})
		return "/activity" + strings.TrimPrefix(back, "/")
	}
	s.says(send("book.lend", "typo"), `No function takes the type "book.lend"`, `may have meant "book.lent"`, "not:Sent")
	s.says(send("book.lent", "lent"), "Sent book.lent lent")
	s.awaits("/workflows?state=waiting", "loan workflow")
	s.awaits("/activity", "Loan tallies/b1/loan waiting")
	response, err := http.Get(app.URL + "/api/orders/none") // which stores nothing
	must(t, err)
	must(t, response.Body.Close())
	s.awaits("/activity", "GetOrder")

	s.post("/discard", url.Values{"id": {"tallies/b1/loan"}})
	s.awaits("/activity", "Loan tallies/b1/loan cancelled")
	s.says("/activity", "not:snoozed", "not:loan ok")
	s.says("/", "Loan workflow book.loan")

	activity := s.get("/activity")
	s.says(s.linkOn(activity, "lent"), `commit "lend"`)
	s.says(s.linkOn(activity, "tallies/b1/loan"), "now cancelled")
	for _, link := range regexp.MustCompile(`href="(/trace\?id=[^"]*)"`).FindAllStringSubmatch(activity, -1) {
		s.says(link[1], "not:unknown")
	}
}
