package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

const endpointSuffix = "__accountEndpoint"

// leaseSuffix ends the name of the setting that names the lease container. Each app has its own.
const leaseSuffix = "_leaseContainer"

// Cosmos delivers a container's change feed. A change's identity is its item's
// _rid, which is unique in the container as id is not, and its transaction's _lsn.
var Cosmos = define("cosmos", Trigger{
	detail: sourcePath,
	check: checkSource(`^[\w.-]{1,255}/[\w.-]{1,255}$`, `a database and a container, such as "shop/orders"`,
		func(f manifest.Function) string { return f.Name }), // Each function has leases of its own.
	Entity: sourcePath,
	Admit: func(body []byte) error {
		item := itemIn(body)
		if item.Kind() != '{' || !item.IsValid() {
			return errors.New("an item in Cosmos DB must be a JSON object")
		}
		return nil
	},
	Config: cosmosConfig,
	// The host would otherwise rewrite any text that looks like a date, in its own time zone.
	HostDefaults: map[string]any{"extensions.cosmosDB.serializerSettings.dateParseHandling": "None"},
	Write:        writeCosmos,
	Read:         readCosmos,
	Deliveries:   deliveries,
	Retry:        always(untilTaken),
	Stores:       true,
	Connects: func(f manifest.Function) [][]string {
		needed := [][]string{{f.Source.Connection, f.Source.Connection + endpointSuffix}, {f.Source.Connection + leaseSuffix}}
		if f.Source.FromBeginning {
			return needed
		}
		return append(needed, []string{startSetting(f)})
	},
	Needs: cosmosNeeds,
})

func cosmosConfig(f manifest.Function) Config {
	database, container, _ := strings.Cut(f.Source.Path, "/")
	binding := members{
		"connection": f.Source.Connection, "databaseName": database, "containerName": container, "maxItemsPerInvocation": 64,
		"leaseContainerName": "%" + f.Source.Connection + leaseSuffix + "%", "leaseContainerPrefix": firstName(f) + ".",
	}
	if f.Source.FromBeginning {
		binding["startFromBeginning"] = true
	} else {
		binding["startFromTime"] = "%" + startSetting(f) + "%"
	}
	return input("cosmosDBTrigger", "documents", binding).retried(untilTaken)
}

// startSetting names the setting that holds the time at which the function's feed begins. A lease has no position until
// its first checkpoint, and without a fixed time each new owner would begin at its own "now", and skip what came before.
func startSetting(f manifest.Function) string {
	return symbol(f.Source.Connection, "start", firstName(f))
}

func firstName(f manifest.Function) string { return slices.Concat(f.Formerly, []string{f.Name})[0] }

// itemIn returns the JSON in a body that may have come from a file, with a byte order mark.
func itemIn(body []byte) jsontext.Value {
	text, _ := codec.UTF8(body) // What is not text is no item.
	return text
}

// writeCosmos takes messages with one key, or else with one id in their bodies, to be changes to one item.
func writeCosmos(f manifest.Function, messages ...Message) []byte {
	items := make([]string, len(messages))
	for i, m := range messages {
		var id string
		var own []byte
		for member, err := range codec.Members(itemIn(m.Body)) {
			if err == nil && member.Name == "id" {
				id, _ = codec.Text(member.Value) // An id that is not text names no item.
			}
			if err == nil && member.Name != "_rid" && member.Name != "_lsn" {
				own = fmt.Appendf(own, ",%s:%s", wire.Quote(member.Name), member.Value)
			}
		}
		items[i] = fmt.Sprintf(`{"_rid":%s,"_lsn":%s%s}`, wire.Quote(cmp.Or(m.Headers.Key, id, m.ID)), sequenceOf(m.ID), own)
	}
	return wire.Request(f.Name, "documents", wire.Text("["+strings.Join(items, ",")+"]"), wire.Metadata{"RetryContext": retryContext(messages[0])})
}

func readCosmos(f manifest.Function, request []byte) (changes []Delivery, err error) {
	var items []jsontext.Value
	text, err := wire.Lookup(request, "Data", "documents")
	if err == nil {
		err = json.Unmarshal([]byte(text), &items, codec.Lenient)
	}
	if err != nil {
		return nil, err
	}
	tries := deliveries(request)
	for _, item := range items {
		own := map[string]string{} // These are kept by exact name, since an item may have an "ID" or a "_RID" of its own.
		for member := range codec.Members(item) {
			own[member.Name] = strings.Trim(string(member.Value), `"`)
		}
		if own["_rid"] == "" || own["_lsn"] == "" {
			return nil, errors.New("an item has no _rid or _lsn")
		}
		m := Message{ID: own["_rid"] + "-" + own["_lsn"], Body: item, Subject: own["id"], Deliveries: tries}
		m.Headers.Key = own["_rid"]
		seconds, err := strconv.ParseInt(own["_ts"], 10, 64)
		if err == nil {
			m.Time = time.Unix(seconds, 0)
		}
		d, err := carry(f, m)
		if err != nil {
			return nil, err
		}
		changes = append(changes, d)
	}
	return changes, nil
}

// cosmosNeeds attaches to an account that exists, since the container is another program's to shape and fill.
func cosmosNeeds(f manifest.Function, _ Existing) Needs {
	const (
		kind    = "Microsoft.DocumentDB/databaseAccounts"
		version = "@2024-05-15"
	)
	database, container, _ := strings.Cut(f.Source.Path, "/")
	account := symbol("cosmos", f.Source.Connection)
	leases := symbol(account, database, "leases")
	grant := func(role int, name, container string) string {
		scope := fmt.Sprintf("'${%s.id}/dbs/%s/colls/%s'", account, database, container)
		return fmt.Sprintf(`resource %s_role '%s/sqlRoleAssignments%s' = {
  parent: %s
  name: guid(%s, identity.id)
  properties: {
    roleDefinitionId: '${%[4]s.id}/sqlRoleDefinitions/00000000-0000-0000-0000-00000000000%[6]d'
    principalId: identity.properties.principalId
    scope: %[5]s
  }
}`, name, kind, version, account, scope, role)
	}
	const (
		reader      = 1
		contributor = 2
	)
	needs := Needs{Settings: signIn(f, endpointSuffix, account+".properties.documentEndpoint"), Resources: []string{
		fmt.Sprintf("@description('The Cosmos DB account, in this resource group, of the connection %s.')\nparam %s_account string", f.Source.Connection, account),
		fmt.Sprintf("resource %s '%s%s' existing = {\n  name: %[1]s_account\n}", account, kind, version),
		childIf(false, symbol(account, database), kind+"/sqlDatabases"+version, account, database, ""),
	}}
	// The account refuses a change while another is under way.
	needs.Exclusive = []string{
		// Without a defaultTtl, the lock that a first start takes would never expire if that start crashed.
		child(leases, kind+"/sqlDatabases/containers"+version, symbol(account, database), "leases-${suffix}",
			"{ resource: { id: 'leases-${suffix}', partitionKey: { paths: ['/id'], kind: 'Hash' }, defaultTtl: -1 } }"),
		grant(contributor, leases, "${"+leases+".name}"),
		grant(reader, symbol(account, database, "feed", container), container),
	}
	needs.Settings[f.Source.Connection+leaseSuffix] = "'leases-${suffix}'"
	if !f.Source.FromBeginning {
		needs.Start = symbol("cosmos", startSetting(f))
		needs.Settings[startSetting(f)] = needs.Start
	}
	return needs
}
