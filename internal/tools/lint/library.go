package lint

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// This file summarises the code that is not read from source. The framework and
// the standard library are described by tables, and other modules are judged by their types.

var frameworkRoles = map[string]role{
	"onceward.Commit": asClosure, "onceward.CommitResult": asClosure,
	"onceward.Each": asItem, "onceward.EachResult": asItem,
	"onceward.Once": asEffect, "onceward.Step": asEffect, "onceward.Undo": asEffect, "onceward/runtime.OnWorkflow": asHandler,
	"onceward.Tail.Do": asTailStep, "onceward.Tail.Detach": asTailStep, "onceward.TailValue": asTailStep,
	"onceward/runtime.OnEvent": asHandler, "onceward/runtime.OnJob": asHandler, "onceward/runtime.OnHTTP": asHandler,
	"onceward/runtime.OnTimer": asHandler, "onceward/runtime.OnQueue": asHandler,
	"onceward/runtime.OnServiceBus": asHandler, "onceward/runtime.OnEventHub": asHandler, "onceward/runtime.OnCosmos": asHandler,
	"onceward/runtime.OnBackfill": asHandler,
}

// frameworkCalls summarises the framework's steps, and the calls that name them.
var frameworkCalls = map[string]summary{
	"onceward.Commit":         commitCall,
	"onceward.CommitResult":   commitCall,
	"onceward.EventType.Emit": {Commits: true, Step: true, Keys: nameAt(1), Names: []namedBy{{commitName, []int{1}}}},
	"onceward.Each":           {Step: true},
	"onceward.EachResult":     {Step: true},
	"onceward.Once": {
		Step: true, Effect: effect{elsewhere, "onceward.Once"}, Closures: []int{2},
		Keys: nameAt(1), Names: []namedBy{{onceName, []int{1}}},
	},
	"onceward.Step": {
		Workflow: true, Step: true, Effect: effect{elsewhere, "onceward.Step"}, Closures: []int{2},
		Keys: nameAt(1), Names: stepNamed,
	},
	"onceward.Sleep":           waitCall,
	"onceward.AwaitFirst":      waitCall,
	"onceward.Signal.Await":    waitCall,
	"onceward.Workflow.Call":   waitCall,
	"onceward.PointOfNoReturn": {Workflow: true, Step: true, Fails: true},
	"onceward.Undo":            {Workflow: true, Closures: []int{2}, Keys: nameAt(1), Names: stepNamed},
	"onceward.Renamed":         {Returns: []flow{{At: "0", From: source{Param: 1}}, {At: "0", From: source{Param: 2}}}},
}

var (
	commitCall = summary{
		Commits: true, Step: true, Closures: []int{3},
		Keys:  []source{{Param: 1, Path: ".Key"}, {Param: 2, Name: true}},
		Names: []namedBy{{commitName, []int{1, 2}}, {workflowCommit, []int{2}}},
	}
	waitCall  = summary{Workflow: true, Step: true, Fails: true, Keys: nameAt(1), Names: stepNamed}
	stepNamed = []namedBy{{stepName, []int{1}}}
)

func nameAt(param int) []source { return []source{{Param: param, Name: true}} }

// changingReads lists the calls that are no effect, but that may give a workflow another answer when it resumes.
var changingReads = map[string]string{
	"os.Getenv": setting, "os.LookupEnv": setting, "os.Environ": setting, "os.ExpandEnv": setting,
	"os.ReadFile": fileSystem, "os.ReadDir": fileSystem, "os.Open": fileSystem, "os.Stat": fileSystem, "os.Hostname": setting,
	"onceward/blobs.Store.Open": blobStore, "onceward/blobs.Store.List": blobStore,
	"onceward.Attempt": attemptCount,
}

// These are the things that an effect can act on, or a value be read from, in the words that messages use.
const (
	network    = "the network"
	fileSystem = "the file system"
	process    = "a process"
	blobStore  = "the blob store"
	database   = "a database"
	elsewhere  = "something outside"

	setting      = "a setting"
	attemptCount = "the count of attempts"
)

// effects lists the calls that act outside the process, by package or type. Reading a file or a blob is not one.
var effects = map[string]struct{ on, names string }{
	"net":                        {network, "Dial DialTimeout DialTCP DialUDP DialUnix DialIP"},
	"net.Dialer":                 {network, "Dial DialContext"},
	"net.Conn":                   {network, "Write"},
	"crypto/tls":                 {network, "Dial DialWithDialer"},
	"crypto/tls.Dialer":          {network, "Dial DialContext"},
	"net/http":                   {network, "Get Head Post PostForm"},
	"net/http.Client":            {network, "Do Get Head Post PostForm"},
	"net/http.RoundTripper":      {network, "RoundTrip"},
	"net/http.Transport":         {network, "RoundTrip"},
	"net/rpc.Client":             {network, "Call Go"},
	"net/smtp":                   {network, "SendMail Dial"},
	"net/smtp.Client":            {network, "Mail Rcpt Data"},
	"os":                         {fileSystem, fileChanges + " CreateTemp MkdirTemp Truncate CopyFS StartProcess"},
	"os.Root":                    {fileSystem, fileChanges},
	"os.File":                    {fileSystem, "Write WriteAt WriteString Truncate"},
	"os/exec.Cmd":                {process, "Run Start Output CombinedOutput"},
	"database/sql.DB":            {database, "Exec ExecContext Begin BeginTx"},
	"database/sql.Conn":          {database, "ExecContext BeginTx"},
	"onceward/blobs.Store":       {blobStore, "Put Delete"},
	"onceward/store.Store":       {database, "Apply"},
	"onceward/event.Publisher":   {network, "Publish"},
	"onceward/event.Broadcaster": {network, "Broadcast"},
}

const fileChanges = "Create OpenFile WriteFile Remove RemoveAll Rename Mkdir MkdirAll Link Symlink Chmod Chown"

// errorMakers return an error without anything having failed.
var errorMakers = []string{"errors.New", "errors.Join", "fmt.Errorf", "onceward.Reject", "onceward.Snooze", "onceward.NotHappened"}

var randomPackages = []string{"crypto/rand", "math/rand", "math/rand/v2"}

// judge summarises a function whose body is not read.
func judge(fn *types.Func) summary {
	name := funcName(fn)
	known, isFramework := frameworkCalls[name]
	if isFramework {
		return known
	}
	owner := strings.TrimSuffix(name, "."+fn.Name())
	does := libraryEffect(fn, owner)
	return summary{
		Opaque:    true,
		Fails:     !slices.Contains(errorMakers, name),
		Effect:    does,
		Returns:   libraryResults(fn, owner, does),
		Outputs:   libraryOutputs(fn, owner),
		OnlyReads: owner == txType && slices.Contains([]string{"Get", "Scan", "Job", "Pin"}, fn.Name()),
		OwnDB:     name == "onceward.DB",
		Restarts:  name == jobType+".Restart",
	}
}

// libraryEffect returns what a library's function does outside the process, if anything.
func libraryEffect(fn *types.Func, owner string) effect {
	sig := fn.Signature()
	if isThirdParty(fn.Pkg()) && takes(sig, contextType) && isError(lastResult(sig)) && isNetworked(fn.Pkg(), map[*types.Package]bool{}) {
		return effect{network, fn.Pkg().Name() + "." + fn.Name()}
	}
	if slices.Contains(strings.Fields(effects[owner].names), fn.Name()) {
		return effect{effects[owner].on, funcName(fn)}
	}
	return effect{}
}

// libraryResults returns the results of a library's function that can differ from one call to the next.
func libraryResults(fn *types.Func, owner string, does effect) []flow {
	name := funcName(fn)
	outside := readsFrom(fn, owner, does)
	switch {
	case isUnstable(fn, name):
		return []flow{{At: "0", From: source{Call: name}}}
	case outside != "":
		return []flow{{At: "0", From: source{Call: name, Outside: outside}}}
	case changingReads[name] != "":
		read := source{Call: name, Outside: changingReads[name], OnResume: true}
		return []flow{{At: "0", From: read}, {At: "1", From: read}}
	}
	return nil
}

// readsFrom names the outside thing that a function's result is read from, if there is one.
func readsFrom(fn *types.Func, owner string, does effect) string {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(fn.Name(), prefix) }
	switch {
	case (owner == "database/sql.DB" || owner == "database/sql.Conn") && (hasPrefix("Query") || hasPrefix("Prepare") || hasPrefix("Begin")):
		return database
	case slices.ContainsFunc([]string{"Verify", "Validate", "Parse", "Authenticate"}, hasPrefix):
		return "" // It may fetch signing keys, but its result comes from the token that it is given.
	case does.On == network, does.On == process:
		return does.On
	}
	return ""
}

// exportJudgements stores the summaries of a library's functions as facts. They depend on
// the library's imports, which go vet shows only while the library itself is analysed.
func exportJudgements(pass *analysis.Pass) {
	if !isThirdParty(pass.Pkg) {
		return
	}
	for _, obj := range pass.TypesInfo.Defs {
		fn, ok := obj.(*types.Func)
		if ok && fn.Exported() {
			s := judge(fn)
			if s.Effect.On != "" || s.Returns != nil {
				pass.ExportObjectFact(fn, &s)
			}
		}
	}
}

// isUnstable reports whether a function returns the time or a random value.
func isUnstable(fn *types.Func, name string) bool {
	sig := fn.Signature()
	switch {
	case name == "time.Now", name == "time.Since", name == "time.Until":
		return true
	case fn.Pkg() == nil, sig.Recv() != nil:
		return false
	case isRandom(fn.Pkg()):
		return !strings.HasPrefix(fn.Name(), "New") // A generator that is made from a seed is only as random as the seed.
	}
	// A function that needs no arguments, in a package that imports a random source, is taken to make random ids.
	needsNothing := sig.Params().Len() == 0 || sig.Params().Len() == 1 && sig.Variadic()
	return isThirdParty(fn.Pkg()) && needsNothing && sig.Results().Len() > 0 && !isReference(sig.Results().At(0).Type()) &&
		slices.ContainsFunc(fn.Pkg().Imports(), isRandom)
}

func isRandom(pkg *types.Package) bool { return slices.Contains(randomPackages, pkg.Path()) }

func isReference(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Pointer, *types.Interface, *types.Signature:
		return true
	}
	return false
}

func isThirdParty(pkg *types.Package) bool {
	if pkg == nil {
		return false
	}
	host, _, _ := strings.Cut(pkg.Path(), "/")
	return strings.Contains(host, ".") && !strings.HasPrefix(pkg.Path()+"/", root+"/")
}

// isNetworked reports whether a package depends on net/http or crypto/tls, as network clients do.
func isNetworked(pkg *types.Package, seen map[*types.Package]bool) bool {
	if seen[pkg] {
		return false
	}
	seen[pkg] = true
	return pkg.Path() == "crypto/tls" || pkg.Path() == "net/http" ||
		slices.ContainsFunc(pkg.Imports(), func(next *types.Package) bool { return isNetworked(next, seen) })
}

// judgeUnknown summarises an interface method or a function value with no
// implementation in sight. If it takes a context and returns only an error,
// it can only be called for an effect.
func judgeUnknown(sig *types.Signature, name string) summary {
	s := summary{Fails: true}
	if takes(sig, contextType) && sig.Results().Len() == 1 && isError(lastResult(sig)) {
		s.Effect = effect{elsewhere, name}
	}
	return s
}

func lastResult(sig *types.Signature) types.Type {
	n := sig.Results().Len()
	if n > 0 {
		return sig.Results().At(n - 1).Type()
	}
	return nil
}

// libraryOutputs returns the operands that a library's function changes.
func libraryOutputs(fn *types.Func, owner string) []output {
	name := fn.Name()
	last := fn.Signature().Params().Len() - 1
	isBuffer := owner == "strings.Builder" || owner == "bytes.Buffer"
	switch {
	case isBuffer && (name == "Reset" || strings.HasPrefix(name, "Write")):
		return []output{{Param: -1, Adds: name != "Reset"}}
	case owner == "fmt" && strings.HasPrefix(name, "Fprint"):
		return []output{{Param: 0, Adds: true}}
	case name == "Get" && (owner == txType || owner == "onceward.Partition"):
		return []output{{Param: last}}
	case name == "Scan" || name == "Decode" || strings.HasPrefix(name, "Unmarshal"):
		var outputs []output
		for i := range last + 1 {
			t := fn.Signature().Params().At(i).Type()
			if isAny(t) {
				outputs = append(outputs, output{Param: i})
			}
		}
		return outputs
	}
	return nil
}

// isAny reports whether a parameter's type is any or ...any.
func isAny(t types.Type) bool {
	slice, ok := t.(*types.Slice)
	if ok {
		t = slice.Elem()
	}
	iface, ok := t.Underlying().(*types.Interface)
	return ok && iface.Empty()
}
