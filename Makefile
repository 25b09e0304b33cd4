# make demo, make test, make lint and make package install the tools that they need, and print what they install.

TOOLS := $(CURDIR)/bin/tools
ROOT := $(filter 0,$(shell id -u))
MODULES := . examples/controller

VERSION = $(shell hack/version)
PREFIX = /usr/local
DIST = dist
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

# Released binaries need -trimpath. Using it everywhere lets all targets share one build cache.
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS 2>/dev/null)) -trimpath

.PHONY: build install uninstall package demo test unit e2e lint generate protos check-generated compile cross bench bench-peak fault-test fleet-test vm-test simulate soak sweep false-alarms fuzz clean

# gRPC's debug pages use text/template, which makes the linker keep every exported method: 7 MB of the daemon.
build:
	CGO_ENABLED=0 go build -tags grpcnotrace -ldflags '-X github.com/keelson-project/keelson/internal/base/version.version=$(VERSION)' -o bin/ ./cmd/...

# Only the copying runs as root, so root does not need Go.
install: build
	rm -rf bin/share
	CGO_ENABLED=0 go run ./hack/manual bin/keelsond bin/share bin/keelson bin/keelsond
	$(if $(ROOT)$(DESTDIR),,sudo) hack/package/install install "$(PREFIX)" "$(DESTDIR)"

uninstall:
	$(if $(ROOT)$(DESTDIR),,sudo) hack/package/install uninstall "$(PREFIX)" "$(DESTDIR)"

package: $(TOOLS)/nfpm
	CGO_ENABLED=0 go run ./hack/package -nfpm "$(TOOLS)/nfpm" -o "$(DIST)" -version '$(VERSION)' -date $(SOURCE_DATE_EPOCH) $(PLATFORMS)

# Only the demo itself runs as root, so root does not need Go.
demo: build
	CGO_ENABLED=0 go build -o bin/demo ./hack/demo
	$(if $(ROOT),,sudo) env KEELSON_BIN="$(CURDIR)/bin" PATH="$$PATH" bin/demo

test: unit
ifneq ($(ROOT)$(CI),)
	@$(MAKE) --no-print-directory e2e
else
	@echo "The end-to-end tests were not run: they start the real kubelet in a sandbox, which needs root."
	@echo 'To run them: sudo env "PATH=$$PATH" make e2e'
endif

# The race detector would make the simulation nine times slower.
unit:
	@hack/need-cc
	set -e; for module in $(MODULES); do CGO_ENABLED=1 go -C $$module test -race -skip '^TestSimulation$$' ./...; done
	@$(MAKE) --no-print-directory simulate RUNS=300

# Packages run one at a time, because each one boots its own test hosts.
e2e: $(TOOLS)/nfpm
	CGO_ENABLED=0 go run ./hack/provision
	CGO_ENABLED=0 go test -tags e2e -count 1 -p 1 -parallel 8 -timeout 30m $$(dirname $$(grep -rl '^//go:build.* e2e' internal) | sort -u | sed 's|^|./|')

# `make e2e` plants only some of these faults, and `make vm-test` the wrong clock.
fault-test:
	CGO_ENABLED=0 go test -tags e2e,faults -count 1 -v -parallel 4 -timeout 30m -run '^TestTheStatusNamesEveryFault$$' ./internal/test/e2e

# These need eight more nodes. Beside the other end-to-end tests, they would overload two cores.
fleet-test:
	CGO_ENABLED=0 go test -tags e2e,fleet -count 1 -timeout 30m -run '^(TestAFleetOfFiveNodes|TestRolloutsThatGoWrong)$$' ./internal/test/e2e

# An unfinished run resumes. CONTAINERD=2 and TESTS='TestA TestB/subtest' choose what to run.
vm-test: CONTAINERD = 1.7 2
vm-test: $(TOOLS)/nfpm
	hack/vm-test '$(CONTAINERD)' $(TESTS)

lint: $(TOOLS)/golangci-lint
	set -e; for module in $(MODULES); do (cd $$module && $(TOOLS)/golangci-lint run ./... && go mod tidy -diff); done

# Without -update, these same tests fail if the generated files are out of date.
generate: protos
	CGO_ENABLED=0 go test ./internal/test/surface -count 1 -update
	CGO_ENABLED=0 go test ./pkg/agent -count 1 -run TestTheManualsGraph -update

protos: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc
	cd api && export PATH="$(TOOLS):$$PATH" && buf lint && buf format --write && buf generate

# This compares with a copy and not with git, so it also works in a source tree that has no history.
check-generated:
	rm -rf bin/_api-before && mkdir -p bin && cp -R api bin/_api-before
	@$(MAKE) --no-print-directory protos
	diff -ru bin/_api-before api; status=$$?; rm -rf bin/_api-before; exit $$status

compile:
	CGO_ENABLED=0 go build ./...

cross:
	set -e; for os in darwin windows; do CGO_ENABLED=0 GOOS=$$os go build -o bin/$$os/ ./cmd/keelson ./pkg/...; done

# The benchmarks in the last line take minutes, so they run once.
bench: E2E = CGO_ENABLED=0 go test -tags e2e -run '^$$' -p 1 -timeout 1h
bench:
	CGO_ENABLED=0 go test -run '^$$' -bench . -p 1 ./pkg/machineconfig ./pkg/kubelet ./internal/workflow/apply
	$(E2E) -benchtime 15x -bench 'Render|Scaling|Edit|Restart|Change|Rollback|Get|Watchers' ./internal/test/e2e/talos ./internal/test/e2e
	$(E2E) -benchtime 7x -bench Join ./internal/test/e2e
	$(E2E) -benchtime 1x -bench 'Idle|MemoryOfPods|Growth|Fleet' ./internal/test/e2e -idle.for 6m

# Configs at the size limit. SHAPE=env runs only one of them.
bench-peak:
	CGO_ENABLED=0 go test -tags e2e -run '^$$' -timeout 0 -benchtime 1x -bench 'PeakMemory/$(SHAPE)' ./internal/test/e2e

# Simulates rollouts with faults. The runs have the seeds from SEED on.
simulate: SEED = 1
simulate: RUNS = 10000
simulate:
	CGO_ENABLED=0 go test -C internal/controllers/nodepatch -count 1 -timeout 0 -run '^TestSimulation$$' -simulate.seed $(SEED) -simulate.runs $(RUNS)

# Set SEED, STEPS and RUNNER to repeat a failed run.
soak: FOR = 10m
soak: SEED := $(shell date +%s)
soak: STEPS = 0
soak:
	CGO_ENABLED=0 go test -tags e2e -count 1 -v -parallel 2 -timeout 0 -run '^TestSoak$$/$(RUNNER)' ./internal/test/e2e -soak.for $(FOR) -soak.seed $(SEED) -soak.steps $(STEPS)

# A repeated sweep resumes from RESULTS. ONLY=7,12 or ONLY=harm repeats changes.
sweep false-alarms: SWEEP = CGO_ENABLED=0 go test -C internal/test/e2e/sweep -tags sweep -count 1 -v -parallel 5 -timeout 0
sweep false-alarms: SEED = 1
sweep: CHANGES = 1000
sweep: HOSTS = 8
sweep: RESULTS = bin/sweep-$(SEED).jsonl
sweep:
	$(SWEEP) -run '^TestSweep$$' -sweep.seed $(SEED) -sweep.changes $(CHANGES) -sweep.hosts $(HOSTS) -sweep.results '$(abspath $(RESULTS))' -sweep.only '$(ONLY)'

false-alarms:
	$(SWEEP) -run '^TestFalseAlarms$$' -sweep.seed $(SEED)

fuzz:
	go test -run '^$$' -fuzz FuzzLoad -fuzztime 2m -fuzzminimizetime 1s ./pkg/machineconfig
	go test -run '^$$' -fuzz FuzzBuild -fuzztime 2m -fuzzminimizetime 1s ./pkg/kubelet

clean:
	rm -rf bin dist

$(TOOLS)/%: hack/tools/go.mod
	@echo "Building $* into bin/tools, at the version in hack/tools/go.mod"
	CGO_ENABLED=0 go -C hack/tools build -o $@ $$(go -C hack/tools list tool | grep '/$*$$')
	@touch $@
