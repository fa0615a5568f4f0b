package localgrid

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	storageAccount = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/local/providers/Microsoft.Storage/storageAccounts/devstoreaccount1"
	timeLayout     = "2006-01-02T15:04:05.0000000Z"
)

// deadLetter writes the deliveries as one file, and announces it.
func (g *Grid) deadLetter(ctx context.Context, sub *Subscription, dead []delivery) error {
	now := g.now().UTC()
	if g.opts.DeadLetters == nil {
		g.opts.Logf("%s: dropped %s: %s", sub.Name, describe(dead), g.giveUp(dead[0], now))
		g.deadLettered.Add(int64(len(dead)))
		return nil
	}
	var file []byte
	for _, d := range dead {
		file = appendDeadLetter(append(file, ','), d, g.giveUp(d, now))
	}
	file[0] = '['
	name := fmt.Sprintf("%s/%d/%d/%d/%d/%s.json", bucketName(sub.Name), now.Year(), now.Month(), now.Day(), now.Hour(), uuid.New())
	err := g.Upload(ctx, g.opts.DeadLetters, sub.Guest.DeadLetters(), name, bytes.NewReader(append(file, ']')))
	if err != nil {
		return err
	}
	g.deadLettered.Add(int64(len(dead)))
	g.opts.Logf("%s: dead-lettered %s: %s", sub.Name, describe(dead), g.giveUp(dead[0], now))
	return nil
}

// appendDeadLetter adds the event with the account of its failure inline.
func appendDeadLetter(file []byte, d delivery, reason string) []byte {
	account := fmt.Sprintf(`"deadLetterReason":%%q,"deliveryAttempts":%d,"lastDeliveryOutcome":%%q,"publishTime":%%q,"lastDeliveryAttemptTime":%%q`, d.attempts)
	if d.lastStatus >= http.StatusContinue {
		account += fmt.Sprintf(`,"lastHttpStatusCode":%d`, d.lastStatus)
	}
	if d.schema == cloudEvents {
		account = strings.ToLower(account)
	}
	file = append(file, '{')
	for m, err := range codec.Members(d.raw) {
		if err == nil && !strings.Contains(account, `"`+m.Name+`":`) { // a dead letter that was published again has these already
			file, _ = jsontext.AppendQuote(file, m.Name)
			file = append(append(append(file, ':'), m.Value...), ',')
		}
	}
	return fmt.Appendf(file, account+"}", reason, outcome(d.lastStatus),
		d.published.UTC().Format(timeLayout), d.lastAttempt.UTC().Format(timeLayout))
}

// Upload writes a blob and raises Microsoft.Storage.BlobCreated for it, as a
// storage account's system topic would.
func (g *Grid) Upload(ctx context.Context, store blobs.Store, container, name string, content io.Reader) error {
	err := store.Put(ctx, container, name, content)
	if err != nil {
		return err
	}
	blob, info, err := store.Open(ctx, container, name)
	if err != nil {
		return err
	}
	_ = blob.Close()
	address := url.URL{Scheme: "http", Host: "127.0.0.1:10000", Path: "/devstoreaccount1/" + container + "/" + name}
	data, err := json.Marshal(struct {
		API           string `json:"api"`
		ETag          string `json:"eTag"`
		ContentType   string `json:"contentType"`
		ContentLength int64  `json:"contentLength"`
		BlobType      string `json:"blobType"`
		URL           string `json:"url"`
	}{"PutBlob", strings.Trim(info.ETag, `"`), "application/octet-stream", info.Size, "BlockBlob", address.String()})
	if err != nil {
		return err
	}
	return g.Publish(ctx, []event.Event{{
		ID: uuid.NewString(), Source: storageAccount, Type: manifest.BlobCreatedType, Time: time.Now(),
		Subject: manifest.BlobSubject(container, name), Data: data,
	}})
}
