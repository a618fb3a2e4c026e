PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-notebooks test-changed lint test-wheel resolve test-browser chromium test-gpu readme docs

demo: .venv/installed
	$(BIN)/textlinks demo

# Side by side, since mypy uses one core.
test: chromium
	$(MAKE) --no-print-directory --jobs=2 lint test-notebooks

test-notebooks: chromium
	FLAGS='browser $(FLAGS)' $(BIN)/python .ci/notebooks.py test

# Only the notebooks that are affected by what differs from the commit BASE.
BASE ?= HEAD
test-changed: chromium lint
	FLAGS='browser $(FLAGS)' $(BIN)/python .ci/notebooks.py test-changed $(BASE)

lint: .venv/installed-dev node_modules
	$(BIN)/python .ci/notebooks.py check
	$(BIN)/python .ci/notebooks.py links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/style.py
	$(BIN)/lint-imports --no-cache
	npm run --silent lint
	$(BIN)/mypy
	$(BIN)/python .ci/gpu_syntax.py

# A new user's installation: a wheel, the latest libraries, and the latest Python.
WHEEL_PYTHON ?= python3.15
test-wheel:
	$(PYTHON) .ci/check_wheel.py $(WHEEL_PYTHON)

resolve: .venv/installed-dev
	$(BIN)/python .ci/resolve.py

test-browser: chromium
	FLAGS=browser $(BIN)/python .ci/notebooks.py test $$(cd nbs && grep -rl '"#| browser' tests src --include '*.ipynb' --exclude-dir '.*')

node_modules: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

chromium: .venv/installed-dev
	.ci/chromium

# Installs nothing: the kernel's parts need only torch, Triton and PyG in $(PYTHON).
OUT ?= nbs/results
test-gpu:
	$(PYTHON) -m benchmarks.gpu -o $(OUT)

readme: .venv/installed-dev
	$(BIN)/python .ci/notebooks.py readme

# Needs quarto on the PATH. The site goes to _docs/. Several workers would contend for its database.
docs: .venv/installed-dev
	quarto --version
	rm -rf _proc
	touch README.md
	$(BIN)/nbdev-docs --n-workers 1

REQUIRE_PYTHON := import sys; sys.exit("Python 3.14 or later is needed: set PYTHON=" if sys.version_info < (3, 14) else 0)
.venv/installed: settings.ini constraints.txt
	$(PYTHON) -c '$(REQUIRE_PYTHON)'
	$(BIN)/python -c '$(REQUIRE_PYTHON)' 2> /dev/null || $(PYTHON) -m venv --clear .venv
	$(PIP) --editable .
	$(BIN)/textlinks install-gensim
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev,browser]'
	for name in clean export; do ln -sf nbdev-$$name $(BIN)/nbdev_$$name; done
	rm -f $(BIN)/nbdev_test
	echo '#!/bin/sh' > $(BIN)/nbdev_test
	echo 'exec "$(BIN)/python" "$(CURDIR)/.ci/nbdev_test.py" "$$@"' >> $(BIN)/nbdev_test
	chmod +x $(BIN)/nbdev_test
	touch $@
