package tables

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/onceward/onceward/internal/storage/rowjson"
	"github.com/onceward/onceward/store"
)

// noEcho stops the service from sending an inserted entity back.
var noEcho = http.Header{"Prefer": {"return-no-content"}}

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	err := store.ValidateBatch(p, ops)
	if err != nil {
		return nil, err
	}
	send := transact
	if len(ops) == 1 {
		send = writeOne
	}
	table := s.table(p)
	versions, err := send(ctx, table, p.Key, ops)
	if hasCode(err, tableNotFound) {
		_, err = table.CreateTable(ctx, nil)
		if err != nil && !hasCode(explain(err), tableExists) {
			return nil, fmt.Errorf("creating table %s: %w", p.Table, explain(err))
		}
		versions, err = send(ctx, table, p.Key, ops)
	}
	if hasCode(err, rowExists, rowChanged, rowNotFound, entityNotFound) {
		return nil, conflict(err, ops)
	}
	for i, version := range versions {
		if ops[i].Action == store.Delete {
			versions[i] = ""
		} else if version == "" && err == nil {
			err = errNoETag
		}
	}
	if err != nil {
		return nil, fmt.Errorf("writing to %s: %w", p, err)
	}
	return versions, nil
}

// conflict names the operation that the service refused, or else the first.
func conflict(err error, ops []store.Op) error {
	r, _ := errors.AsType[*refusal](err)
	i, ok := r.operation()
	if ok && i < len(ops) {
		return &store.ConflictError{Key: ops[i].Key}
	}
	return &store.ConflictError{Key: ops[0].Key}
}

// writeOne sends a batch of one as a plain request, which costs both sides less.
func writeOne(ctx context.Context, table *aztables.Client, partitionKey string, ops []store.Op) ([]store.Version, error) {
	var (
		etag azcore.ETag
		err  error
	)
	op := ops[0]
	action := newAction(partitionKey, ops[0])
	switch op.Action {
	case store.Insert:
		var resp aztables.AddEntityResponse
		resp, err = table.AddEntity(policy.WithHTTPHeader(ctx, noEcho), action.Entity, nil)
		etag = resp.ETag
	case store.Replace:
		var resp aztables.UpdateEntityResponse
		resp, err = table.UpdateEntity(ctx, action.Entity, &aztables.UpdateEntityOptions{IfMatch: action.IfMatch, UpdateMode: aztables.UpdateModeReplace})
		etag = resp.ETag
	case store.Upsert:
		var resp aztables.UpsertEntityResponse
		resp, err = table.UpsertEntity(ctx, action.Entity, &aztables.UpsertEntityOptions{UpdateMode: aztables.UpdateModeReplace})
		etag = resp.ETag
	case store.Delete:
		_, err = table.DeleteEntity(ctx, partitionKey, op.Key, &aztables.DeleteEntityOptions{IfMatch: action.IfMatch})
	}
	return []store.Version{store.Version(etag)}, explain(err)
}

func newAction(partitionKey string, op store.Op) aztables.TransactionAction {
	var action aztables.TransactionAction
	switch op.Action {
	case store.Insert:
		action.ActionType = aztables.TransactionTypeAdd
		op.Version = ""
	case store.Replace:
		action.ActionType = aztables.TransactionTypeUpdateReplace
	case store.Upsert:
		action.ActionType = aztables.TransactionTypeInsertReplace
		op.Version = ""
	case store.Delete:
		action.ActionType = aztables.TransactionTypeDelete
		op.Columns = nil
	}
	if op.Version != "" {
		action.IfMatch = new(azcore.ETag(op.Version))
	}
	action.Entity = rowjson.Entity(partitionKey, op.Key, op.Columns)
	return action
}
