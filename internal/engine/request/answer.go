package request

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// This file is how a try ends. None of it makes the reply wait.

// partBytes is how much of an answer fits in one batch.
const partBytes = 1_920_000

// Keep ends the try, and stores an answer, encrypted, for later ones.
func (t *Try) Keep(answer []byte) {
	parts := slices.Collect(slices.Chunk(t.cipher().Seal(nil, nil, answer, nil), partBytes))
	stored := 1
	t.end(func(ctx context.Context) error {
		// The first part goes last, with the record that counts the others.
		for ; stored < len(parts); stored++ {
			key := t.partKey(stored)
			columns, chunks := encode(key, layout.Request{At: time.Now()}, parts[stored])
			head := store.Op{Action: store.Upsert, Key: key, Columns: columns}
			_, err := t.requests.db.Apply(ctx, t.partition, append([]store.Op{head}, chunks...))
			if err != nil {
				return err
			}
			err = t.holdUntil(ctx, time.Now().Add(t.lease))
			if err != nil {
				return err
			}
		}
		t.record.Until = time.Time{}
		t.record.Parts = len(parts)
		t.record.Sealed = true
		return t.write(ctx, parts[0])
	})
}

// Release ends the try with no answer. The key stays its caller's, whose next try runs the handler.
func (t *Try) Release() {
	t.end(func(ctx context.Context) error { return t.holdUntil(ctx, time.Time{}) })
}

// Forget ends a try that did nothing. If it was the first, the key is free for any request.
func (t *Try) Forget() {
	if !t.inserted {
		t.Release()
		return
	}
	t.end(func(ctx context.Context) error {
		ops := []store.Op{{Action: store.Delete, Key: t.ownKey, Version: t.row.Version}}
		if t.marksFirst() {
			ops = append(ops, store.Op{Action: store.Delete, Key: t.firstKey})
		}
		return t.requests.db.Writes.Write(ctx, t.partition, ops...)
	})
}

// Answer returns what an earlier try kept.
func (t *Try) Answer(ctx context.Context) ([]byte, error) {
	var answer []byte
	for n := range t.record.Parts {
		row := t.row
		err := error(nil)
		if n > 0 {
			row, err = t.requests.db.Get(ctx, t.partition, t.partKey(n))
		}
		var part []byte
		if err == nil {
			part, err = layout.BodyOf(row).Load(ctx, t.requests.db, t.partition, row.Key)
		}
		if err != nil {
			return nil, fmt.Errorf("read the kept answer: %w", err)
		}
		answer = append(answer, part...)
	}
	if !t.record.Sealed {
		return answer, nil
	}
	answer, err := t.cipher().Open(answer[:0], nil, answer, nil)
	if err != nil {
		return nil, fmt.Errorf("decrypt the kept answer: %w", err)
	}
	return answer, nil
}

// cipher seals and opens the request's answer. Its key is never stored, since a retry brings what it is made of.
func (t *Try) cipher() cipher.AEAD {
	key := sha256.Sum256([]byte(t.secret))
	block, _ := aes.NewCipher(key[:])              // The key has a valid length.
	aead, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return aead
}

func (t *Try) partKey(n int) string { return layout.AnswerPartKey(t.firstKey, t.record.Run, n) }
