# Tools and build output live outside the checkout, so that every clone shares them.
KCLUSTER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kcluster
CARGO_TARGET_DIR ?= $(KCLUSTER_CACHE)/target
PYTHON ?= python3
PYTEST_ARGS ?=
BENCH_ARGS ?=
AWS_ARGS ?=
BIN_DIR ?= $(HOME)/.local/bin

NAME := terraform-provider-kcluster
# On Linux a release is static, so that it runs whatever C library a machine has.
STATIC_TARGET := $(if $(filter Linux,$(shell uname -s)),$(shell uname -m)-unknown-linux-musl)
RELEASE_PROFILE ?= $(if $(STATIC_TARGET),dist,release)
RELEASE_BINARY := $(CARGO_TARGET_DIR)/$(if $(STATIC_TARGET),$(STATIC_TARGET)/)$(RELEASE_PROFILE)/$(NAME)
VENV := $(KCLUSTER_CACHE)/venv-$(firstword $(shell cksum acceptance-tests/requirements.txt))
# The commit from which the soak tier upgrades running clusters.
RELEASED := ac44ce4
RUN := $(VENV)/bin/python

export KCLUSTER_CACHE CARGO_TARGET_DIR
export KCLUSTER_BINARY ?= $(CARGO_TARGET_DIR)/debug/$(NAME)
export KCLUSTER_RELEASED_BINARY ?= $(KCLUSTER_CACHE)/released-$(RELEASED)/$(NAME)
export PYTHONPATH := $(CURDIR)/acceptance-tests
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

.PHONY: help build tools demo bed lint reference install release package bench
.PHONY: lab-image test test-lab test-packets test-soak test-sweep test-package test-localstack test-upstream
.PHONY: test-aws sweep-aws
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 17

# With the tests, whose dependencies would otherwise have the AWS SDK built a second time.
build: ## Build the provider for tests
	cargo build --locked --all-targets

$(VENV)/installed:
	$(PYTHON) -m venv --clear $(VENV)
	$(RUN) -m pip install --quiet --requirement acceptance-tests/requirements.txt
	touch $@

tools: $(VENV)/installed ## Install the pinned test tools into the cache
	@$(RUN) -m bed.tools >/dev/null
	@$(RUN) -m bed.iam_simulate.program

demo: tools build ## Apply the GovCloud example on the test bed, plan again, and destroy it
	@$(RUN) -m bed.demo

bed: tools build ## Open a shell in which tofu and terraform work against the test bed
	@$(RUN) -m bed.demo --shell

test: tools build ## Run the unit, property and acceptance tests
	cargo test --locked
	$(RUN) -m pytest --numprocesses 4 -m 'not soak' $(PYTEST_ARGS)

lab-image: tools
	$(RUN) -m lab.image

test-lab: lab-image build ## Boot instances in namespaces and run their user data (Linux, root, cgroup v1)
	$(RUN) -m pytest acceptance-tests/tests/lab_tier -m 'not soak' $(PYTEST_ARGS)

test-packets: tools build ## Hold the preflight checks to real packets between namespaces (Linux, root, nftables)
	$(RUN) -m pytest acceptance-tests/tests/packet_tier -m 'not soak' $(PYTEST_ARGS)

# From git, into the cache. It shares the target directory, so it comes before `build`, which puts today's program back.
# A profile setting of its own keeps cargo from taking the output of one commit's build.rs for the other's.
$(KCLUSTER_RELEASED_BINARY):
	mkdir -p "$(@D)"
	git archive $(RELEASED) | tar -x -C "$(@D)"
	cd "$(@D)" && cargo build --locked --all-targets --config profile.dev.package.$(NAME).debug=1
	cp "$(CARGO_TARGET_DIR)/debug/$(NAME)" "$@"

test-soak: tools $(KCLUSTER_RELEASED_BINARY) build ## Upgrade, break, restore and resize clusters in the lab (as test-lab), then test-upstream and test-sweep; not in CI
	$(RUN) -m lab.image --soak
	$(RUN) -m pytest acceptance-tests/tests/soak_tier $(PYTEST_ARGS)
	$(if $(PYTEST_ARGS),,$(RUN) -m pytest acceptance-tests/tests/lab_tier -m soak)
	$(if $(PYTEST_ARGS),,$(RUN) -m pytest --numprocesses 2 acceptance-tests/tests/packet_tier -m soak)
	$(if $(PYTEST_ARGS),,$(RUN) -m pytest --numprocesses 2 -m soak)
	$(if $(PYTEST_ARGS),,MODEL_SEEDS=10 $(RUN) -m pytest --numprocesses 2 acceptance-tests/tests/planning/test_model.py)
	$(if $(PYTEST_ARGS),,$(MAKE) --no-print-directory test-upstream)
	$(if $(PYTEST_ARGS),,NODEADM="$${NODEADM:-$$($(RUN) -m upstream.programs nodeadm)/nodeadm}" $(MAKE) --no-print-directory test)
	$(if $(PYTEST_ARGS),,$(MAKE) --no-print-directory test-sweep)

test-upstream: tools $(KCLUSTER_RELEASED_BINARY) build ## Have the real Karpenter and nodeadm judge what the provider makes (Linux, Go)
	$(RUN) -m upstream $(RUN) -m pytest acceptance-tests/tests/upstream_tier $(PYTEST_ARGS)
	$(if $(PYTEST_ARGS),,KARPENTER_MINOR=1.15 $(RUN) -m upstream $(RUN) -m pytest acceptance-tests/tests/upstream_tier -k karpenter)

test-sweep: tools build ## Inject each fault at each writing call
	$(RUN) -m pytest acceptance-tests/tests/sweep_tier --numprocesses 4 --maxschedchunk 1 $(PYTEST_ARGS)

bench: tools release ## Measure a release beside hashicorp/aws (Linux; BENCH_ARGS=--help)
	@KCLUSTER_BINARY="$(RELEASE_BINARY)" $(RUN) -m bench $(BENCH_ARGS)

lint: tools ## Run the formatters' checks and the linters
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	"$$($(RUN) -m bed.tools)/shellcheck" .ci/run $$(find crates acceptance-tests -name '*.sh')
	"$$($(RUN) -m bed.tools)/tofu" fmt -check -recursive examples acceptance-tests/bench
	$(RUN) -m ruff format --check
	$(RUN) -m ruff check
	$(RUN) -m mypy
	PATH="$$($(RUN) -m bed.tools):$$PATH" "$$($(RUN) -m bed.tools actionlint==1.7.12)/actionlint" .github/workflows/*.yml

reference: tools build ## Write the reference pages in docs/ from the schema
	$(RUN) scripts/reference.py

# For this machine alone, so it needs no musl.
install: ## Build the provider, optimised, and put it where tofu and terraform find it
	cargo build --locked --release
	mkdir -p "$(BIN_DIR)"
	installed="$$("$(CARGO_TARGET_DIR)/release/$(NAME)" install)" && ln -sf "$$installed" "$(BIN_DIR)/$(NAME)"

release: ## Build the provider for other machines (on Linux, statically)
ifdef STATIC_TARGET
	@test -d "$$(rustc --print target-libdir --target $(STATIC_TARGET))" || \
		{ echo "A static build needs Rust's musl target: rustup target add $(STATIC_TARGET)" >&2; exit 1; }
	@command -v musl-gcc >/dev/null || \
		{ echo "A static build needs musl-gcc: apt-get install musl-tools" >&2; exit 1; }
endif
	cargo build --locked --profile $(RELEASE_PROFILE) $(STATIC_TARGET:%=--target %)

package: release ## Write the release's archive, checksums and registry manifest into dist/
	$(PYTHON) scripts/package.py --check-static dist "$(RELEASE_BINARY)"

test-package: tools package ## Install from that archive and with cargo, and apply an example (Linux; not in CI)
	$(RUN) -m pytest acceptance-tests/tests/package_tier $(PYTEST_ARGS)

test-localstack: tools build ## Run lifecycles on LocalStack's free edition (Linux), or on the one at LOCALSTACK_ENDPOINT
	$(RUN) -m bed.localstack $(RUN) -m pytest acceptance-tests/tests/localstack_tier $(PYTEST_ARGS)

# Only from the command line, so that no variable in the environment chooses an account.
given = $(if $(filter command line,$(origin $(2))),--$(1)='$($(2))')
ON_AWS = $(RUN) -m account $(call given,account,ACCOUNT) $(call given,region,REGION)

test-aws: tools build ## Test on a real account, at a cost: ACCOUNT=ID REGION=REGION CIDR=YOUR.ADDRESS/32 (AWS_ARGS=--help)
	@$(ON_AWS) $(call given,allowed-cidr,CIDR) $(AWS_ARGS)

sweep-aws: tools ## Remove what a run of test-aws left: ACCOUNT=ID REGION=REGION RUN_ID=ID
	@$(ON_AWS) --sweep='$(RUN_ID)'
