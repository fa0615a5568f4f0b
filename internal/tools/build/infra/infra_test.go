package infra_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/build/infra"
)

const (
	awkward     = "it's ${name} \\ \"é\"\n\u202e😀 // '''"
	blobCreated = "Microsoft.Storage.BlobCreated"
)

func app(functions ...manifest.Function) manifest.Manifest {
	return manifest.Manifest{Functions: append(functions,
		manifest.Function{Name: manifest.SweepFunction, Trigger: manifest.Timer, BuiltIn: true},
		manifest.Function{Name: manifest.ReplayFunction, Trigger: manifest.Job, BuiltIn: true, Filter: manifest.JobDueFilter(manifest.ReplayFunction)},
		manifest.Function{Name: manifest.DeadLettersFunction, Trigger: manifest.Event, BuiltIn: true, Filter: deadletter.Filter()},
	)}
}

func onEvent(name string, types ...string) manifest.Function {
	return manifest.Function{Name: name, Trigger: manifest.Event, Filter: manifest.Filter{Types: types}}
}

func reads(name string, on manifest.Trigger, connection, path string) manifest.Function {
	return manifest.Function{Name: name, Trigger: on, Source: manifest.Source{Connection: connection, Path: path}}
}

func everyTrigger() manifest.Manifest {
	odd := onEvent("Odd_name-1", awkward, "[concat('a')]")
	odd.Filter.SubjectPrefix, odd.Filter.SubjectSuffix, odd.BatchSize = awkward, "$", 50
	return app(odd, onEvent("Both", "photo.added", blobCreated), onEvent("Set-aside", "a"), onEvent("Two", "b"), onEvent("Three", "c"),
		manifest.Function{Name: "Remind", Trigger: manifest.Job, Filter: manifest.JobDueFilter("Remind")},
		manifest.Function{Name: "Order", Trigger: manifest.HTTP},
		manifest.Function{Name: "Mail", Trigger: manifest.Queue, Queue: "mail"},
		manifest.Function{Name: "MailToo", Trigger: manifest.Queue, Queue: "mail"},
		reads("Work", trigger.ServiceBus, "ServiceBus", "work.items"), reads("Theirs", trigger.ServiceBus, "Partner", "work.items"),
		reads("Bill", trigger.ServiceBus, "ServiceBus", "orders/subscriptions/billing"), reads("Ship", trigger.ServiceBus, "ServiceBus", "Orders/subscriptions/shipping"),
		reads("Watch", trigger.EventHub, "EventHubs", "readings"), reads("Meter", trigger.EventHub, "EventHubs", "readings/consumergroups/billing"),
		reads("Index", trigger.Cosmos, "CosmosDB", "shop/orders"), reads("Audit", trigger.Cosmos, "CosmosDB", "shop/carts"),
	)
}

func namedBySettings() manifest.Manifest {
	return app(
		manifest.Function{Name: "Mail", Trigger: manifest.Queue, Queue: "mail-%STAGE%"},
		manifest.Function{Name: "Theirs", Trigger: manifest.Queue, Queue: "mail", Source: manifest.Source{Connection: "Partner"}},
		manifest.Function{Name: "Nightly", Trigger: manifest.Timer, Schedule: "%Nightly%"},
		reads("Bill", trigger.ServiceBus, "ServiceBus", "%Topic%/subscriptions/%STAGE%"),
		reads("Meter", trigger.EventHub, "EventHubs", "%Hub%"),
		reads("Index", trigger.Cosmos, "CosmosDB", "shop/%Items%"), reads("Audit", trigger.Cosmos, "CosmosDB", "bank/ledger"),
	)
}

// node is part of a compiled template.
type node struct{ value any }

// at follows a dotted path.
func (n node) at(path string) node {
	for name := range strings.SplitSeq(path, ".") {
		object, _ := n.value.(map[string]any)
		n = node{object[name]}
	}
	return n
}

func (n node) items() (items []node) {
	list, _ := n.value.([]any)
	for _, item := range list {
		items = append(items, node{item})
	}
	return items
}

func (n node) String() string { return fmt.Sprint(n.value) }

func (n node) resources(kind string) []node {
	return slices.DeleteFunc(n.at("resources").items(), func(r node) bool { return r.at("type").value != kind })
}

// subscriptions returns their properties, by the kind of topic and their name.
func (n node) subscriptions() map[string]node {
	found := map[string]node{}
	for _, kind := range []string{"topics", "systemTopics"} {
		for _, s := range n.resources("Microsoft.EventGrid/" + kind + "/eventSubscriptions") {
			name := strings.Split(s.at("name").String(), "'")
			found[kind+"/"+name[len(name)-2]] = s.at("properties")
		}
	}
	return found
}

func (n node) want(t *testing.T, path string, want any) {
	t.Helper()
	if got := n.at(path).value; !reflect.DeepEqual(got, want) {
		t.Errorf("%s: %s is %#v, want %#v", n.at("name"), path, got, want)
	}
}

func (n node) holds(t *testing.T, path string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got := n.at(path).String(); !strings.Contains(got, part) {
			t.Errorf("%s is %s, which lacks %s", path, got, part)
		}
	}
}

// variant is an app and how it is deployed.
type variant struct {
	manifest.Manifest
	infra.Options
}

// compile returns the ARM JSON of both templates, each with the named variant of
// the app. One run of bicep takes them all, as modules, since it is slow to start.
func compile(t *testing.T, apps map[string]variant) map[string]node {
	if _, err := exec.LookPath("bicep"); err != nil {
		testenv.Missing(t, "bicep on PATH; conda-forge's also needs its environment to be active")
	}
	dir := t.TempDir()
	var all strings.Builder
	for name, m := range apps {
		if err := infra.Write(filepath.Join(dir, name), m.Manifest, m.Options); err != nil {
			t.Fatal(err)
		}
		params := "alertEmails: ['a@example.com']"
		if slices.ContainsFunc(m.Functions, func(f manifest.Function) bool { return f.Trigger == trigger.Cosmos }) {
			params += ", cosmos_CosmosDB_account: 'shop'"
		}
		if name == "named" {
			params += ", setting_stage: 'a', setting_topic: 'b', setting_hub: 'c', setting_items: 'd', setting_nightly: 'e', queues_Partner_account: 'theirs'"
		}
		fmt.Fprintf(&all, "module %[1]s1 '%[1]s/main.bicep' = { name: '%[1]s/main', params: { %s } }\n", name, params)
		fmt.Fprintf(&all, "module %[1]s2 '%[1]s/subscriptions.bicep' = { name: '%[1]s/subscriptions' }\n", name)
	}
	if err := os.WriteFile(filepath.Join(dir, "all.bicep"), []byte(all.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	// A build runs the linter on every file. Without a restore it has no use for the network.
	cmd := exec.CommandContext(t.Context(), "bicep", "build", "--no-restore", "--stdout", filepath.Join(dir, "all.bicep"))
	var warnings strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "DOTNET_ROLL_FORWARD=Major", "DOTNET_CLI_TELEMETRY_OPTOUT=1"), &warnings
	out, err := cmd.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("bicep: %v\n%s", err, &warnings)
	}
	var root node
	if err := json.Unmarshal(out, &root.value); err != nil {
		t.Fatal(err)
	}
	templates := map[string]node{}
	for _, module := range root.at("resources").items() {
		templates[module.at("name").String()] = module.at("properties.template")
	}
	return templates
}

func TestCompiledTemplates(t *testing.T) {
	compiled := compile(t, map[string]variant{
		"full": {Manifest: everyTrigger()}, "bare": {Manifest: app()}, "guest": attachedGuest(),
		"named":   {Manifest: namedBySettings()},
		"alone":   {app(), infra.Options{Guest: "alone"}},
		"foreign": {app(), infra.Options{Guest: "foreign", AccountTopic: "blob-events", Existing: trigger.Existing{Account: "files"}}},
	})
	main, second := compiled["full/main"], compiled["full/subscriptions"]

	subscriptions := second.subscriptions()

	t.Run("a guest", func(t *testing.T) { checkGuest(t, compiled) })
	t.Run("an ordinary app keeps the names that are deployed", func(t *testing.T) { checkDeployedNames(t, main, second) })

	t.Run("a subscription for each function, on the topic of its events", func(t *testing.T) {
		want := []string{
			"topics/Odd-name-1", "topics/Both", "topics/Set-aside", "topics/Two", "topics/Three", "topics/Remind", "topics/OncewardReplay",
			"systemTopics/Both", "systemTopics/OncewardDeadLetters",
		}
		if len(subscriptions) != len(want) {
			t.Errorf("%d subscriptions, want %d", len(subscriptions), len(want))
		}
		for _, name := range want {
			subscriptions[name].want(t, "retryPolicy", "[variables('retryPolicy')]")
			subscriptions[name].want(t, "deadLetterWithResourceIdentity.identity.type", "SystemAssigned")
		}
		second.want(t, "variables.retryPolicy.maxDeliveryAttempts", float64(manifest.MaxDeliveryAttempts))
		second.want(t, "variables.retryPolicy.eventTimeToLiveInMinutes", manifest.EventTimeToLive.Minutes())
		subscriptions["topics/Both"].want(t, "filter.includedEventTypes", []any{"photo.added"})
		subscriptions["systemTopics/Both"].want(t, "filter.includedEventTypes", []any{blobCreated})
		subscriptions["topics/Remind"].want(t, "filter.subjectBeginsWith", "/jobs/Remind/")
		subscriptions["topics/Remind"].want(t, "destination.properties.maxEventsPerBatch", 1.0)
		subscriptions["topics/Odd-name-1"].want(t, "destination.properties.maxEventsPerBatch", 50.0)
		subscriptions["topics/Odd-name-1"].holds(t, "destination.properties.resourceId", "/functions/Odd_name-1'")
	})

	t.Run("filters keep their text", func(t *testing.T) {
		odd := subscriptions["topics/Odd-name-1"]
		odd.want(t, "filter.includedEventTypes", []any{awkward, "[[concat('a')]"}) // ARM's escape for text in brackets
		odd.want(t, "filter.subjectBeginsWith", awkward)
		odd.want(t, "filter.subjectEndsWith", "$")
	})

	t.Run("dead letters cannot loop", func(t *testing.T) {
		second.want(t, "variables.deadLetterContainer", manifest.DeadLetterContainer)
		for name, s := range subscriptions {
			container := "[variables('deadLetterContainer')]"
			if name == "systemTopics/OncewardDeadLetters" {
				container = "[variables('archiveContainer')]"
				s.want(t, "filter.subjectBeginsWith", deadletter.Filter().SubjectPrefix)
				s.want(t, "filter.advancedFilters", nil)
			}
			s.want(t, "deadLetterWithResourceIdentity.deadLetterDestination.properties.blobContainerName", container)
		}
		subscriptions["systemTopics/Both"].holds(t, "filter.advancedFilters", "StringNotBeginsWith",
			"/containers/onceward-deadletters/", "/containers/onceward-archive/", "/containers/onceward-guest-", "/containers/azure-webjobs-")
	})

	t.Run("only dead letters that were read expire", func(t *testing.T) {
		rules := main.resources("Microsoft.Storage/storageAccounts/managementPolicies")[0].at("properties.policy.rules").items()
		if len(rules) != 2 {
			t.Errorf("%d rules, want 2", len(rules))
		}
		for _, rule := range rules {
			prefixes := rule.at("definition.filters.prefixMatch").items()
			if len(prefixes) < 1 || len(prefixes) > 10 {
				t.Errorf("a rule has %d prefixes", len(prefixes))
			}
			for _, p := range prefixes {
				folder, ok := strings.CutPrefix(p.String(), "[format('{0}/")
				if !ok || !strings.Contains(folder, "/', variables('archiveContainer')") || strings.HasPrefix(folder, deadletter.SetAsidePrefix) {
					t.Errorf("%s is not a folder of read files", p)
				}
			}
		}
	})

	t.Run("no keys", func(t *testing.T) {
		main.resources("Microsoft.Storage/storageAccounts")[0].want(t, "properties.allowSharedKeyAccess", false)
		topic := main.resources("Microsoft.EventGrid/topics")[0]
		topic.want(t, "properties.disableLocalAuth", true)
		topic.want(t, "properties.inputSchema", "CloudEventSchemaV1_0")
		main.resources("Microsoft.Web/sites")[0].want(t, "properties.functionAppConfig.runtime.name", "custom")
		main.resources("Microsoft.Web/sites/config")[0].holds(t, "properties",
			"parameters('appSettings')", "'AzureWebJobsStorage__credential', 'managedidentity'", "ONCEWARD_TOPIC_ENDPOINT",
			"'GOMEMLIMIT', format('{0}MiB', min(div(mul(parameters('instanceMemoryMB'), 3), 4), sub(parameters('instanceMemoryMB'), 256)))")
		main.want(t, "parameters.appSettings.type", "secureObject")
		if strings.Contains(strings.ToLower(main.String()), "listkeys") {
			t.Error("the template reads a key")
		}
	})

	t.Run("a broker's reader has no key, and a role on only what it reads", func(t *testing.T) {
		full := compiled["full/main"]
		var scopes []string
		for _, r := range full.resources("Microsoft.Authorization/roleAssignments") {
			if strings.Contains(r.at("properties.roleDefinitionId").String(), "DataReceiver") {
				scopes = append(scopes, r.at("scope").String())
			}
		}
		if len(scopes) != 5 || slices.ContainsFunc(scopes, func(s string) bool {
			return !strings.Contains(s, "queues") && !strings.Contains(s, "/subscriptions") && !strings.Contains(s, "eventhubs")
		}) {
			t.Errorf("the receiver's scopes are %q", scopes)
		}
		for _, space := range slices.Concat(full.resources("Microsoft.ServiceBus/namespaces"), full.resources("Microsoft.EventHub/namespaces")) {
			space.want(t, "properties.disableLocalAuth", true)
		}
		full.resources("Microsoft.Web/sites/config")[0].holds(t, "properties", "Partner__fullyQualifiedNamespace", "EventHubs__clientId", "CosmosDB__accountEndpoint")
	})

	t.Run("a setting's parameter names the resource too", func(t *testing.T) {
		named := compiled["named/main"]
		named.resources("Microsoft.Web/sites/config")[0].holds(t, "properties",
			"'STAGE', parameters('setting_stage')", "'Nightly', parameters('setting_nightly')", "'Partner__queueServiceUri'")
		queues := named.resources("Microsoft.Storage/storageAccounts/queueServices/queues")
		queues[0].holds(t, "name", "format('mail-{0}', parameters('setting_stage'))")
		named.resources("Microsoft.ServiceBus/namespaces/topics")[0].holds(t, "name", "parameters('setting_topic')")
		named.holds(t, "resources", "parameters('queues_Partner_account')")
		if len(queues) != 1 || strings.Contains(named.at("resources").String(), "%") {
			t.Errorf("%d queues are made, or a reference to a setting is left", len(queues))
		}
	})

	t.Run("a Cosmos DB account gets one change at a time", func(t *testing.T) {
		changes := slices.DeleteFunc(compiled["named/main"].at("resources").items(), func(r node) bool {
			return !strings.HasPrefix(r.at("type").String(), "Microsoft.DocumentDB/")
		})
		for i, change := range changes[1:] {
			// A resource's id ends with the same arguments as its name.
			_, name, _ := strings.Cut(changes[i].at("name").String(), ", ")
			change.holds(t, "dependsOn", name)
		}
		if len(changes) != 6 {
			t.Errorf("%d changes, want two containers and four roles", len(changes))
		}
		changes[0].want(t, "properties.resource.defaultTtl", -1.0)
		main.resources("Microsoft.Web/sites/config")[0].holds(t, "properties", "'CosmosDB_start_Index', parameters('cosmos_CosmosDB_start_Index')")
	})

	t.Run("scaling can count a Service Bus queue's messages", func(t *testing.T) {
		main.holds(t, "variables.roles.reader", "acdd72a7")
		readers := slices.DeleteFunc(main.resources("Microsoft.Authorization/roleAssignments"), func(r node) bool {
			return !strings.Contains(r.at("properties.roleDefinitionId").String(), ".reader)")
		})
		if len(readers) != 2 {
			t.Fatalf("%d namespaces can be read, want 2", len(readers))
		}
		readers[0].holds(t, "scope", "Microsoft.ServiceBus/namespaces/{0}'")
	})

	t.Run("alerts watch for what never reaches the app", func(t *testing.T) {
		main.holds(t, "variables.logAlerts", "was unable to start", "Exception binding parameter", wire.TooLargeText)
		var watched []string
		for _, rule := range main.resources("Microsoft.Insights/metricAlerts") {
			criterion := rule.at("properties.criteria.allOf").items()[0]
			if criterion.at("metricName").value == "DeadletteredMessages" {
				watched = append(watched, criterion.at("dimensions").items()[0].at("values").String())
			}
		}
		if fmt.Sprint(watched) != "[[work.items] [work.items] [orders]]" {
			t.Errorf("the dead letters of %v are watched", watched)
		}
	})

	t.Run("queues and their role only for queue triggers", func(t *testing.T) {
		for name, want := range map[string]int{"full/main": 1, "bare/main": 0} {
			queues := compiled[name].resources("Microsoft.Storage/storageAccounts/queueServices/queues")
			hasRole := strings.Contains(compiled[name].at("resources").String(), "storageQueueDataContributor")
			if len(queues) != want || hasRole != (want > 0) {
				t.Errorf("%s has %d queues, and the role: %v", name, len(queues), hasRole)
			}
		}
	})

	t.Run("alerts watch the status line and its absence", func(t *testing.T) {
		main.holds(t, "variables.statusLines", `== "`+work.LogStatus+`"`)
		alerts := main.at("variables.logAlerts").items()
		alerts[0].holds(t, "query", "line.needsPerson")
		alerts[1].want(t, "operator", "LessThan")
		main.resources("Microsoft.Insights/scheduledQueryRules")[0].holds(t, "copy.count", "logAlerts")
	})

	t.Run("alerts watch for lost tail steps and dropped events", func(t *testing.T) {
		main.at("variables.logAlerts").items()[2].holds(t, "query", `== "`+work.LogTailFailed+`"`)
		rules := main.resources("Microsoft.Insights/metricAlerts")
		rule := rules[slices.IndexFunc(rules, func(r node) bool { return r.at("copy.name").value == "dropRules" })]
		rule.holds(t, "dependsOn", "Microsoft.EventGrid/topics", "Microsoft.EventGrid/systemTopics")
		criterion := rule.at("properties.criteria.allOf").items()[0]
		criterion.want(t, "metricName", "DroppedEventCount")
		criterion.want(t, "operator", "GreaterThan")
		criterion.want(t, "threshold", 0.0)
		for i, topic := range []string{"topicName", "storageTopicName"} {
			watched := main.at("variables.watchedTopics").items()[i]
			watched.holds(t, "id", "variables('"+topic+"')")
			watched.want(t, "subscriptions", []any{"*"})
		}
	})

	t.Run("Event Grid functions can be kept warm in either scale group", func(t *testing.T) {
		main.want(t, "parameters.alwaysReady.defaultValue", "http")
		main.want(t, "variables.scaleGroups.http", []any{"http"})
		main.want(t, "variables.scaleGroups.all", []any{
			"http", "function:Odd_name-1", "function:Both", "function:Set-aside", "function:Two", "function:Three",
			"function:Remind", "function:OncewardReplay", "function:OncewardDeadLetters",
		})
		scale := main.resources("Microsoft.Web/sites")[0].at("properties.functionAppConfig.scaleAndConcurrency")
		scale.holds(t, "copy", "name:alwaysReady", "variables('scaleGroups')[parameters('alwaysReady')]", "alwaysReadyCount")
		scale.want(t, "triggers.http.perInstanceConcurrency", "[parameters('httpConcurrency')]")
	})
}

func TestWriteReplacesOnlyItsOwnFiles(t *testing.T) {
	dir := t.TempDir()
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
	for _, m := range []manifest.Manifest{app(onEvent("First", "a")), app(onEvent("Second", "a"))} {
		if err := infra.Write(dir, m, infra.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	if text := read(infra.Subscriptions); strings.Contains(text, "First") || !strings.Contains(text, "Second") {
		t.Errorf("the earlier template was not replaced:\n%s", text)
	}

	if err := os.WriteFile(filepath.Join(dir, infra.Subscriptions), []byte("// mine"), 0o644); err != nil {
		t.Fatal(err)
	}
	before := read(infra.Main)
	if err := infra.Write(dir, everyTrigger(), infra.Options{}); err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("got %v, want a refusal", err)
	}
	if read(infra.Subscriptions) != "// mine" || read(infra.Main) != before {
		t.Error("a refused write changed a file")
	}
}

func TestAChangeFeedKeepsItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		index := reads("Index", trigger.Cosmos, "DB", "shop/orders")
		testenv.Must(t, infra.Write(dir, app(index), infra.Options{}))
		time.Sleep(24 * time.Hour)
		index.Name = "Search"
		index.Formerly = []string{"Index"}
		testenv.Must(t, infra.Write(dir, app(index, reads("Audit", trigger.Cosmos, "DB", "shop/orders")), infra.Options{}))
		text, err := os.ReadFile(filepath.Join(dir, infra.Main))
		testenv.Must(t, err)
		for _, want := range []string{"start_Index string = '2000-01-01T00:00:00Z'", "start_Audit string = '2000-01-02T00:00:00Z'"} {
			if !strings.Contains(string(text), want) {
				t.Errorf("the template lacks %s", want)
			}
		}
	})
}

func TestNotesNameEventsOfOtherResources(t *testing.T) {
	notes := infra.Notes(app(onEvent("Rotate", "Microsoft.KeyVault.SecretNearExpiry", "own.type", blobCreated)), infra.Options{})
	if len(notes) != 1 || !strings.Contains(notes[0], "Rotate takes Microsoft.KeyVault.SecretNearExpiry") {
		t.Errorf("got %q", notes)
	}
}
