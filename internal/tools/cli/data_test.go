package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/backup"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

// folderWithData returns the data folder of an app that has one row for each of two customers.
func folderWithData(t *testing.T) string {
	folder := t.TempDir()
	on, err := services.OpenStorage(settings.From(services.Embedded(folder)))
	testenv.Must(t, err)
	defer func() { testenv.Must(t, on.Close()) }()
	app := manifest.Manifest{RetentionDays: 35, Functions: []manifest.Function{
		{Name: "Credit", Trigger: manifest.Event, Declaration: "receipt", Filter: manifest.Filter{Types: []string{"credited"}}},
		{Name: "ToCents", Trigger: manifest.Job, Declaration: "leased", JobType: "to cents", Backfill: manifest.Backfill{Table: "customers"}},
	}}
	testenv.Must(t, operator.New(on, app).Engine.Roster.StoreManifest(t.Context(), app))
	for _, customer := range []string{"ada", "bo"} {
		_, err = on.Store.Apply(t.Context(), layout.UserPartition("customers", customer), []store.Op{{Action: store.Insert, Key: "profile"}})
		testenv.Must(t, err)
	}
	return folder
}

// wantOutput runs a command on a data folder, and checks its exit code and that it says the words.
func wantOutput(t *testing.T, folder string, code int, words string, args ...string) {
	t.Helper()
	var output strings.Builder
	got := Run(t.Context(), append(args, "--data", folder), &output, &output)
	if got != code || !strings.Contains(output.String(), words) {
		t.Errorf("%q exited with %d and said %q, want %d and %q", args, got, &output, code, words)
	}
}

func TestExportIsImportedOnceAndADryRunCreatesNoStore(t *testing.T) {
	from := folderWithData(t)
	into := filepath.Join(t.TempDir(), "new")
	file := filepath.Join(t.TempDir(), "shop.jsonl.gz")
	killed := filepath.Join(filepath.Dir(file), "onceward-partial-1")
	testenv.Must(t, os.CopyFS(killed, fstest.MapFS{"lock": {}, "rows": {Data: []byte("ada@example.com")}}))
	wantOutput(t, from, exitOK, "Exported 3 rows", "export", file)
	wantOutput(t, from, exitFailure, "no rows in a table named custmers", "export", file, "--table", "custmers")
	beside, err := os.ReadDir(filepath.Dir(file))
	if err != nil || len(beside) != 1 {
		t.Errorf("after an export that was killed and one that failed, the folder has %v (%v)", beside, err)
	}
	exported, err := os.Stat(file)
	testenv.Must(t, err)
	if runtime.GOOS != "windows" && exported.Mode().Perm() != 0o600 {
		t.Errorf("others may read the export: its mode is %s", exported.Mode())
	}
	wantOutput(t, into, exitOK, "would add 3 rows", "import", file, "--dry-run")
	wantOutput(t, into, exitFailure, "there is no store", "rows")
	wantOutput(t, into, exitOK, "Imported 3 rows", "import", file)
	wantOutput(t, into, exitOK, "ada\nbo", "rows", "customers")
	wantOutput(t, into, exitFailure, "has rows here already", "import", file)
}

func TestImportTellsACompressedFileByItsContent(t *testing.T) {
	from := folderWithData(t)
	for saved, renamed := range map[string]string{"shop.gz": "shop.jsonl", "shop.jsonl": "shop.gz"} {
		t.Chdir(t.TempDir())
		wantOutput(t, from, exitOK, "Exported 3 rows", "export", saved)
		testenv.Must(t, os.Rename(saved, renamed))
		wantOutput(t, "new", exitOK, "Imported 3 rows", "import", renamed)
	}
}

func TestOnlyImportTakesAStoreThatIsHalfImported(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shop.jsonl")
	folder := folderWithData(t)
	wantOutput(t, folder, exitOK, "Exported 3 rows", "export", file)
	text, err := os.ReadFile(file)
	testenv.Must(t, err)
	checked, err := backup.Check(t.Context(), bytes.NewReader(text), func(int) {})
	testenv.Must(t, err)
	on, err := services.OpenStorage(settings.From(services.Embedded(folder)))
	testenv.Must(t, err)
	testenv.Must(t, roster.Import{File: checked.SHA256, Rows: 1}.Record(t.Context(), operator.New(on, manifest.Manifest{}).Engine.DB))
	testenv.Must(t, on.Close())

	for _, command := range [][]string{{"status"}, {"export", "-"}, {"erase", "customers", "ada"}, {"jobs", "cancel", "--all"}} {
		wantOutput(t, folder, exitFailure, "only part of an export", command...)
	}
	wantOutput(t, folder, exitOK, "would add 2 rows", "import", file, "--dry-run")
	wantOutput(t, folder, exitOK, "Imported 3 rows", "import", file)
	wantOutput(t, folder, exitOK, "ada\nbo", "rows", "customers")
}

func TestEraseOfAMistypedPartitionDoesNotPassForDone(t *testing.T) {
	folder := folderWithData(t)
	on, err := services.OpenStorage(settings.From(services.Embedded(folder)))
	testenv.Must(t, err)
	letter := strings.NewReader(`{"id":"1","type":"credited","data":{"customer":"ada","email":"ada@example.com"}}`)
	testenv.Must(t, errors.Join(on.Blobs.Put(t.Context(), manifest.ArchiveContainer, "one.json", letter), on.Close()))

	wantOutput(t, folder, exitFailure, "no table named custmers, so nothing was erased: it has customers", "erase", "custmers", "ada")
	wantOutput(t, folder, exitOK, "1 dead letters in files\nThe partition itself held nothing", "erase", "Customers", "adda", "--mentioning", "ada@example.com")
}

func TestEraseCountsThenErasesThenFindsNothing(t *testing.T) {
	folder := folderWithData(t)
	wantOutput(t, folder, exitOK, "would remove:\n        1 rows", "erase", "customers", "ada", "--dry-run")
	wantOutput(t, folder, exitOK, `"rows": 1`, "erase", "customers", "ada", "--mentioning", "Lovelace, Ada", "--json")
	wantOutput(t, folder, exitOK, "Found nothing", "erase", "customers", "ada")
	wantOutput(t, folder, exitOK, "other partitions were not searched", "erase", "customers", "ada", "--mentioning", "Lovelace, Ada")
	wantOutput(t, folder, exitOK, "PARTITION\nbo\n", "rows", "customers")
	wantOutput(t, folder, exitFailure, "Onceward's own", "erase", "onceward", "control")
}

func TestBackfillCountsAndStarts(t *testing.T) {
	folder := folderWithData(t)
	wantOutput(t, folder, exitOK, "has 2 left", "backfill", "ToCents", "--dry-run")
	wantOutput(t, folder, exitFailure, "not a backfill", "backfill", "Credit")
	wantOutput(t, folder, exitUsage, "--rate", "backfill", "ToCents", "--rate=-1")
	wantOutput(t, folder, exitOK, "next sweep", "backfill", "ToCents", "--no-wait", "--rate", "0.5")
	wantOutput(t, folder, exitOK, "at least 4s at 0.5 a second", "backfill", "ToCents", "--dry-run")
	wantOutput(t, folder, exitOK, "backfill-ToCents", "jobs", "list", "--state", "pending")
}

func TestReprocessReadsEitherSchemaAndDeadLetters(t *testing.T) {
	folder := folderWithData(t)
	file := filepath.Join(t.TempDir(), "events.json")
	testenv.Must(t, os.WriteFile(file, []byte("\ufeff"+`[{"specversion":"1.0","id":"1","source":"/a","type":"credited","data":{}},
		{"id":"2","topic":"/a","eventType":"credited","data":{}}]`+"\r\n"+`
		{"deadLetterProperties":{"deadletterreason":"expired"},"event":{"id":"3","source":"/a","type":"credited","data":{}}}
		{"id":"4","source":"/a","type":"debited"}`), 0o600))
	command := []string{"reprocess", "Credit", "--label", "fix", "--events", file}
	wantOutput(t, folder, exitFailure, "it has no time", command...)
	command = append(command, "--force")
	wantOutput(t, folder, exitOK, "nothing changed: 1 not for this function, 3 queued.", append(command, "--dry-run")...)
	wantOutput(t, folder, exitFailure, `nothing with the id "5"`, append(command, "1", "5")...)
	wantOutput(t, folder, exitOK, "Done: 1 queued.", append(command, "2")...)
	wantOutput(t, folder, exitOK, "2 queued, 1 queued before.", command...)
	wantOutput(t, folder, exitUsage, "say which", "reprocess", "Credit", "--label", "fix")
}
