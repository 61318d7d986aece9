# Only "lint" and the targets that use kind need more than Go.

GO_TEST_FLAGS ?=
# Many packages start a control plane: two at a time is what two cores can bear.
TEST := go test -p 2 -timeout 30m $(GO_TEST_FLAGS)
# One kind cluster at a time. Go cannot know that Docker changed, so no caching.
TEST_KIND := go test -p 1 -count 1 -timeout 40m $(GO_TEST_FLAGS)
# The packages, beside the Ginkgo suite, with tests that ask for kind.
DOCKER_PACKAGES ?= ./cmd/tenterhook ./harness/existing ./harness/kind ./suites/handwritten ./suites/parity

# A module of its own, which ./... leaves out.
EXAMPLE := examples/operator

BACKEND ?= local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
NODE_ARCHS ?= amd64 arm64

.PHONY: help build kubernetes test test-unit test-kind test-docker test-example test-upstream catalogue bench lint vet docs dist clean

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write bin/tenterhook
	go build -o bin/tenterhook ./cmd/tenterhook

# Fetching Kubernetes can take minutes, so it is done in the open, not inside a test.
kubernetes:
	go run ./cmd/tenterhook run healthy-admission $(if $(TENTERHOOK_KUBERNETES),--kubernetes $(TENTERHOOK_KUBERNETES))

test: kubernetes ## Run the unit tests, and the Ginkgo suite on the local back end
	TENTERHOOK_BACKEND=local $(TEST) ./...

# There is no such version, so a test that forgets to skip fails instead of downloading.
# Linking takes longer than the tests do, and Go skips it only for binaries that -o
# has kept. Their names must differ, which leaves out suites/replay: it needs a cluster.
test-unit: ## Run the tests that need no cluster
	TENTERHOOK_BACKEND=local TENTERHOOK_KUBERNETES=none go test -short -count 1 -p 4 -ldflags '-s -w' -o bin/test/ \
		$(GO_TEST_FLAGS) $$(go list ./... | grep -v /suites/replay)

test-kind: ## Run the Ginkgo suite on kind
	go mod download
	TENTERHOOK_BACKEND=kind hack/with-docker.sh $(TEST_KIND) ./suites

test-docker: kubernetes ## Run the other tests that need kind: parity, clean-up, an existing cluster
	go mod download
	TENTERHOOK_BACKEND=kind hack/with-docker.sh $(TEST_KIND) $(DOCKER_PACKAGES)

test-example: ## Drill the example operator, and three broken variants of it, on kind
	go -C $(EXAMPLE) mod download
	cd $(EXAMPLE) && ../../hack/with-docker.sh $(TEST_KIND) ./...

# The sandbox has no route out, so whatever downloads comes first. That includes the
# local back end's binaries, which the first test fetches and the second replays on.
test-upstream: export TENTERHOOK_UPSTREAM := $(CURDIR)/bin/upstream/
test-upstream: ## Diagnose and repair real Knative, Kueue and cert-manager
	CGO_ENABLED=0 GOOS=linux go build -C suites/upstream/testdata/knative -o "$$TENTERHOOK_UPSTREAM" tool
	CGO_ENABLED=0 GOOS=linux go build -C suites/upstream/testdata/kueue -o "$$TENTERHOOK_UPSTREAM" tool
	CGO_ENABLED=0 go build -C suites/upstream/testdata/cert-manager -o "$$TENTERHOOK_UPSTREAM" tool
	$(TEST_KIND) -parallel 10 -run TestCertManager ./suites/upstream
	hack/with-docker.sh $(TEST_KIND) -parallel 2 -skip TestCertManager ./suites/upstream

catalogue: build ## Run every scenario on BACKEND and KUBERNETES, with results in artifacts/
	mkdir -p artifacts
	$(if $(filter kind,$(BACKEND)),hack/with-docker.sh) bin/tenterhook run --backend $(BACKEND) \
		$(if $(KUBERNETES),--kubernetes $(KUBERNETES)) --junit artifacts/junit.xml --artifacts artifacts

bench: kubernetes ## Run the benchmarks
	go test -p 1 -timeout 60m -run '^$$' -bench . -benchmem $(GO_TEST_FLAGS) ./...

lint: ## Run golangci-lint, actionlint and shellcheck
	golangci-lint run --allow-serial-runners
	cd $(EXAMPLE) && golangci-lint run --allow-serial-runners
	actionlint
	shellcheck --external-sources .ci/run hack/*.sh hack/node/usr/local/bin/*

vet: ## Run go vet; set GOOS and GOARCH for another platform
	go vet ./...
	go -C $(EXAMPLE) vet ./...

docs: ## Regenerate the reference pages
	go generate ./...

dist: ## Write release archives to dist/; PLATFORMS=linux/amd64 for one
	NODE_ARCHS='$(NODE_ARCHS)' hack/dist.sh $(PLATFORMS)

clean: ## Remove what the other targets wrote
	rm -rf bin dist artifacts
