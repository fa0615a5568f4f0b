package sqlstore

import "testing"

func TestNoStatementOfAScriptMayEndTheTransaction(t *testing.T) {
	for script, want := range map[string]bool{
		`commit`:                      true,
		`UPDATE a SET n = 1; COMMIT;`: true,
		"UPDATE a SET s = 'it''s'; -- that's all\n end transaction":                   true,
		`UPDATE a SET s = E'\''; ROLLBACK`:                                            true,
		`UPDATE a SET n = $1; /* ; */ COMMIT; UPDATE a SET n = $2`:                    true,
		`CREATE TABLE b (n int); END`:                                                 true,
		`CREATE TRIGGER t AFTER INSERT ON a BEGIN DELETE FROM b; END; END`:            true,
		`CREATE TRIGGER t AFTER INSERT ON a BEGIN DELETE FROM b; END`:                 false,
		`SAVEPOINT s; UPDATE a SET n = 1; ROLLBACK TO s`:                              false,
		`UPDATE a SET s = '; COMMIT', "; END" = 1; SELECT 1 -- ; COMMIT`:              false,
		`DO $do$ BEGIN PERFORM $$; END$$; END $do$; SELECT CASE WHEN true THEN 1 END`: false,
	} {
		if got := endsTransaction(script); got != want {
			t.Errorf("%s: got %t, want %t", script, got, want)
		}
	}
}
