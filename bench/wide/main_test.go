package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	playRole()
	os.Exit(m.Run())
}

func TestQuickRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measuring a process needs Linux")
	}
	names := []string{"notification", "hot-room", "big-room", "jobs", "soak", "explorer", "explorer-parallel"}
	// The race detector cannot work under the memory cap.
	if build, _ := debug.ReadBuildInfo(); !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		names = append(names, "limit-request", "limit-event", "limit-depth", "limit-audience")
	}
	var out, problems strings.Builder
	if code := run(t.Context(), []string{"-quick", "-markdown", "-only", strings.Join(names, ",")}, &out, &problems); code != 0 {
		t.Fatalf("exit %d\n%s%s", code, &out, &problems)
	}
	for _, name := range names {
		if !strings.Contains(out.String(), "| "+name+" |") {
			t.Errorf("no row for %s in\n%s", name, &out)
		}
	}
}

func TestUnknownRowIsRefused(t *testing.T) {
	var out strings.Builder
	if code := run(t.Context(), []string{"-only", "jbos"}, &out, &out); code != 2 || !strings.Contains(out.String(), "lone-job, jobs") {
		t.Errorf("exit %d: %s", code, &out)
	}
}
