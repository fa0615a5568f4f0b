package postgres_test

import (
	"testing"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

// An import writes rows roughly in the order of their ids. So statistics that were
// gathered part of the way through say that hardly any row has a high id.
func TestScanReadsEachRowOnceThoughTheStatisticsAreStale(t *testing.T) {
	const rows = 60_000
	const insertWhere = `INSERT INTO onceward_rows SELECT * FROM (
		SELECT substr(sha256(('stock/' || n)::bytea), 1, 16) || 'a'::bytea AS id, 'stock', n::text, 'a', 'v', '{}'::json FROM generate_series(1, 60000) n
	) exported WHERE `
	s := open(t, testenv.Postgres(t))
	s.DB().SetMaxOpenConns(1) // Only a connection's own counts can be had at once.
	exec := func(statement string) {
		_, err := s.DB().ExecContext(t.Context(), statement)
		must(t, err)
	}
	scan := func() (found int) {
		for _, err := range s.ScanTable(t.Context(), store.TableRange{Table: "stock", Keys: []store.Range{{}}}) {
			must(t, err)
			found++
		}
		return found
	}
	scan() // which creates the table
	exec(`ALTER TABLE onceward_rows SET (autovacuum_enabled = false)`)
	exec(insertWhere + `id < '\x20'`)
	exec(`ANALYZE onceward_rows`)
	exec(insertWhere + `id >= '\x20'`)

	found := scan()
	exec(`SELECT pg_stat_force_next_flush()`)
	var read int
	must(t, s.DB().QueryRowContext(t.Context(), `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'onceward_rows'`).Scan(&read))
	if found != rows || read < rows || read > 2*rows {
		t.Errorf("a scan of %d rows found %d, and read %d", rows, found, read)
	}
}
