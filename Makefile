.PHONY: test test-race test-explorers test-brokers test-needs test-large test-programs azurite matrix tutorial lint tidy new-app dist

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
CLI = $(CURDIR)/bin/onceward
NEW_APP = .onceward/new-app
# Whatever needs a library that apps do not is a module of its own. Apps import the first two.
MODULES = . brokers $(PROGRAMS)
PROGRAMS = bench examples/thumbnails internal/tools/ops/dashboard/browsertest

# Go compiles every dependency again for each set of flags, and that is most of a first run. So whatever
# the checks build without the race detector gets the flags of a release, which they need in any case.
# No check uses a debugger. Much of the compiler's own time goes to its garbage collector.
CHECKS = test test-large test-programs azurite lint matrix tutorial
$(CHECKS): export GOFLAGS := $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false -ldflags=-w
$(CHECKS): export CGO_ENABLED = 0
$(CHECKS): export GOGC ?= 400
# By default each program that has the race detector sleeps for a second as it exits.
$(CHECKS): export GORACE ?= atexit_sleep_ms=0

# These count the requests of many thousands of jobs, which takes ten times as long with the race detector.
LARGE = TestBacklogIsPaced|TestManyLimitKeysCostNoMore|TestLargeBacklogIsNotReadAgainByEverySweep

# Vet is part of lint. Three packages at a time keep two cores busy while servers start.
TEST_FLAGS = -vet=off -p 3 -skip '$(LARGE)'
# The race detector needs cgo, but the apps that tests build do not. It is left out of SQLite's translated C,
# whose databases and caches lie outside Go's heap, where the detector does not look. The driver is still watched.
# The detector's checks of unsafe pointers are off, because they are slow and Onceward has such a pointer only on Windows.
RACE_TEST = env CGO_ENABLED=1 go test -race -trimpath=false -exec 'env CGO_ENABLED=0' \
	-gcflags='all=-d=checkptr=0 -dwarf=false' -gcflags='modernc.org/sqlite/lib=-race=false -dwarf=false' $(TEST_FLAGS)

# These packages' tests mostly explore faults one step at a time, which the race detector makes five times slower.
# A full run leaves it out of only three, whose library code other tests run with it.
EXPLORERS = ./oncetest ./internal/engine/datatest ./examples/...
ifneq ($(FULL),true)
EXPLORERS := ./internal/engine $(EXPLORERS) ./internal/engine/flowtest ./handlers/...
SIZE = -short
endif
OTHERS = $(filter-out $(shell go list -e $(EXPLORERS)),$(shell go list -e ./...))

# Go starts packages in the order given, and a slow one that came last would leave a core idle.
SLOW_TOOL = ./internal/tools/local/dev

# Runs a command whose tests all use one Azurite and one PostgreSQL, in place of one for each package.
SHARE = go run ./internal/testkit/testenv/share

# The framework, its tools, the brokers and the apps. A test whose server is missing says so and is skipped,
# unless CI=true. FULL=true runs every test at its full size, and more of them with the race detector.
test: test-needs
	$(SHARE) $(MAKE) --no-print-directory -j3 test-race test-explorers test-brokers

test-race:
	@$(RACE_TEST) $(SIZE) $(SLOW_TOOL) $(OTHERS)

test-explorers:
	go test $(TEST_FLAGS) $(SIZE) $(EXPLORERS)

test-brokers:
	cd brokers && $(RACE_TEST) $(SIZE) ./...

# Tests download nothing, and one reads the dependencies that only Windows needs.
test-needs: azurite
	go mod download

test-large:
	go test -vet=off -run '$(LARGE)' ./internal/engine/flowtest ./internal/engine/datatest

# The benchmarks' own tests, the thumbnails example, and the dashboard in a browser. With the race
# detector, their libraries would all be compiled a second time.
test-programs: azurite
	for module in $(PROGRAMS); do go -C $$module test $(TEST_FLAGS) ./... || exit; done

# Installs Azurite through npm, unless it is there already.
azurite:
	go run ./internal/tools/local/azurite/install

matrix:
	go -C bench run ./matrix -quick

tutorial:
	.ci/tutorial

# With -trimpath two checkouts have the same keys in the linter's cache, but a cached finding names its file by
# full path. If that file has gone, so has its nolint comment. So each checkout has a cache of its own.
lint: export GOLANGCI_LINT_CACHE = $(shell go env GOCACHE)-lint$(CURDIR)
lint: new-app
	for module in $(MODULES); do go -C $$module mod tidy -diff && (cd $$module && $(GOLANGCI_LINT) run ./...) || exit; done
	$(CLI) lint ./...
	cd examples/thumbnails && $(CLI) lint ./...
	go -C $(NEW_APP) mod tidy -diff

# Tidies every module, and the go.mod that "onceward new" writes. Run it after any change to requirements.
tidy:
	for module in $(MODULES); do go -C $$module mod tidy || exit; done
	$(MAKE) new-app
	go -C $(NEW_APP) mod tidy
	for file in go.mod go.sum; do cp $(NEW_APP)/$$file internal/tools/build/scaffold/app/$$file.txt || exit; done

new-app:
	go build -o $(CLI) ./cmd/onceward
	rm -rf $(NEW_APP)
	$(CLI) new $(NEW_APP) --module example.com/app

# The CLI's archives and their checksums, in release/. PLATFORMS=linux/amd64 builds just one.
dist:
	go run ./internal/tools/build/release $(PLATFORMS)
