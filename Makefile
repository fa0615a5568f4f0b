.PHONY: test lint tidy new-app dist

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
CLI = $(CURDIR)/bin/onceward
NEW_APP = .onceward/new-app
# Whatever needs a library that apps do not is a module of its own.
MODULES = . brokers bench examples/thumbnails internal/tools/ops/dashboard/browsertest

# Everything, with the race detector. Azurite is installed through npm on first
# use. A test whose server is missing says so and is skipped, unless CI=true.
# Vet is part of lint. Three packages at a time keep two cores busy while servers start.
# Much of a run is the compiler's garbage collector, and by default each program
# that has the race detector sleeps for a second as it exits.
test: export GOGC ?= 400
test: export GORACE ?= atexit_sleep_ms=0
test:
	go run ./internal/tools/local/azurite/install
	for module in $(MODULES); do go -C $$module test -race -vet=off -p 3 ./... || exit; done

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
