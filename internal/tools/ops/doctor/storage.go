package doctor

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// Timeout bounds each check that uses the network.
const Timeout = 20 * time.Second

const (
	storageCheck = "storage"
	// versionRefused is the code with which Azurite refuses an API version.
	versionRefused = "InvalidHeaderValue"
	skipVersions   = "Start Azurite with --skipApiVersionCheck, as onceward dev --azurite does."
)

// Unreachable records that storage, which the settings name, could not be read.
func (r *Report) Unreachable(err error, get settings.Lookup) {
	message := err.Error()
	fix := "Check the account's name, its firewall and your network."
	has := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case has(versionRefused):
		message = "this Azurite is too old for the storage API version that Onceward asks for"
		fix = skipVersions
	case has("AuthorizationPermissionMismatch"), has("KeyBasedAuthenticationNotPermitted"), has("az login"):
		fix = "Use an identity that has the roles Storage Table Data Contributor and Storage Blob Data Contributor. The template's operators parameter grants them."
	case has("AuthenticationFailed"), has("AuthorizationFailure"):
		fix = "Copy the connection string again, since its key may have been rotated or its signature expired, and check the account's firewall."
	case get(settings.Store) != "":
		fix = "Check " + settings.Store + ", that the database is up, and that the app has run on it."
	case dev.IsLocal(get(settings.Storage)):
		fix = "Start Azurite; onceward dev --azurite does."
	}
	r.Add(storageCheck, Problem, message, fix)
}

// Storage checks the blob service of a store whose rows have been read.
func (r *Report) Storage(ctx context.Context, on *services.Services, get settings.Lookup, where string) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	defer r.otherwise(storageCheck, "%s answers, for rows and blobs", where)
	if on.Blobs == nil {
		r.Add(storageCheck, Warning, "the settings name no blob storage, so dead letters cannot be read", "Set "+settings.Storage+" to an account that has blobs.")
		return
	}
	container := manifest.GuestOf(on.Table).DeadLetters()
	_, err := on.Blobs.List(ctx, container, blobs.Query{Limit: 1})
	url := services.BlobEndpoint(get)
	switch {
	case errors.Is(err, blobs.ErrNoContainer) && get(settings.Blobs) == "" && !dev.IsLocal(url):
		r.Add(storageCheck, Warning, "there is no container "+container+", so Event Grid drops the events that it cannot deliver",
			"Deploy the templates that onceward infra writes.")
	case err != nil && !errors.Is(err, blobs.ErrNoContainer):
		r.Unreachable(errors.New("blobs: "+err.Error()), get)
	case dev.IsLocal(url) && refusesNewVersions(ctx, url):
		r.Add("azurite", Warning, "Azurite refuses API versions newer than it knows: Onceward asks for an old one, but a recent SDK in your own code or in the host will get 400 "+versionRefused, skipVersions)
	}
}

// refusesNewVersions needs no key: Azurite looks at the version first.
func refusesNewVersions(ctx context.Context, blobURL string) bool {
	account, _, _ := strings.Cut(blobURL, "?")
	reply, _ := harness.Fetch(ctx, harness.OneOff, http.MethodGet, account+"?comp=list", nil, "x-ms-version", "2999-01-01")
	return reply.Header.Get("x-ms-error-code") == versionRefused
}
