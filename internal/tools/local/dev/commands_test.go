//go:build unix

package dev_test

import (
	"archive/zip"
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io/fs"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
)

// devProcess starts "onceward dev" in dir, and waits until it is ready.
func devProcess(t *testing.T, dir, marks string, args ...string) (cmd *exec.Cmd, url string, log *output) {
	log = newOutput(t)
	cmd = exec.Command(alias(t, "onceward"), append([]string{"dev", "--port", "0"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(cmd.Environ(), "MARKS="+marks)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	outcome := regexp.MustCompile(`ready at (\S+) |onceward: `)
	eventually(t, "dev to start", func() bool { return outcome.MatchString(log.String()) })
	if url = outcome.FindStringSubmatch(log.String())[1]; url == "" {
		t.FailNow()
	}
	return cmd, url, log
}

func TestDevCommand(t *testing.T) {
	dir, marks := newModule(t), t.TempDir()
	t.Chdir(dir)
	write(t, marks, "block", "")
	cmd, url, _ := devProcess(t, dir, marks, "--time-scale", "20") // the retries that it sets outlive it

	// Killed with events in every state, it loses none, and takes its app along.
	app := "127.0.0.1:" + strings.TrimPrefix(fetch(t, "GET", url+"/api/settings/FUNCTIONS_CUSTOMHANDLER_PORT", ""), "200 one ")
	listening := func() bool {
		conn, err := net.Dial("tcp", app)
		return err == nil && conn.Close() == nil
	}
	if !listening() {
		t.Fatal("the app is not at " + app)
	}
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint("order", i))
		contains(t, onceward(t, 0, "send", "order.placed", `{"name":"`+names[i]+`"}`), url)
	}
	must(t, cmd.Process.Kill())
	eventually(t, "the app to end", func() bool { return !listening() })
	must(t, os.Remove(filepath.Join(marks, "block")))
	cmd, url, log := devProcess(t, dir, marks, "--time-scale", "100")
	awaitMarks(t, marks, names...)

	// A save that does not compile leaves the old app; the next good one replaces it.
	const main = "cmd/functions/main.go"
	source := read(t, main)
	write(t, dir, main, strings.Replace(source, `"one"`, "mistake", 1))
	log.await(t, "undefined: mistake")
	contains(t, fetch(t, "GET", url+"/api/settings/ONCEWARD_TIME_SCALE", ""), "200 one 100")
	write(t, dir, main, strings.NewReplacer(`"one"`, `"two"`, "order.placed", "order.made", `"Store"`, `"Keep"`,
		`"os"`, `"os"; "time"`, "Partition(e.Data.Name)", "Partition(time.Now().Format(time.DateOnly))").Replace(source))
	log.await(t, "reloaded")
	log.await(t, `(unstable-partition); "onceward build" refuses this`)
	contains(t, fetch(t, "GET", url+"/api/settings/none", ""), "200 two")
	onceward(t, 0, "send", "order.made", `{"name":"rebuilt"}`)
	awaitMarks(t, marks, "rebuilt")
	write(t, dir, "local.settings.json", `{"Values":{"Greeting":"hello"}}`)
	eventually(t, "the new setting", func() bool { return fetch(t, "GET", url+"/api/settings/Greeting", "") == "200 two hello" })

	must(t, cmd.Process.Signal(syscall.SIGINT))
	must(t, cmd.Wait())
}

func TestFunctionsCommand(t *testing.T) {
	table := strings.Join(strings.Fields(onceward(t, 0, "functions", "--app", "testdata/app")), " ")
	contains(t, table, "FUNCTION TRIGGER DECLARATION REASON Store event order.placed ", "one commit", "Setting http GET /api/settings/{name...}")
	var functions []manifest.Function
	must(t, json.Unmarshal([]byte(onceward(t, 0, "functions", "--json", "--app", "testdata/app")), &functions))
	if functions[0].Reason != "one commit" || !functions[len(functions)-1].BuiltIn {
		t.Errorf("got %+v", functions)
	}
	contains(t, onceward(t, 1, "functions"), "is package dev")
	contains(t, onceward(t, 1, "functions", "--app", "./missing"), "no app at ./missing")
	contains(t, onceward(t, 1, "functions", "--app", "../azurite/install"), "not an Onceward app")
}

func TestUsage(t *testing.T) {
	contains(t, onceward(t, 0, "--help"), "functions")
	contains(t, onceward(t, 0, "dev", "--help"), "--time-scale")
	contains(t, onceward(t, 0, "help", "jobs", "resolve"), "--not-happened")
	for _, args := range [][]string{{}, {"nonsense"}, {"send"}, {"dev", "--port", "70000"}, {"dev", "--time-scale", "0"}, {"dev", "--time-scale", "NaN"}} {
		onceward(t, 2, args...)
	}
	t.Setenv("ONCEWARD_STORE", "sqlite:"+t.TempDir()+"/deployed.db")
	contains(t, onceward(t, 2, "deadletters", "discard", "--all", "--data", ""), `--data: "" is empty`)
}

func TestSendCommand(t *testing.T) {
	got := make(chan event.Event, 9)
	grid, err := localgrid.Open(localgrid.Options{})
	must(t, err)
	defer grid.Close()
	must(t, grid.Subscribe(t.Context(), localgrid.Subscription{Name: "all", Receive: func(_ context.Context, events []event.Event) error {
		got <- events[0]
		return nil
	}}))
	topic := httptest.NewServer(grid)
	defer topic.Close()
	t.Chdir(t.TempDir())
	write(t, ".", "local.settings.json", `{"Values":{"ONCEWARD_TOPIC_ENDPOINT":"`+topic.URL+`"}}`)

	const data = `{"n":9007199254740993,"s":"é<"}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(data, ",", ",\r\n") + "\r\n")
	must(t, err)
	write(t, ".", "powershell.json", utf16)
	for _, payload := range []string{data, "@powershell.json"} {
		onceward(t, 0, "send", "a.b", payload, "--id", "7", "--subject", "s")
		if e := <-got; e.Type != "a.b" || e.ID != "7" || e.Subject != "s" || string(e.Data) != data {
			t.Errorf("%s arrived as %+v", payload, e)
		}
	}

	write(t, ".", "broken.json", "{\n\n oops}")
	write(t, ".", "huge.json", `"`+strings.Repeat("x", event.MaxBytes)+`"`)
	contains(t, onceward(t, 2, "send", "a.b", "{n:1}"), "not JSON")
	contains(t, onceward(t, 1, "send", "a.b", "@broken.json"), "line 3")
	contains(t, onceward(t, 1, "send", "a.b", "@huge.json"), "1 MB")
	contains(t, onceward(t, 1, "send", "a.b", "@absent.json"), "absent.json")
	if n := grid.Stats().Accepted; n != 2 {
		t.Errorf("%d events were published", n)
	}
}

func TestSendAMessage(t *testing.T) {
	data := t.TempDir()
	r := start(t, dev.Options{DataDir: data})
	for range 2 {
		contains(t, onceward(t, 0, "send", "--message", "readings", `{"name":"tea"}`, "--id", "m1", "--port", r.port()), "Sent message m1")
	}
	awaitMarks(t, r.marks, "tea")
	r.log.await(t, "duplicate")
	onceward(t, 0, "send", "--message", "readings", "not JSON", "--key", "pump 4", "--property", "unit=m3,h=1", "--port", r.port())
	contains(t, onceward(t, 1, "status", "--data", data), "Held keys", `Meter "pump 4"`)
	contains(t, onceward(t, 2, "send", "a.b", "{}", "--session", "s"), "add --message")
	contains(t, onceward(t, 1, "send", "--message", "absent", "any text", "--port", r.port()), `named "absent"`)
}

func TestBuildCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles the app for Azure")
	}
	var zips []string
	for _, dir := range []string{newModule(t), newModule(t)} {
		write(t, dir, "local.settings.json", `{"Values":{"Secret":"hunter2"}}`)
		write(t, dir, "host.json", `{"functionTimeout":"00:07:00"}`)
		// The real command is run, because compressing a binary under the race detector is many times slower.
		build := exec.CommandContext(t.Context(), "go", "run", "../../../../cmd/onceward", "build",
			"--app", filepath.Join(dir, "cmd/functions"), "-o", filepath.Join(dir, "dist"), "--zip", filepath.Join(dir, "app.zip"))
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		contains(t, read(t, dir, "dist/host.json"), "00:07:00")
		contains(t, read(t, dir, "dist/Setting/function.json"), "settings/{*name}")
		zips = append(zips, read(t, dir, "app.zip"))
	}
	if zips[0] != zips[1] {
		t.Error("the same source in two folders gave two zips")
	}
	archive, err := zip.NewReader(strings.NewReader(zips[0]), int64(len(zips[0])))
	must(t, err)
	for _, f := range archive.File {
		if f.Name != "handler" && f.Name != "host.json" && !strings.HasSuffix(f.Name, "/function.json") {
			t.Errorf("the zip holds %s", f.Name)
		}
	}
	binary, err := fs.ReadFile(archive, "handler")
	must(t, err)
	program, err := elf.NewFile(bytes.NewReader(binary))
	must(t, err)
	if program.Machine != elf.EM_X86_64 || program.Section(".symtab") != nil ||
		slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static, stripped and for x64")
	}
	info, err := buildinfo.Read(bytes.NewReader(binary))
	must(t, err)
	if strings.Contains(info.String(), "sqlite") {
		t.Error("the binary links SQLite")
	}
}

func TestBuildRefusesAHandlerThatLosesWork(t *testing.T) {
	dir := newModule(t)
	t.Chdir(dir)
	const main, mistake = "cmd/functions/main.go", "\t_, err := onceward.Commit(ctx, Orders.Partition(today()),"
	source := strings.NewReplacer(`"os"`, `"os"; "time"`, "\t_, err := onceward.Commit(ctx, Orders.Partition(e.Data.Name),", "\tfmt.Println()\n"+mistake).
		Replace(read(t, main)) + "func today() string { return time.Now().Format(time.DateOnly) }\n"
	build := func(wantCode int, above string) string {
		t.Helper()
		write(t, dir, main, strings.Replace(source, mistake, above+"\n"+mistake, 1))
		var out bytes.Buffer
		if code := cli.Run(t.Context(), []string{"build"}, &out, &out); code != wantCode {
			t.Fatalf("build exited with %d, want %d:\n%s", code, wantCode, &out)
		}
		if _, err := os.Stat("dist"); (err == nil) != (wantCode == 0) {
			t.Fatalf("after exit code %d, looking for dist gave %v", wantCode, err)
		}
		return out.String()
	}
	contains(t, build(1, ""), "error: cmd/functions/main.go:")
	contains(t, build(1, "//onceward:ignore unstable-partition"), "(invalid-ignore)")
	contains(t, build(0, "//onceward:ignore unstable-partition the rows only count visits"), "warning: cmd/functions/main.go:")
}
