package inspect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// This file reads the app's own rows, under the keys that its handlers use.

// catalog is a store that can say what it holds, which the engine never asks.
type catalog interface {
	Tables(ctx context.Context) ([]string, error)
	Partitions(ctx context.Context, table string, outside store.Range) iter.Seq2[string, error]
}

// reserved is the keys of Onceward's rows in a user's partition.
var reserved = layout.WithPrefix(layout.ReservedPrefix, 0)

func catalogOf(e *engine.Engine) (catalog, error) {
	own, lists := e.DB.Store.(catalog)
	if lists {
		return own, nil
	}
	database, err := e.DB.SQL()
	if err != nil {
		return nil, errors.New("this store cannot list its tables or partitions: name both")
	}
	return sqlCatalog{database.DB()}, nil
}

// sqlCatalog queries the table in which both SQL stores keep every row.
type sqlCatalog struct{ db *sql.DB }

// Tables implements catalog.
func (c sqlCatalog) Tables(ctx context.Context) ([]string, error) {
	return c.texts(ctx, `SELECT DISTINCT table_name FROM onceward_rows`)
}

// Partitions implements catalog, for the range of one prefix.
func (c sqlCatalog) Partitions(ctx context.Context, table string, outside store.Range) iter.Seq2[string, error] {
	keys, err := c.texts(ctx, `SELECT DISTINCT partition_key FROM onceward_rows WHERE table_name = $1 AND substr(row_key, 1, $2) <> $3`,
		strings.ToLower(table), len(outside.From), outside.From)
	slices.SortFunc(keys, store.CompareKeys)
	return seq.Of(keys, err)
}

func (c sqlCatalog) texts(ctx context.Context, query string, args ...any) (texts []string, _ error) {
	rows, err := c.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text string
		err := rows.Scan(&text)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, rows.Err()
}

// Tables returns the names of the store's tables in order, without the framework's own.
func Tables(ctx context.Context, e *engine.Engine) ([]string, error) {
	c, err := catalogOf(e)
	if err != nil {
		return nil, err
	}
	names, err := c.Tables(ctx)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return e.DB.Table.Holds(store.Partition{Table: name}) }), err
}

// Partitions yields the keys of those of a table's partitions that hold rows of the app's.
func Partitions(ctx context.Context, e *engine.Engine, table string) iter.Seq2[string, error] {
	c, err := catalogOf(e)
	err = errors.Join(err, checkTable(e, table))
	if err != nil {
		return seq.Of[string](nil, err)
	}
	return seq.Map(c.Partitions(ctx, table, reserved), layout.UnescapeKey)
}

func checkTable(e *engine.Engine, table string) error {
	p := store.Partition{Table: table, Key: "any"}
	if e.DB.Table.Holds(p) {
		return fmt.Errorf("%s is Onceward's own table, and holds no rows of the app's", table)
	}
	return p.Validate()
}

// Row is one of the app's rows. Scripts rely on its JSON.
type Row struct {
	Key     string         `json:"key"`
	Columns jsontext.Value `json:"columns"` // an object, in the order of its names
}

func locate(ctx context.Context, e *engine.Engine, table, partition string) (store.Partition, error) {
	err := checkTable(e, table)
	if err != nil {
		return store.Partition{}, err
	}
	return e.DB.LocatePartition(ctx, layout.UserPartition(table, partition))
}

// Rows yields a partition's rows as a handler's Scan would.
func Rows(ctx context.Context, e *engine.Engine, table, partition string, r layout.Range) iter.Seq2[Row, error] {
	p, err := locate(ctx, e, table, partition)
	if err != nil {
		return seq.Of[Row](nil, err)
	}
	return seq.Map(layout.UserRowsIn(ctx, e.DB, p).Scan(r), func(row store.Row) Row { return Row{row.Key, columnsJSON(row.Columns)} })
}

// GetRow reads one row as a handler's Get would, or returns store.ErrNotFound.
func GetRow(ctx context.Context, e *engine.Engine, table, partition, key string) (Row, error) {
	p, err := locate(ctx, e, table, partition)
	if err != nil {
		return Row{}, err
	}
	row, err := layout.GetUserRow(ctx, e.DB, p, key)
	if err != nil {
		return Row{}, fmt.Errorf("%.200q in %s/%s: %w", key, table, partition, err)
	}
	return Row{key, columnsJSON(row.Columns)}, nil
}

func columnsJSON(columns store.Columns) jsontext.Value {
	values := make(map[string]any, len(columns))
	for name, v := range columns {
		switch v.Kind() {
		case store.KindBool:
			values[name] = v.Bool()
		case store.KindInt32, store.KindInt64:
			values[name] = v.Int()
		case store.KindFloat:
			values[name] = v.Float()
			if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) { // which JSON has no number for
				values[name] = strconv.FormatFloat(v.Float(), 'g', -1, 64)
			}
		case store.KindTime:
			values[name] = v.Time()
		case store.KindBinary:
			values[name] = v.Bytes()
		default:
			values[name] = v.Text()
		}
	}
	text, _ := json.Marshal(values, json.Deterministic(true), codec.Lenient) // each of these encodes
	return text
}
