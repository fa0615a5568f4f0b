// Package tables keeps rows in Azure Table Storage.
//
// A Get, a page of a Range and an Apply are one request each. Rows are ordinary
// entities that any Azure tool can read. A table is created when a write finds
// it missing.
//
// Cosmos DB's Table API is not supported: it does not return rows in key order.
// Azurite finds a transaction's keys with regular expressions, and misreads one
// that starts with a comma, ends in "RowKey=", or holds U+2028 or U+2029.
package tables

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/naming"
	"github.com/onceward/onceward/internal/storage/rowjson"
	"github.com/onceward/onceward/store"
)

// pageRows is the most that the service returns at once.
const pageRows = 1000

// Store is a store.Store in one storage account.
type Store struct {
	client *aztables.ServiceClient
}

// New returns a store that uses client, with its retries and transport.
func New(client *aztables.ServiceClient) *Store {
	return &Store{client: client}
}

// Get implements store.Reader.
func (s *Store) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	err := cmp.Or(p.Validate(), store.ValidateKey(key))
	if err != nil {
		return store.Row{}, err
	}
	// Reads decode the reply's own body: the SDK's copy has turned 2.0 into 2.
	var resp *http.Response
	entity, err := s.table(p).GetEntity(policy.WithCaptureResponse(ctx, &resp), p.Key, key, nil)
	err = explain(err)
	if hasCode(err, rowNotFound, entityNotFound, tableNotFound) {
		return store.Row{}, store.ErrNotFound
	}
	var row store.Row
	if err == nil {
		row, err = decodeEntity(resp, store.Version(entity.ETag))
	}
	if err != nil {
		return store.Row{}, fmt.Errorf("reading row %q of %s: %w", key, p, err)
	}
	return row, nil
}

// Range implements store.Reader.
func (s *Store) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	filter := "PartitionKey eq '" + escape(p.Key) + "'"
	keys := keyFilter(r)
	if keys != "" {
		filter += " and " + keys
	}
	q := query{in: p, filter: filter, limit: r.Limit, invalid: cmp.Or(p.Validate(), r.Validate())}
	return list(ctx, s, q, func(entity []byte) (store.Row, error) { return decodeRow(entity, "") })
}

// ScanTable implements store.Scanner. Partitions come in the order of their keys.
func (s *Store) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	anyKey := make([]string, len(r.Keys))
	for i, keys := range r.Keys {
		anyKey[i] = "(" + cmp.Or(keyFilter(keys), "RowKey ge ''") + ")"
	}
	// The first comparison stands alone, so that the service can skip to that partition.
	filter := fmt.Sprintf("PartitionKey ge '%[1]s' and (PartitionKey gt '%[1]s' or RowKey ge '%s') and (%s)",
		escape(keyAtOrAfter(r.FromPartition)), escape(keyAtOrAfter(r.FromKey)), strings.Join(anyKey, " or "))
	q := query{in: store.Partition{Table: r.Table}, filter: filter, limit: r.Limit, invalid: r.Validate()}
	return list(ctx, s, q, func(entity []byte) (store.TableRow, error) {
		var keys struct{ PartitionKey string }
		row, err := decodeRow(entity, "")
		err = cmp.Or(err, json.Unmarshal(entity, &keys))
		return store.TableRow{Partition: keys.PartitionKey, Row: row}, err
	})
}

type query struct {
	in      store.Partition // without a key for a whole table
	filter  string
	limit   int
	invalid error // why it must not be sent
}

// list yields the entities that a query finds.
func list[T any](ctx context.Context, s *Store, q query, decode func(entity []byte) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if q.invalid != nil {
			yield(*new(T), q.invalid)
			return
		}
		options := &aztables.ListEntitiesOptions{Filter: &q.filter}
		if q.limit > 0 {
			options.Top = new(int32(min(q.limit, pageRows)))
		}
		// Only a missing continuation token ends a query: a page may be short, or empty.
		for pager, read := s.table(q.in).NewListEntitiesPager(options), 0; pager.More(); {
			rows, err := nextPage(ctx, pager, decode)
			if err != nil {
				if !hasCode(err, tableNotFound) {
					yield(*new(T), fmt.Errorf("reading %s: %w", q.in, err))
				}
				return
			}
			for _, row := range rows {
				read++
				if !yield(row, nil) || read == q.limit {
					return
				}
			}
		}
	}
}

// table folds the name's case, which Azure ignores but Azurite does not always.
func (s *Store) table(p store.Partition) *aztables.Client {
	return s.client.NewClient(strings.ToLower(p.Table))
}

// keyFilter returns the condition that a range puts on a row's key, which may be none.
func keyFilter(r store.Range) string {
	var bounds []string
	if r.From != "" {
		bounds = append(bounds, "RowKey ge '"+escape(keyAtOrAfter(r.From))+"'")
	}
	if r.To != "" {
		bounds = append(bounds, "RowKey lt '"+escape(keyAtOrAfter(r.To))+"'")
	}
	return strings.Join(bounds, " and ")
}

// escape returns text as it stands between the quotes of an OData string.
func escape(text string) string { return strings.ReplaceAll(text, "'", "''") }

// keyAtOrAfter rounds a bound up to text that a key could hold. It selects the
// same rows, and has no control character to upset a filter.
func keyAtOrAfter(bound string) string {
	for i, r := range bound {
		if naming.ForbiddenInKey(r) {
			for naming.ForbiddenInKey(r) {
				r++
			}
			return bound[:i] + string(r)
		}
	}
	return bound
}

func decodeEntity(resp *http.Response, version store.Version) (store.Row, error) {
	body, err := runtime.Payload(resp)
	if err != nil {
		return store.Row{}, err
	}
	return decodeRow(body, version)
}

func decodeRow(entity []byte, version store.Version) (store.Row, error) {
	row, err := rowjson.Decode(entity)
	row.Version = cmp.Or(version, row.Version)
	if err == nil && row.Version == "" {
		err = errNoETag
	}
	return row, err
}

func nextPage[T any](ctx context.Context, pager *runtime.Pager[aztables.ListEntitiesResponse], decode func([]byte) (T, error)) ([]T, error) {
	var resp *http.Response
	_, err := pager.NextPage(policy.WithCaptureResponse(ctx, &resp))
	if err != nil {
		return nil, explain(err)
	}
	body, err := runtime.Payload(resp)
	if err != nil {
		return nil, err
	}
	var page struct {
		Entities []jsontext.Value `json:"value"`
	}
	err = json.Unmarshal(body, &page)
	if err != nil || page.Entities == nil {
		return nil, cmp.Or(err, errNoPage)
	}
	rows := make([]T, len(page.Entities))
	for i, entity := range page.Entities {
		rows[i], err = decode(entity)
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}
