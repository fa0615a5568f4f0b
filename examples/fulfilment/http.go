package main

import (
	"encoding/json"
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/onceward/onceward"
)

func checkID(id string) error {
	if id == "" || len(id) > 64 {
		return errors.New("an id must be 1 to 64 bytes")
	}
	return nil
}

func place(w http.ResponseWriter, r *http.Request) {
	var order Order
	id := r.PathValue("id")
	err := errors.Join(json.NewDecoder(r.Body).Decode(&order), order.Validate(), checkID(id))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, err = onceward.Commit(r.Context(), Orders.Partition(id), "place", func(tx *onceward.Tx) error {
		if Fulfil.Start(tx, id, order) {
			tx.Put("order", order)
		}
		return nil
	})
	answer(w, r, err)
}

func cancel(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	_, err := onceward.Commit(r.Context(), Orders.Partition(id), "cancel", func(tx *onceward.Tx) error {
		return tx.CancelJob(id)
	})
	answer(w, r, err)
}

func poll(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	parcel, err := Fulfil.Result(r.Context(), Orders.Partition(id), id)
	switch {
	case err == nil:
		_ = json.NewEncoder(w).Encode(parcel)
	case errors.Is(err, onceward.ErrRunning):
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, onceward.ErrFailed), errors.Is(err, onceward.ErrCancelled):
		http.Error(w, err.Error(), http.StatusGone)
	default:
		answer(w, r, err)
	}
}

func restock(w http.ResponseWriter, r *http.Request) {
	var more Level
	err := json.NewDecoder(r.Body).Decode(&more)
	if err != nil || more.Free < 1 || more.Free > 1_000_000 {
		http.Error(w, `send {"free": N}, with N from 1 to 1000000`, http.StatusBadRequest)
		return
	}
	answer(w, r, moveStock(r.Context(), "restock", r.PathValue("sku"), more.Free))
}

func answer(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, onceward.ErrNotFound):
		http.Error(w, "there is no such order", http.StatusNotFound)
	case errors.Is(err, onceward.ErrNotPending):
		http.Error(w, "it is too late to cancel the order", http.StatusConflict)
	default:
		onceward.Logger(r.Context()).Error("request failed", zap.Error(err))
		http.Error(w, "try again", http.StatusInternalServerError)
	}
}
