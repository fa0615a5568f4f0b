package operator_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestWorkflowUnderDevIsShownAndCancelled(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{})
	c := terminal{t, shop.Data}
	shop.Send("book.lent", "b1")
	const job = "tallies/b1/loan"
	testenv.Eventually(t, "the workflow to wait", func() bool {
		waiting := shop.Rows("Loan", layout.Pending)
		return len(waiting) == 1 && strings.Contains(waiting[0].Reason, "handed in")
	})
	c.says(0, "jobs show "+job, `Step "take <deposit>" done 1250`, `Undo "give it back" standing by`, `Await "the book" waiting for the signal "handed in" until`)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, shop.URL+"/job?id="+job, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	_, steps, _ := strings.Cut(string(page), `<table id="steps">`)
	for _, want := range []string{"take &lt;deposit&gt;", "1250", "give it back", "for the signal &#34;handed in&#34;"} {
		if !strings.Contains(steps, want) {
			t.Errorf("the dashboard's steps lack %q:\n%s", want, page)
		}
	}

	c.says(0, "jobs cancel "+job, "1 cancelled")
	shop.Await("Loan", layout.Cancelled, 1)
	appliedOnce(t, shop, "Loan", "b1")
	c.says(0, "jobs show "+job, `Undo "give it back" done`, `Await "the book" abandoned`)
}
