package services

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/settings"
)

// The emulator's account. Its key is published, and the same everywhere.
const (
	emulatorAccount = "devstoreaccount1"
	emulatorKey     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

// storageService is one of a storage account's services.
type storageService struct {
	name         string
	uriSetting   string
	emulatorPort string
}

var (
	blobService  = storageService{"blob", settings.StorageBlobURI, "10000"}
	tableService = storageService{"table", settings.StorageTableURI, "10002"}
)

// access is how to reach a storage service: with a key, a credential, or the
// signature in its URL. The URL is empty if the settings do not name the service.
type access struct {
	url          string
	account, key string
	credential   azcore.TokenCredential
}

// access reads AzureWebJobsStorage as the host does: a connection string wins
// over the identity forms, and a service's URI over the account's name.
func (o *opener) access(service storageService) (access, error) {
	text := o.get(settings.Storage)
	if text != "" {
		a, err := fromConnectionString(text, service)
		return a, about(settings.Storage, err)
	}
	uri := o.get(service.uriSetting)
	account := o.get(settings.StorageAccount)
	if uri == "" && account != "" {
		var err error
		uri, err = publicURL("https", account, service, "core.windows.net")
		if err != nil {
			return access{}, about(settings.StorageAccount, err)
		}
	}
	if uri == "" {
		return access{}, nil
	}
	u, err := endpoint.Parse(uri)
	if err != nil || u.Scheme != "https" {
		return access{}, fmt.Errorf("%s: must be a URL that starts with https://", service.uriSetting)
	}
	credential, err := o.credential()
	if err != nil {
		return access{}, fmt.Errorf("%s has no connection string, so storage needs an identity: %w", settings.Storage, err)
	}
	return access{url: uri, credential: credential}, nil
}

// fromConnectionString does not leave the string to the SDKs, which refuse the
// emulator's shorthand, mind letter case, and ignore TableEndpoint beside a signature.
func fromConnectionString(text string, service storageService) (access, error) {
	if strings.HasPrefix(text, "@Microsoft.") {
		return access{}, errors.New("it is a Key Vault or App Configuration reference that was not resolved; check the app's access to it")
	}
	parts, err := settings.ParseConnectionString(text)
	if err != nil {
		return access{}, err
	}
	if strings.EqualFold(parts["usedevelopmentstorage"], "true") {
		proxy, err := endpoint.Parse(cmp.Or(parts["developmentstorageproxyuri"], "http://127.0.0.1"))
		if err != nil {
			return access{}, fmt.Errorf("DevelopmentStorageProxyUri %w", err)
		}
		host := strings.TrimSuffix(proxy.Host, ":"+proxy.Port())
		return access{url: proxy.Scheme + "://" + host + ":" + service.emulatorPort + "/" + emulatorAccount, account: emulatorAccount, key: emulatorKey}, nil
	}

	a := access{url: parts[service.name+"endpoint"], account: parts["accountname"], key: parts["accountkey"]}
	signature := strings.TrimPrefix(parts["sharedaccesssignature"], "?")
	if signature == "" && (a.account == "" || a.key == "") {
		return access{}, errors.New("it needs AccountName and AccountKey, or SharedAccessSignature, or UseDevelopmentStorage=true")
	}
	_, err = base64.StdEncoding.DecodeString(a.key)
	if err != nil {
		return access{}, errors.New("its AccountKey is not base64; copy the connection string again")
	}
	if a.url == "" {
		if a.account == "" {
			return access{}, nil // a signature for other services only
		}
		a.url, err = publicURL(cmp.Or(parts["defaultendpointsprotocol"], "https"), a.account, service, cmp.Or(parts["endpointsuffix"], "core.windows.net"))
		if err != nil {
			return access{}, fmt.Errorf("its AccountName %w", err)
		}
	}
	u, err := endpoint.Parse(a.url)
	if err != nil {
		return access{}, fmt.Errorf("its %s endpoint %w", service.name, err)
	}
	if signature != "" {
		u.RawQuery = signature
		a.key = ""
	}
	a.url = u.String()
	_, err = endpoint.Parse(a.url)
	if err != nil {
		return access{}, errors.New("its SharedAccessSignature is not a URL query; copy the connection string again")
	}
	return a, nil
}

func publicURL(scheme, account string, service storageService, suffix string) (string, error) {
	account = strings.ToLower(account)
	if len(account) < 3 || len(account) > 24 || strings.Trim(account, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", errors.New("must be a storage account's name: 3 to 24 letters and digits")
	}
	return fmt.Sprintf("%s://%s.%s.%s", scheme, account, service.name, suffix), nil
}

// BlobEndpoint returns the blob service's URL in the storage connection string,
// or "" if there is none. It may hold a signature.
func BlobEndpoint(get settings.Lookup) string {
	a, _ := fromConnectionString((&opener{lookup: get}).get(settings.Storage), blobService) // Open reports the error
	return a.url
}
