package processblobdeletion_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/blobs/azure"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/apptest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store/tables"
)

// azurite is the app on Azurite, with every request to tables and blobs counted at the HTTP client.
type azurite struct {
	*apptest.Host
	blobs    *service.Client
	prefix   string
	requests atomic.Int64
}

func (a *azurite) Do(r *http.Request) (*http.Response, error) {
	a.requests.Add(1)
	// While Azurite works on a batch, it resets connections that it takes for idle. The SDK would send their requests again.
	r.Close = true
	return http.DefaultClient.Do(r)
}

// startAzurite uploads names. The blob service is the one that blobConnection names.
func startAzurite(t testing.TB, blobConnection string, names []string) *azurite {
	a := &azurite{prefix: rand.Text() + "/"}
	options := azcore.ClientOptions{Transport: a}
	rows, err := aztables.NewServiceClientFromConnectionString(testenv.Azurite(t), &aztables.ClientOptions{ClientOptions: options})
	apptest.Must(t, err)
	a.blobs, err = service.NewClientFromConnectionString(blobConnection, azure.ClientOptions(options))
	apptest.Must(t, err)
	a.Host = apptest.Start(t, func(s *services.Services) { s.Store, s.Blobs = tables.New(rows), azure.New(a.blobs) }, apptest.Azurite(t))
	apptest.Concurrently(len(names), 8, func(i int) {
		if err := a.Services.Blobs.Put(t.Context(), container, a.prefix+names[i], strings.NewReader("")); err != nil {
			t.Error(err)
		}
	})
	return a
}

func (a *azurite) left(t testing.TB) (names []string) {
	page, err := a.Services.Blobs.List(t.Context(), container, blobs.Query{Prefix: a.prefix})
	apptest.Must(t, err)
	for _, blob := range page.Blobs {
		names = append(names, strings.TrimPrefix(blob.Name, a.prefix))
	}
	return names
}

func TestAzurite(t *testing.T) {
	a := startAzurite(t, testenv.Azurite(t), append(apptest.Names("", 300), "leased", "snapped", "it's 100% é?#"))
	c := a.blobs.NewContainerClient(container)
	_, err := c.NewBlobClient(a.prefix+"snapped").CreateSnapshot(t.Context(), nil)
	apptest.Must(t, err)
	leased, err := lease.NewBlobClient(c.NewBlobClient(a.prefix+"leased"), nil)
	apptest.Must(t, err)
	_, err = leased.AcquireLease(t.Context(), -1, nil)
	apptest.Must(t, err)

	a.Deliver(request(t, chat.BlobDeletion{Names: []string{a.prefix + "it's 100% é?#", a.prefix + "absent"}}))
	apptest.Equal(t, "left after two names", len(a.left(t)), 302)

	a.requests.Store(0)
	a.Deliver(request(t, chat.BlobDeletion{Prefix: a.prefix, CreatedBefore: time.Now().Add(time.Minute)}))
	if requests := a.requests.Load(); requests > 20 {
		t.Errorf("302 blobs and a report took %d requests", requests)
	}
	apptest.Equal(t, "reported", reported(t, a.Drain()), []string{a.prefix + "leased"})
	apptest.Equal(t, "left", a.left(t), []string{"leased"})
}

// deleteAll deletes the prefix, and returns the requests that took, which may be at most 60.
// That counts the app's start, the rows of each continuation, and the creation of their tables.
func (a *azurite) deleteAll(t testing.TB) int64 {
	a.requests.Store(0)
	a.Deliver(request(t, chat.BlobDeletion{Prefix: a.prefix}))
	a.Drain()
	a.Stop()
	requests := a.requests.Load()
	if left := len(a.left(t)); left > 0 {
		t.Fatalf("%d requests left %d blobs", requests, left)
	}
	if requests > 60 {
		t.Errorf("took %d requests, want at most 60", requests)
	}
	return requests
}

func tenThousandOnAStandIn(t testing.TB) int64 {
	stub := &blobService{}
	server := httptest.NewServer(stub)
	defer server.Close()
	a := startAzurite(t, "AccountName=stub;AccountKey=a2V5;BlobEndpoint="+server.URL+"/stub", nil)
	stub.names = apptest.Names(a.prefix, 10_000)
	return a.deleteAll(t)
}

func TestTenThousandBlobs(t *testing.T) { tenThousandOnAStandIn(t) }

func BenchmarkTenThousandBlobs(b *testing.B) {
	b.Run("stand-in", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(tenThousandOnAStandIn(b)), "requests")
		}
	})
	// With so many blobs Azurite takes seconds over each batch, and minutes in all.
	// So the event hands the work to a job. The blobs have an Azurite of their own, because
	// one that is busy with a batch does not answer for its tables either.
	b.Run("Azurite", func(b *testing.B) {
		for b.Loop() {
			a := startAzurite(b, testenv.OwnAzurite(b), apptest.Names("", 10_000))
			time.Sleep(time.Second) // out of the last upload's second
			b.ReportMetric(float64(a.deleteAll(b)), "requests")
		}
	})
}

// blobService answers List Blobs and Blob Batch for one container of old blobs.
type blobService struct {
	mu    sync.Mutex
	names []string // sorted
}

func (s *blobService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.FormValue("comp") == "list" {
		first, _ := slices.BinarySearch(s.names, r.FormValue("marker"))
		page, next := s.names[first:], ""
		if len(page) > blobs.MaxPage {
			page, next = page[:blobs.MaxPage], page[blobs.MaxPage]
		}
		fmt.Fprint(w, "<EnumerationResults><Blobs>")
		for _, name := range page {
			fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified></Properties></Blob>", name)
		}
		fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", next)
		return
	}
	body, _ := io.ReadAll(r.Body) // a short one leaves blobs, which fails the test
	w.Header().Set("Content-Type", "multipart/mixed; boundary=b")
	w.WriteHeader(http.StatusAccepted)
	deleted := map[string]bool{}
	for id, part := range strings.Split(string(body), "DELETE ")[1:] {
		path, _ := url.PathUnescape(part[:strings.IndexByte(part, ' ')])
		deleted[strings.TrimPrefix(path, "/stub/"+container+"/")] = true
		fmt.Fprintf(w, "--b\r\nContent-ID: %d\r\n\r\nHTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n\r\n", id)
	}
	fmt.Fprint(w, "--b--\r\n")
	s.names = slices.DeleteFunc(s.names, func(name string) bool { return deleted[name] })
}
