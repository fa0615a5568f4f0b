package oncetest

import "context"

// Backfill starts the backfill that has the name, as "onceward backfill" does, and lets it run.
func (w *World) Backfill(name string) {
	w.t.Helper()
	fn := w.office.Functions.ByName[name]
	if fn == nil || fn.Backfill.Table == "" {
		w.t.Fatalf("oncetest: the app has no backfill %q", name)
	}
	w.operate(func(ctx context.Context) error {
		return w.office.Backfills.Of(fn).Start(ctx, 0)
	})
}
