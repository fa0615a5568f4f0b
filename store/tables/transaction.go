package tables

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/onceward/onceward/store"
)

// transact sends a transaction and reads the reply itself. The SDK drops the
// ETags and the cause of a failure, and takes a broken reply for success.
func transact(ctx context.Context, table *aztables.Client, partitionKey string, ops []store.Op) ([]store.Version, error) {
	actions := make([]aztables.TransactionAction, len(ops))
	for i, op := range ops {
		if op.Action == store.Insert {
			actions[i] = newAction(partitionKey, op)
			continue
		}
		// The service takes these rows' keys from the URL. The SDK copies them there
		// from the entity, and in a transaction forgets to escape them.
		op.Key = escape(op.Key)
		actions[i] = newAction(escape(partitionKey), op)
	}
	resp, err := submit(ctx, table, actions)
	if err != nil {
		return nil, explain(err)
	}
	defer resp.Body.Close()
	versions, err := readChangeset(resp)
	_, refused := errors.AsType[*refusal](err)
	if refused {
		return nil, err
	}
	if err == nil && len(versions) != len(ops) {
		err = fmt.Errorf("%d results for %d operations", len(versions), len(ops))
	}
	if err != nil {
		return nil, fmt.Errorf("the reply from Azure Tables is unreadable: %w", err)
	}
	return versions, nil
}

// submit returns any 202 reply, whatever the SDK made of its body.
func submit(ctx context.Context, table *aztables.Client, actions []aztables.TransactionAction) (resp *http.Response, err error) {
	defer func() {
		if resp == nil {
			return
		}
		_ = recover() // the SDK's parser panics on a body without a line break
		err = nil
		if resp.StatusCode != http.StatusAccepted {
			err = newRefusal(resp)
		}
	}()
	_, err = table.SubmitTransaction(policy.WithCaptureResponse(ctx, &resp), actions, nil)
	return resp, err
}

// readChangeset returns each operation's ETag, or the refusal of one. The reply
// is a multipart body whose one part is a multipart body of HTTP responses.
func readChangeset(resp *http.Response) ([]store.Version, error) {
	body, err := runtime.Payload(resp)
	if err != nil {
		return nil, err
	}
	batch, err := parts(resp.Header.Get("Content-Type"), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	changeset, err := batch.NextRawPart()
	if err != nil {
		return nil, err
	}
	results, err := parts(changeset.Header.Get("Content-Type"), changeset)
	if err != nil {
		return nil, err
	}
	var versions []store.Version
	for buffer := bufio.NewReaderSize(nil, 512); ; {
		part, err := results.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body was cut short
			return versions, nil
		}
		if err != nil {
			return nil, err
		}
		buffer.Reset(part)
		version, err := readResult(buffer)
		if err != nil {
			return nil, err
		}
		versions = append(versions, version)
	}
}

func readResult(part *bufio.Reader) (store.Version, error) {
	result, err := http.ReadResponse(part, nil)
	if err != nil {
		return "", err
	}
	defer result.Body.Close()
	if result.StatusCode/100 != 2 {
		return "", newRefusal(result)
	}
	return store.Version(result.Header.Get("ETag")), nil
}

func parts(contentType string, body io.Reader) (*multipart.Reader, error) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil || params["boundary"] == "" {
		return nil, fmt.Errorf("its type is %q, not multipart", contentType)
	}
	return multipart.NewReader(body, params["boundary"]), nil
}
