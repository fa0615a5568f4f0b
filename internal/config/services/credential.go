package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/onceward/onceward/internal/config/settings"
)

// chooseCredential returns the one identity used for every service that has no key.
// It follows from the settings alone: nothing is probed, and nothing falls back.
//
//  1. A client secret means that service principal.
//  2. Else, where the platform offers a token endpoint, the managed identity.
//  3. Else, on Azure, there is none, which is an error.
//  4. Else this is someone's own machine: whoever is signed in to the Azure CLI.
func (o *opener) chooseCredential() (azcore.TokenCredential, error) {
	kind := o.get(settings.StorageCredential)
	tenant := o.get(settings.StorageTenantID)
	client := o.get(settings.StorageClientID)
	if kind != "" && !strings.EqualFold(kind, "managedidentity") {
		return nil, fmt.Errorf("%s must be managedidentity, or be left out", settings.StorageCredential)
	}
	secret := o.get(settings.StorageClientSecret)
	switch {
	case secret != "" && kind == "":
		if tenant == "" || client == "" {
			return nil, fmt.Errorf("%s also needs %s and %s", settings.StorageClientSecret, settings.StorageTenantID, settings.StorageClientID)
		}
		principal, err := azidentity.NewClientSecretCredential(tenant, client, secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: o.clientOptions()})
		return principal, about(settings.StorageTenantID, err)

	// The SDK reads these two from the process itself, and without both it
	// would try the virtual machine metadata address.
	case os.Getenv("IDENTITY_ENDPOINT") != "" && os.Getenv("IDENTITY_HEADER") != "":
		options := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: o.clientOptions()}
		resource := o.get(settings.StorageResourceID)
		id := cmp.Or(client, o.get("AZURE_CLIENT_ID"))
		if resource != "" {
			options.ID = azidentity.ResourceID(resource)
		} else if id != "" {
			options.ID = azidentity.ClientID(id)
		}
		return azidentity.NewManagedIdentityCredential(options)

	case o.onAzure():
		return nil, errors.New("the app has no managed identity (IDENTITY_ENDPOINT is not set); assign it one")
	}
	cli, err := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: tenant})
	return &cachedCredential{source: cli, tokens: map[string]azcore.AccessToken{}}, about(settings.StorageTenantID, err)
}

// cachedCredential spares the Azure CLI, which takes about a second to answer,
// from being run again for each blob batch.
type cachedCredential struct {
	source azcore.TokenCredential
	mu     sync.Mutex
	tokens map[string]azcore.AccessToken
}

// GetToken implements azcore.TokenCredential.
func (c *cachedCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	key := strings.Join(options.Scopes, " ") + options.Claims
	c.mu.Lock()
	defer c.mu.Unlock()
	token := c.tokens[key]
	if time.Until(token.ExpiresOn) > 5*time.Minute {
		return token, nil
	}
	token, err := c.source.GetToken(ctx, options)
	if err != nil {
		return token, fmt.Errorf(`off Azure, settings without a key use the Azure CLI's account; run "az login": %w`, err)
	}
	c.tokens[key] = token
	return token, nil
}
