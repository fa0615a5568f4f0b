package azurite_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/azurite"
)

func start(t *testing.T, opts azurite.Options) (*azurite.Server, error) {
	t.Helper()
	server, err := azurite.Start(t.Context(), opts)
	if errors.Is(err, azurite.ErrNotInstalled) {
		testenv.Missing(t, "Azurite (go run ./internal/tools/local/azurite/install)")
	}
	return server, err
}

func TestDataSurvivesARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	createTable := func() error {
		server, err := start(t, azurite.Options{Dir: dir})
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			if err := server.Stop(); err != nil {
				t.Error(err)
			}
		}()
		if !server.Running(t.Context()) {
			t.Error("a started server is not seen as running")
		}
		client, err := aztables.NewServiceClientFromConnectionString(server.ConnectionString(), nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.CreateTable(t.Context(), "kept", nil)
		return err
	}
	if err := createTable(); err != nil {
		t.Fatal(err)
	}
	if err := createTable(); err == nil || !strings.Contains(err.Error(), "TableAlreadyExists") {
		t.Errorf("creating the table after a restart: %v, want TableAlreadyExists", err)
	}
}

func TestAnotherProgramOnThePort(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	port := other.Listener.Addr().(*net.TCPAddr).Port

	if (azurite.Ports{Blob: port, Table: port}).Running(t.Context()) {
		t.Error("another program was taken for Azurite")
	}
	if _, err := start(t, azurite.Options{Ports: azurite.Ports{Table: port}}); err == nil || !strings.Contains(err.Error(), "EADDRINUSE") {
		t.Errorf("Start = %v, want an error that says the port is taken", err)
	}
}

func TestTextSurvivesWhereverItsRequestIsSplit(t *testing.T) {
	t.Parallel()
	server, err := start(t, azurite.Options{})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, server.Stop()) }()
	service, err := aztables.NewServiceClientFromConnectionString(server.ConnectionString(), nil)
	testenv.Must(t, err)
	table := service.NewClient("texts")
	_, err = table.CreateTable(t.Context(), nil)
	testenv.Must(t, err)

	const columns, length = 12, 30_000 // That is many times what Node.js reads at once.
	fields := map[string]string{"PartitionKey": "p", "RowKey": "r"}
	for i := range columns {
		fields[fmt.Sprint("C", i)] = strings.Repeat("語", length)
	}
	entity, err := json.Marshal(fields)
	testenv.Must(t, err)
	_, err = table.AddEntity(t.Context(), entity, nil)
	testenv.Must(t, err)
	read, err := table.GetEntity(t.Context(), "p", "r", nil)
	testenv.Must(t, err)
	whole := strings.Count(string(read.Value), "語")
	if whole != columns*length {
		t.Errorf("%d characters came back whole, of %d", whole, columns*length)
	}
}
