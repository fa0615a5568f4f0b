package trace_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

func TestAQueueMessageIsFoundByTheIDThatItsQueueGaveIt(t *testing.T) {
	inShop(t, func(s *shop) {
		runtime.OnQueue(s.app, "Take", "orders", receipt, func(ctx context.Context, o order) error {
			if o.ID != "charged" {
				return commit(ctx, o, "take", nil)
			}
			_, err := onceward.Once(ctx, "charge", func(context.Context, string) (int, error) { return 1, nil })
			return err
		})
		s.start()
		for id, body := range map[string]string{"m1": `{"ID":"taken"}`, "m2": "not JSON", "m3": `{"ID":"charged"}`} {
			s.post("/Take", fmt.Sprintf(`{"Data":{"message":%s},"Metadata":{"Id":%s}}`, wire.Bytes([]byte(body)), wire.Text(id)))
		}
		for id, want := range map[string]string{"m1": "applied", "m2": "quarantined", "m3": "done"} {
			work := s.trace(id).Work
			if len(work) != 1 || work[0].Entries[0].State != want {
				t.Errorf("the trace of %s is\n%swant it %s", id, sketch(work, ""), want)
			}
		}
		_, err := (&operator.Operator{Engine: s.Engine}).One(s.Context(), operator.Filter{IDs: []string{"m2"}})
		must(s, err)
	})
}
