# `make help` lists the targets.
#
# Tests find the product in build/: bin/ws-ckpt, the Python packages in venv/ and the npm package in node/.
# `make dev` puts a debug build of the checkout there, and `make test` the packages of `make dist`.

PYTHON ?= python3
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
VENV := build/venv
PIP := $(VENV)/bin/pip --quiet --disable-pip-version-check
NPM := npm --ignore-scripts --no-audit --no-fund --loglevel=error
DYLIB := $(if $(filter Darwin,$(shell uname -s)),dylib,so)
SOURCES := Cargo.toml Cargo.lock LICENSE $(shell find core bindings-node bindings-python openclaw-plugin hermes-plugin \
	\( -name node_modules -o -name dist -o -name build -o -name 'test*' -o -name __pycache__ \) -prune -o \
	-type f ! -name '*.node' ! -name '*.so' ! -name index.d.ts ! -path '*.egg-info/*' -print)

.NOTPARALLEL:
.PHONY: help demo dist tarballs sdist dev test test-slow soak fuzz lint format bench clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 18

demo: ## build the command, then save, wreck and restore a copy of docs/
	cargo build --locked -p ws-ckpt
	PATH="$(abspath $(TARGET_DIR))/debug:$$PATH" docs/demo.sh docs

$(VENV)/.build-tools: packaging/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) install -r $<
	touch $@

$(VENV)/.%-tools: $(VENV)/.build-tools
	$(PIP) install -r $(filter %.txt,$^)
	touch $@
$(VENV)/.test-tools: tests/requirements.txt
$(VENV)/.bench-tools: tests/bench/requirements.txt

NODE_TOOLS := node_modules/.package-lock.json openclaw-plugin/node_modules/.package-lock.json
$(NODE_TOOLS): %node_modules/.package-lock.json: %package-lock.json
	cd ./$* && $(NPM) ci

dist: build/.dist ## build the two wheels and the two npm tarballs into dist/
BUILT := build/ws-ckpt $(addprefix dist/,ws-ckpt-$(VERSION).tgz ws-ckpt-openclaw-$(VERSION).tgz ws_ckpt-*.whl ws_ckpt_hermes-*.whl)
.PHONY: something-is-missing
build/.dist: $(SOURCES) $(foreach file,$(BUILT),$(if $(wildcard $(file)),,something-is-missing)) | $(VENV)/.build-tools $(NODE_TOOLS)
	$(VENV)/bin/python packaging/sync_version.py
	node bindings-node/build.mjs --release --locked -p ws-ckpt -p ws-ckpt-node
	rm -rf dist && mkdir dist
	cd bindings-python && ../$(VENV)/bin/maturin build --release --locked --out ../dist
	$(VENV)/bin/python -m build --quiet --wheel --outdir dist hermes-plugin
	$(MAKE) tarballs
	install $(TARGET_DIR)/release/ws-ckpt build/ws-ckpt
	touch $@

# They take every addon in bindings-node/, so a release can gather those of all platforms there first.
tarballs: $(NODE_TOOLS)
	cd bindings-node && cp ../LICENSE . && $(NPM) pack --pack-destination ../dist && rm LICENSE
	cd openclaw-plugin && $(NPM) run pack

sdist: $(VENV)/.build-tools ## build the two Python source packages into build/sdist/
	rm -rf build/sdist
	cd bindings-python && ../$(VENV)/bin/maturin sdist --out ../build/sdist
	$(VENV)/bin/python -m build --quiet --sdist --outdir build/sdist hermes-plugin

build/.installed: build/.dist
	rm -rf build/bin build/node $(VENV)/lib/*/site-packages/checkout.pth
	mkdir build/bin build/node
	cp build/ws-ckpt build/bin/
	$(PIP) install --force-reinstall --no-deps dist/*.whl
	cd build/node && echo '{}' > package.json && $(NPM) install ../../dist/ws-ckpt-$(VERSION).tgz
	touch $@

dev: $(VENV)/.test-tools $(NODE_TOOLS) ## put a debug build in build/, for running single tests
	rm -f build/.installed
	node bindings-node/build.mjs --workspace
	install $(TARGET_DIR)/debug/libws_ckpt_python.$(DYLIB) bindings-python/python/ws_ckpt/_native.abi3.so
	$(VENV)/bin/python tests/link_checkout.py

test: $(VENV)/.test-tools build/.installed lint ## build, lint and run the tests
	tests/system-tools.sh acl btrfs-progs chromium exfat-fuse exfatprogs fonts-noto-cjk git rpm rsync xfsprogs
	cargo test --locked -p ws-ckpt
	node --test bindings-node/test/*.test.js
	cd openclaw-plugin && npm test
	$(VENV)/bin/pytest -m 'not slow' $(ARGS)

test-slow: $(VENV)/.test-tools build/.installed ## run the heavy tests: older hosts, installs from git, the Linux source tree, a 10 GiB file
	$(VENV)/bin/pytest -m slow $(ARGS)

soak: $(VENV)/.test-tools build/.installed ## kill -9 at 10,000 random moments; KILLS and SEED change that
	KILLS=$(or $(KILLS),10000) $(VENV)/bin/pytest -s tests/reliability/test_kills.py -k random_moments

fuzz: ## fuzz each parser for 90 seconds, with cargo-fuzz; ARGS names the targets
	fuzz/run.sh $(ARGS)

# tsc needs the addon's generated types, from either kind of build.
bindings-node/index.d.ts:
	$(MAKE) dev

lint: $(VENV)/.test-tools $(NODE_TOOLS) bindings-node/index.d.ts ## check formatting, lints and types
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/src/*.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked -p ws-ckpt --no-default-features --features fuzzing -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc -p bindings-node
	cd openclaw-plugin && npm run check

format: $(VENV)/.test-tools $(NODE_TOOLS) ## format all code
	cargo fmt
	rustfmt --edition 2024 fuzz/src/*.rs
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format
	node_modules/.bin/biome check --write

bench: $(VENV)/.test-tools $(VENV)/.bench-tools build/.installed ## compare with peers; ARGS=--help shows the options
	tests/system-tools.sh btrfs-progs git xz-utils
	PYTHONPATH=tests $(VENV)/bin/python -m bench $(ARGS)

clean: ## remove all that was built, but for the downloads in .cache/
	rm -rf build dist $(TARGET_DIR) fuzz/target node_modules openclaw-plugin/node_modules openclaw-plugin/dist
	rm -f bindings-node/*.node bindings-node/index.d.ts bindings-python/python/ws_ckpt/*.so

include packaging/install.mk
