package layout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/store"
)

// A body is the payload of an outbox entry or a task. A small one is a column of
// its head row. A large one is split across chunk rows, which are written and
// deleted in the head's batch and never change in between.
const (
	bodyColumn   = "body"
	chunksColumn = "chunks"

	// partBytes is under the 65,536 that Azure documents, because it has been seen to refuse a column of that size.
	partBytes = 64_000
	// columnsPerChunk keeps a row under its limit even in Azurite, which counts the base64.
	columnsPerChunk = 10
)

// Body is what a head row holds of its body.
type Body struct {
	inline store.Value
	chunks int
}

// BodyOf returns the body of a head row.
func BodyOf(head store.Row) Body {
	return Body{inline: head.Columns[bodyColumn], chunks: int(head.Columns[chunksColumn].Int())}
}

// SplitBody returns the head's share of a body, and the writes for the rest.
func SplitBody(headKey string, body []byte) (Body, []store.Op) {
	if len(body) <= partBytes {
		return Body{inline: store.Binary(body)}, nil
	}
	var ops []store.Op
	for chunk := range slices.Chunk(body, columnsPerChunk*partBytes) {
		columns := store.Columns{formatColumn: store.Int32(Format)}
		for part := range slices.Chunk(chunk, partBytes) {
			columns[bodyColumn+strconv.Itoa(len(columns))] = store.Binary(part)
		}
		ops = append(ops, store.Op{Action: store.Upsert, Key: chunkKey(headKey, len(ops)), Columns: columns})
	}
	return Body{chunks: len(ops)}, ops
}

func chunkKey(headKey string, n int) string {
	return chunkPrefix + strings.TrimPrefix(headKey, ReservedPrefix) + ":" + strconv.Itoa(n)
}

// IsChunkOf reports whether a key is that of one of a head's chunks.
func IsChunkOf(key, headKey string) bool {
	n, err := strconv.Atoi(key[strings.LastIndex(key, ":")+1:])
	return err == nil && key == chunkKey(headKey, n)
}

// In returns the head's columns with the body's added.
func (b Body) In(head store.Columns) store.Columns {
	head = maps.Clone(head)
	if b.chunks > 0 {
		head[chunksColumn] = store.Int64(int64(b.chunks))
	} else if b.inline.Kind() != 0 {
		head[bodyColumn] = b.inline
	}
	return head
}

// Load returns the whole body, reading its chunks if it has any.
func (b Body) Load(ctx context.Context, from store.Reader, p store.Partition, headKey string) ([]byte, error) {
	body := b.inline.Bytes()
	for n := range b.chunks {
		row, err := from.Get(ctx, p, chunkKey(headKey, n))
		if err != nil {
			return nil, fmt.Errorf("read part %d of %q: %w", n, headKey, err)
		}
		for i := 1; i <= columnsPerChunk; i++ {
			body = append(body, row.Columns[bodyColumn+strconv.Itoa(i)].Text()...)
		}
	}
	return body, nil
}

// Deletes removes a head and its chunks in one batch, so that a head never
// outlasts its body, nor a body the head by which it is found.
func (b Body) Deletes(headKey string, version store.Version) []store.Op {
	head := store.Op{Action: store.Delete, Key: headKey, Version: version}
	return append([]store.Op{head}, b.ChunkDeletes(headKey)...)
}

// ChunkDeletes removes only the chunks, for a batch that rewrites their head.
func (b Body) ChunkDeletes(headKey string) []store.Op {
	var ops []store.Op
	for n := range b.chunks {
		ops = append(ops, store.Op{Action: store.Delete, Key: chunkKey(headKey, n)})
	}
	return ops
}
