package settings

import (
	"errors"
	"strings"
)

// The identity forms of Storage.
const (
	StorageAccount      = Storage + "__accountName"
	StorageBlobURI      = Storage + "__blobServiceUri"
	StorageTableURI     = Storage + "__tableServiceUri"
	StorageCredential   = Storage + "__credential"
	StorageClientID     = Storage + "__clientId"
	StorageResourceID   = Storage + "__managedIdentityResourceId"
	StorageTenantID     = Storage + "__tenantId"
	StorageClientSecret = Storage + "__clientSecret"
)

// Canonical returns Onceward's spelling of a setting that it reads, and any other
// name unchanged. The Functions host ignores case, so any spelling may be in use.
func Canonical(name string) string {
	upper := strings.ToUpper(name)
	if strings.HasPrefix(upper, Prefix) {
		return upper
	}
	for _, known := range [...]string{
		Storage, StorageAccount, StorageBlobURI, StorageTableURI, StorageCredential,
		StorageClientID, StorageResourceID, StorageTenantID, StorageClientSecret,
	} {
		if strings.EqualFold(strings.Replace(name, ":", "__", 1), known) {
			return known
		}
	}
	return name
}

// ParseConnectionString splits Azure's "Name=value;Name=value" form. The names
// come back in lower case. The error does not quote the text.
func ParseConnectionString(text string) (map[string]string, error) {
	parts := map[string]string{}
	for part := range strings.SplitSeq(text, ";") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		name, value, ok := strings.Cut(part, "=")
		if !ok {
			return nil, errors.New("not a connection string: expected Name=value pairs, separated by semicolons")
		}
		parts[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	return parts, nil
}
