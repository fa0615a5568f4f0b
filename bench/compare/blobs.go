package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/onceward/onceward/blobs/azure"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/processblobdeletion"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// blobDeletion's size is the blobs in a run.
var blobDeletion = comparison{
	name: "blobs", title: "Delete blobs", full: 10_000, quick: 1_500,
	targets: []target{{metric: elapsed, times: 2}, {metric: requests, times: 100}},
	prepare: func(_ context.Context, s *stage) ([]contender, error) {
		return []contender{
			{name: "Onceward", run: deleting(s.size, deleteWithOnceward)},
			{name: "one by one", run: deleting(s.size, deleteOneByOne)},
		}, nil
	},
}

const (
	container     = "attachments"
	deletesAtOnce = 32
)

// accountKey opens nothing: only the benchmark's own servers are ever shown it.
var accountKey = base64.StdEncoding.EncodeToString([]byte("benchmark"))

// deleting times how long a handler takes over one event that names n blobs.
func deleting(n int, handle func(ctx context.Context, net *network, client *service.Client, body []byte) error) func(context.Context) (figures, error) {
	request := chat.BlobDeletion{Container: container}
	for i := range n {
		request.Names = append(request.Names, blobName(i))
	}
	body := invocation(newEvent(chat.BlobDeletionRequested, 1, request))
	return func(ctx context.Context) (figures, error) {
		account := &blobService{deleted: newLedger("deletions", n)}
		server := httptest.NewServer(account)
		defer server.Close()
		key, err := service.NewSharedKeyCredential("shop", accountKey)
		if err != nil {
			return nil, err
		}
		options := azure.ClientOptions(azcore.ClientOptions{Transport: endpoint.NewClient(endpoint.NewTransport())})
		client, err := service.NewClientWithSharedKeyCredential(server.URL, key, options)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		err = handle(ctx, &account.network, client, body)
		got := figures{elapsed: milliseconds(time.Since(began)), requests: float64(account.requests.Load())}
		return got, errors.Join(err, account.deleted.check())
	}
}

// deleteWithOnceward runs the reference app's handler, and the events that it passes work on to.
func deleteWithOnceward(ctx context.Context, net *network, client *service.Client, body []byte) error {
	app := runtime.New()
	processblobdeletion.Register(app, []string{container})
	in, err := start(app, &services.Services{Store: remoteStore{net, memory.New()}, Blobs: azure.New(client), Native: true})
	if err != nil {
		return err
	}
	return errors.Join(in.invoke(ctx, "ProcessBlobDeletion", body), in.Close(ctx))
}

func deleteOneByOne(ctx context.Context, _ *network, client *service.Client, body []byte) error {
	var d delivery[chat.BlobDeletion]
	err := json.Unmarshal(body, &d)
	if err != nil {
		return err
	}
	e := d.Data.Event
	files := client.NewContainerClient(e.Data.Container)
	return harness.InParallel(ctx, len(e.Data.Names), deletesAtOnce, func(ctx context.Context, i int) error {
		_, err := files.NewBlobClient(e.Data.Names[i]).Delete(ctx, &blob.DeleteOptions{
			DeleteSnapshots:  new(blob.DeleteSnapshotsOptionTypeInclude),
			AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfUnmodifiedSince: &e.Time}},
		})
		return err
	})
}

func blobName(i int) string { return fmt.Sprintf("r1/%06d.png", i) }
