package tables

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/go-json-experiment/json"
)

// The service's error codes. A status alone does not tell them apart.
const (
	rowExists      = "EntityAlreadyExists"
	rowChanged     = "UpdateConditionNotSatisfied"
	rowNotFound    = "ResourceNotFound"
	entityNotFound = "EntityNotFound"
	tableExists    = "TableAlreadyExists"
	tableNotFound  = "TableNotFound"
)

var (
	errNoETag = errors.New("the reply from Azure Tables has no ETag")
	errNoPage = errors.New("the reply from Azure Tables has no list of rows")
)

// refusal is an error reply, to a request or to one operation of a transaction.
type refusal struct {
	status        int
	code, message string
}

// Error is one line, unlike the SDK's.
func (r *refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("Azure Tables answered %d %s %s", r.status, r.code, r.message))
}

// operation returns the index of the operation that failed a transaction.
func (r *refusal) operation() (int, bool) {
	prefix, _, _ := strings.Cut(r.message, ":")
	i, err := strconv.ParseUint(prefix, 10, 16)
	return int(i), err == nil
}

func newRefusal(resp *http.Response) *refusal {
	var body struct {
		Error struct {
			Code    string `json:"code"`
			Message struct {
				Value string `json:"value"`
			} `json:"message"`
		} `json:"odata.error"`
	}
	text, _ := runtime.Payload(resp)
	_ = json.Unmarshal(text, &body) // a proxy's error page still has its status
	message, _, _ := strings.Cut(body.Error.Message.Value, "\n")
	return &refusal{resp.StatusCode, cmp.Or(body.Error.Code, resp.Header.Get("x-ms-error-code")), message}
}

// explain turns the SDK's error into a refusal, or at least drops its URL,
// which may hold a shared access signature.
func explain(err error) error {
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	if ok && reply.RawResponse != nil {
		return newRefusal(reply.RawResponse)
	}
	transport, ok := errors.AsType[*url.Error](err)
	if ok {
		return fmt.Errorf("reaching Azure Tables: %w", transport.Err)
	}
	return err
}

func hasCode(err error, codes ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(codes, r.code)
}
