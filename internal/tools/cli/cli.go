// Package cli is the onceward command. Each command is a struct in a file of its
// own, listed in commands, with the method
//
//	Run(ctx context.Context, con *console) error
//
// The context ends on the first interrupt; a second one ends the process.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/handlers/demo"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// commands is the command line's grammar, in the order that help shows it.
type commands struct {
	Demo      demoCmd      `cmd:"" group:"Develop" help:"Watch the reference app survive duplicates, kill -9 and a dead letter."`
	New       newCmd       `cmd:"" group:"Develop" help:"Start an app in a new folder."`
	Dev       devCmd       `cmd:"" group:"Develop" help:"Run the app locally, with a Functions host, Event Grid and storage."`
	Send      sendCmd      `cmd:"" group:"Develop" help:"Publish an event."`
	Functions functionsCmd `cmd:"" group:"Develop" help:"List the app's functions and what each declares."`
	Lint      lintCmd      `cmd:"" group:"Develop" help:"Check handlers for mistakes that lose or double work."`
	Build     buildCmd     `cmd:"" group:"Deploy" help:"Make the folder that func start runs, and the zip that Azure takes."`
	Infra     infraCmd     `cmd:"" group:"Deploy" help:"Write the Bicep for the app: its resources, subscriptions and alerts."`
	Doctor    doctorCmd    `cmd:"" group:"Deploy" help:"Check the settings, the storage, the running app and which workflows this source would hold, and say how to fix what is wrong."`

	Status      statusCmd      `cmd:"" group:"Operate" help:"Show the backlogs, and fail if something needs a person."`
	DeadLetters deadLettersCmd `cmd:"" group:"Operate" name:"deadletters" help:"List, show, replay, discard or import dead letters."`
	Jobs        jobsCmd        `cmd:"" group:"Operate" help:"List, show, cancel, retry or resolve jobs."`
	Workflows   workflowsCmd   `cmd:"" group:"Operate" help:"List workflows by type, state and start time."`
	Signal      signalCmd      `cmd:"" group:"Operate" help:"Send a signal to a workflow."`
	Trace       traceCmd       `cmd:"" group:"Operate" help:"Show what happened to an event, a key or a job, and to all that it caused."`
	Rows        rowsCmd        `cmd:"" group:"Operate" help:"List the app's own tables, partitions and rows, or show one row."`
	Pause       pauseCmd       `cmd:"" group:"Operate" help:"Make a function's deliveries wait."`
	Resume      resumeCmd      `cmd:"" group:"Operate" help:"End a pause."`
	UI          uiCmd          `cmd:"" group:"Operate" help:"Serve the dashboard on this machine, for any store."`

	Export    exportCmd    `cmd:"" group:"Data" help:"Copy the whole store to a file, as a backup or to move it."`
	Import    importCmd    `cmd:"" group:"Data" help:"Check an export, and copy it into an empty store of any kind."`
	Backfill  backfillCmd  `cmd:"" group:"Data" help:"Have the app apply a change once to every row of a table."`
	Reprocess reprocessCmd `cmd:"" group:"Data" help:"Have a function handle chosen events once more, after a bug."`
	Erase     eraseCmd     `cmd:"" group:"Data" help:"Erase a partition, with the copies of its data that Onceward has made."`
}

// The exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// console is where a command writes: results to Out, everything else to Err.
type console struct {
	Out, Err io.Writer
}

// progress starts a status line on standard error, shown only on a terminal. Call Done before printing anything else.
func (c *console) progress(status string) *terminal.Progress {
	return terminal.StartProgress(c.Err, status)
}

// print writes a command's one result, as JSON or as the text for a person.
func (c *console) print(asJSON bool, result any, text string) error {
	if asJSON {
		encoded, err := json.Marshal(result, json.Deterministic(true), codec.Lenient, jsontext.PreserveRawStrings(true))
		if err != nil {
			return err
		}
		text = terminal.JSON(operator.Pretty(encoded)) + "\n"
	}
	_, err := io.WriteString(c.Out, text)
	return err
}

// usageError is a mistake in the command line.
type usageError struct{ error }

// usagef returns an error that exits with code 2.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported exits with code 1 and prints nothing: the command has said what is wrong.
var errReported = errors.New("failure already reported")

// Main runs the process's command line and returns its exit code.
func Main() int {
	if demo.IsApp() {
		return demo.Serve()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit code: 0 for success, 1 for
// failure and 2 for wrong usage.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := run(ctx, args, &console{Out: stdout, Err: stderr})
	if err == nil {
		return exitOK
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(stderr, "onceward:", terminal.Lines(err.Error()))
	}
	_, ok := errors.AsType[usageError](err)
	if ok {
		fmt.Fprintln(stderr, `Run "onceward --help" for usage.`)
		return exitUsage
	}
	return exitFailure
}

func run(ctx context.Context, args []string, con *console) error {
	helped := false

	parser, err := kong.New(new(commands),
		kong.Name("onceward"),
		kong.Description("Run, build and operate Azure Functions event handlers that survive duplicates and crashes."),
		kong.Writers(con.Out, con.Err),
		kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(con),
		vars(),
	)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		_, _ = parser.Parse([]string{"--help"})
		return usagef("name a command")
	}
	if args[0] == "help" { // as with go and git
		args = slices.Concat(args[1:], []string{"--help"})
	}
	command, err := parser.Parse(args)
	switch {
	case helped:
		return nil
	case err != nil:
		return usageError{err}
	}
	return command.Run()
}

// vars are the values that the commands' tags refer to.
func vars() kong.Vars {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(layout.Kinds)) {
		kinds = append(kinds, string(kind))
	}
	kinds = append(kinds, string(operator.WorkflowKind))
	return kong.Vars{"kinds": strings.Join(kinds, ",")}
}
