package wrong

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
)

func readsBack(ctx context.Context, e placed) error {
	if _, err := h.Save(ctx, e.Data); err != nil {
		return err
	}
	return h.Of(e.ID).Get(ctx, "order", new(h.Order)) // want `Nothing is lost`
}

func readsBackAfterItsTail(ctx context.Context, e placed) error {
	tail, err := h.Save(ctx, e.Data)
	if err != nil {
		return err
	}
	tail.Do("mail", "no mail", func(ctx context.Context) error { return h.Mail(ctx, e.ID) })
	return h.Of(e.ID).Get(ctx, "order", new(h.Order)) // want `Nothing is lost`
}

func readsBackWithAReason(ctx context.Context, e placed) error {
	if _, err := h.Save(ctx, e.Data); err != nil {
		return err
	}
	//onceward:ignore error-after-commit there is no tail
	return h.Of(e.ID).Get(ctx, "order", new(h.Order))
}

func ignoresARead(ctx context.Context, e placed) error {
	if _, err := h.Save(ctx, e.Data); err != nil {
		return err
	}
	_ = h.Of(e.ID).Get(ctx, "order", new(h.Order)) // want `Nothing is lost`
	return nil
}

func readsBackBeforeItsTail(ctx context.Context, e placed) error {
	tail, err := h.Save(ctx, e.Data)
	if err != nil {
		return err
	}
	var stored h.Order
	if err := h.Of(e.ID).Get(ctx, "order", &stored); err != nil { // want `which runs no tail`
		return err
	}
	tail.Do("mail", "no mail", func(ctx context.Context) error { return h.Mail(ctx, e.ID) })
	return nil
}

func readsBackForItsCaller(ctx context.Context, e placed) (tail onceward.Tail, err error) {
	if tail, err = h.Save(ctx, e.Data); err != nil {
		return
	}
	err = h.Of(e.ID).Get(ctx, "order", new(h.Order)) // want `which runs no tail`
	return
}

func answersWithItsOwnToken(w http.ResponseWriter, r *http.Request) {
	token := rand.Text()
	_, err := onceward.Commit(r.Context(), h.Of("sessions"), "sign in", func(tx *onceward.Tx) error {
		tx.Put(token, h.Order{})
		return nil
	})
	if err != nil {
		h.Fail(w, err)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: "session", Value: token}) // want `token is random, and the commit on line \d+ stores it`
}
