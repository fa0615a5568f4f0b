package tables

import (
	"context"
	"fmt"
	"iter"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/store"
)

// Tables returns the names of the account's tables, for the operator's tools.
func (s *Store) Tables(ctx context.Context) (names []string, _ error) {
	for pager := s.client.NewListTablesPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing the tables: %w", explain(err))
		}
		for _, table := range page.Tables {
			names = append(names, *table.Name)
		}
	}
	return names, nil
}

// Partitions yields, in order, the keys of a table's partitions that have a row
// outside a range. It is for the operator's tools, and may scan the whole table.
func (s *Store) Partitions(ctx context.Context, table string, outside store.Range) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		query := &aztables.ListEntitiesOptions{
			Filter: new("RowKey lt '" + escape(outside.From) + "' or RowKey ge '" + escape(outside.To) + "'"), Select: new("PartitionKey"),
		}
		var last *string
		for pager := s.table(store.Partition{Table: table}).NewListEntitiesPager(query); pager.More(); {
			page, err := pager.NextPage(ctx)
			err = explain(err)
			if hasCode(err, tableNotFound) {
				return
			}
			for i := 0; err == nil && i < len(page.Entities); i++ {
				var row struct{ PartitionKey string }
				err = json.Unmarshal(page.Entities[i], &row)
				if err == nil && (last == nil || *last != row.PartitionKey) {
					last = &row.PartitionKey
					if !yield(*last, nil) {
						return
					}
				}
			}
			if err != nil {
				yield("", fmt.Errorf("listing the partitions of %s: %w", table, err))
				return
			}
		}
	}
}
