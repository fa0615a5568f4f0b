package app

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/request"
)

// This file reads from a request its key, its caller and its content.

// Who can vouch for a caller. The words are stored.
const (
	byFunction = "function"
	byPlatform = "platform"
)

// A header is a credential if its name holds one of callerWords and none of tryWords,
// which mark what changes from one try to the next. A hash of the credentials is
// stored, so these lists must not change. headers.go deals with every other header.
var (
	callerWords = []string{
		"account", "auth", "caller", "cert", "client-id", "clientid", "cookie", "credential", "customer", "email", "identity",
		"jwt", "key", "member", "org", "passw", "principal", "secret", "session", "subject", "tenant", "token", "user", "workspace",
	}
	tryWords = []string{"csrf", "idempotency", "nonce", "signature", "timestamp", "user-agent", "x-ms-site-", "xsrf"}
	// signInWords mark the headers that App Service authentication has checked or added.
	signInWords = []string{"authorization", "cookie", "x-ms-client-principal", "x-ms-token-", "x-zumo-auth"}
)

// identify describes a request, which has no key if the result's Key is empty.
func (x *exchange) identify(r *http.Request) request.Request {
	found := request.Request{Path: x.url.Path, Key: r.Header.Get("Idempotency-Key")}
	if x.fn.Key != nil {
		found.Key = x.fn.Key(x.withBody(r))
	}
	if found.Key == "" {
		return found
	}

	query := x.url.Query()
	functionKey := cmp.Or(x.header.Get("X-Functions-Key"), query.Get("code"))
	query.Del("code")
	if x.fn.Caller != nil {
		found.Caller = x.fn.Caller(x.withBody(r))
	}
	// Anyone can send the principal headers unless the platform's authentication is on.
	principal := x.header.Get("X-Ms-Client-Principal-Id")
	switch {
	case found.Caller != "":
		found.NamedBy = byFunction
	case x.in.services.PlatformAuth && principal != "":
		found.NamedBy = byPlatform
		found.Caller = layout.Hash(x.header.Get("X-Ms-Client-Principal-Idp"), principal)
		found.Credentials = credentials(x.header, signInWords) + functionKey
		found.Headers = otherHeaders(x.header, r.Host)
	default:
		found.Credentials = credentials(x.header, nil) + functionKey
		found.Headers = otherHeaders(x.header, r.Host)
	}

	found.Fingerprint = layout.Hash(query.Encode(), layout.Fingerprint(x.body))
	found.Content = found.Fingerprint
	fields, ok := formFields(x.header.Get("Content-Type"), x.body)
	if ok {
		found.Content = layout.Hash(query.Encode(), "form", fields.Encode())
	}
	return found
}

// withBody returns a copy of the request whose body is unread.
func (x *exchange) withBody(r *http.Request) *http.Request {
	r = r.WithContext(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(x.body))
	r.ContentLength = int64(len(x.body))
	return r
}

// credentials returns the headers that may tell one caller from another. It does
// not look inside a token, whose claims nobody may have verified.
func credentials(header http.Header, except []string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(header)) {
		lower := strings.ToLower(name)
		values := header[name]
		inName := func(word string) bool { return strings.Contains(lower, word) }
		if lower == "x-functions-key" || !slices.ContainsFunc(callerWords, inName) ||
			slices.ContainsFunc(tryWords, inName) || slices.ContainsFunc(except, inName) {
			continue
		}
		if lower == "cookie" {
			values = strings.Split(strings.ReplaceAll(strings.Join(values, ";"), " ", ""), ";")
			// App Service sets these on any answer, a 503 too.
			values = slices.DeleteFunc(values, func(cookie string) bool { return strings.HasPrefix(cookie, "ARRAffinity") })
			slices.Sort(values)
		}
		for _, value := range values {
			parts = append(parts, lower, value)
		}
	}
	return layout.Hash(parts...)
}

// formFields reads a well-formed form. An upload's value is a hash of its name, type and content.
func formFields(contentType string, body []byte) (url.Values, bool) {
	kind, params, _ := mime.ParseMediaType(contentType)
	switch kind {
	case "application/x-www-form-urlencoded":
		if jsontext.Value(body).IsValid() { // The default type that curl sends is a form's, even for JSON, in which "+" is not a space.
			return nil, false
		}
		fields, err := url.ParseQuery(string(body))
		return fields, err == nil
	case "multipart/form-data":
		fields := url.Values{}
		parts := multipart.NewReader(bytes.NewReader(body), params["boundary"])
		for {
			part, err := parts.NextPart()
			if err != nil {
				return fields, err == io.EOF && len(fields) > 0 //nolint:errorlint // a wrapped EOF is a form that was cut short
			}
			content, err := io.ReadAll(part)
			if err != nil {
				return nil, false
			}
			fields.Add(part.FormName(), layout.Hash(part.Header.Get("Content-Disposition"), part.Header.Get("Content-Type"), string(content)))
		}
	}
	return nil, false
}
