VERSION ?= 0.1.0
COMMIT  ?= $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
PREFIX  ?= /usr/local

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= bin/tools/$(GOLANGCI_LINT_VERSION)/golangci-lint

STAMP := github.com/pannier-io/pannier/internal/version
BUILD := go build -ldflags '-s -w -X $(STAMP).number=$(VERSION) -X $(STAMP).commit=$(COMMIT)'

# Only the race detector needs a C compiler.
export CGO_ENABLED := 0

.PHONY: build install test lint demo sim model bench bench-failover dist test-package clean help

build: ## Write the static binary bin/pannier
	$(BUILD) -o bin/pannier .

install: build ## Copy it to PREFIX/bin
	install -D -m 0755 bin/pannier '$(DESTDIR)$(PREFIX)/bin/pannier'

test: ## Run every test; RACE=1 adds the race detector
	$(if $(RACE),CGO_ENABLED=1) go test $(if $(RACE),-race) -count=1 -timeout 30m $(TESTFLAGS) ./...
ifdef RACE
# The simulation has one thread, and plays only a few histories under the race detector.
# A change of address would trip it inside Raft.
	go test -count=1 -timeout 30m -run 'Simulation|ChangeItsAddress' ./nomad ./nomad/volumewatcher
endif

lint: $(GOLANGCI_LINT) ## Run golangci-lint, which includes gofmt and go vet
	$(GOLANGCI_LINT) run ./...

bin/tools/%/golangci-lint:
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

demo: build ## Move a volume across a five-agent cluster; KEEP=1 leaves it up
	@go build -o bin/demo ./e2e/demo
	@bin/demo -bin bin/pannier $(if $(KEEP),-keep)

HISTORIES ?= 100000
sim: ## Simulate HISTORIES fault histories; SEED=n replays one
	PANNIER_SIM_HISTORIES=$(HISTORIES) PANNIER_SIM_SEED=$(SEED) go test -count=1 -timeout 0 -run Simulation ./nomad/...

LEASE_HISTORIES ?= 1000000
model: ## Check the lease: its whole Promela model (needs spin and gcc), and LEASE_HISTORIES histories; SEED=n replays one
	PANNIER_TEST_NO_SKIP=1 PANNIER_MODEL_TOGETHER=1 PANNIER_SIM_HISTORIES=$(LEASE_HISTORIES) PANNIER_SIM_SEED=$(SEED) \
		go test -count=1 -timeout 0 -v -run '$(if $(SEED),LeaseSimulation$$,Model|LeaseSimulation)' ./structs/witness

bench: build bench-failover ## Measure failover and scale; PEER=path also compares with another binary (needs root and iproute2)
	go run ./e2e/bench -bin bin/pannier $(BENCHFLAGS)
	$(if $(PEER),go run ./e2e/bench/peer -bin bin/pannier -peer '$(PEER)')

bench-failover: build ## Measure only the downtime after a machine dies
	PANNIER_TEST_BINARY='$(CURDIR)/bin/pannier' go test -run '^$$' -bench Failover -benchtime 1x ./e2e

PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
dist: ## Write tarballs, Debian packages and checksums to dist/
	@command -v dpkg-deb >/dev/null || { echo 'make dist needs dpkg-deb, from the dpkg package' >&2; exit 1; }
	rm -rf dist
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -trimpath -o dist/work/$$platform/pannier . || exit; \
	done
	packaging/pack '$(VERSION)' $(PLATFORMS)

test-package: ## Try the Debian package under systemd and cgroup v2, in QEMU (needs root and debootstrap)
	$(MAKE) dist PLATFORMS=linux_amd64
	packaging/try-in-vm dist/pannier_$(VERSION)_amd64.deb

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
