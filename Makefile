# Each target sets up its own virtual environment. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs notebooks test test-arviz-1 test-lowest lint lint-js benchmarks

demo: .venv/installed
	$(BIN)/ppl-topics demo

# The manual, the notebooks and the API reference as a site. A broken link or anchor fails it.
docs: .venv/installed-docs
	$(BIN)/python -m docs.site.gather
	rm -rf build/site
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs/site \
		--doctree-dir build/doctrees build/pages build/site
	@echo "Open build/site/index.html"

# Stores new outputs in the notebooks, which the site shows.
notebooks: .venv/installed-test
	$(BIN)/python -m docs.site.run_notebooks

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test-arviz-1: .venv-3.12/installed
	OMP_NUM_THREADS=1 .venv-3.12/bin/pytest tests/posterior/test_arviz.py

.venv-3.12/installed: pyproject.toml constraints.txt
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-3.12 --channel conda-forge \
		python=3.12 pip pytorch-cpu=2.13
	.venv-3.12/bin/pip install --quiet --constraint constraints.txt --editable . \
		'arviz>=1' h5netcdf h5py hypothesis pytest
	touch $@

# The tests that need no extra, with every dependency at its lower bound.
test-lowest: .venv-lowest/installed
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest --numprocesses auto --ignore tests/test_examples.py

.venv-lowest/installed: pyproject.toml
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-lowest --channel conda-forge \
		python=3.11 pip 'pytorch=2.6.0=cpu_generic*'
	sed -nE 's/^    "([^">]+)>=([0-9.]+)(,<[0-9.]+)?",$$/\1==\2/p' $< > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable . \
		hypothesis pytest pytest-xdist
	touch $@

lint: .venv/installed-test lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Node.js is needed only to check the report's JavaScript, so the rest works without it.
NODE_MAJOR := $(shell command -v npm >/dev/null && node -p 'parseInt(process.versions.node)')
ifeq ($(shell [ "0$(NODE_MAJOR)" -ge 20 ] && echo yes),yes)
lint-js: node_modules/.installed
	npm run --silent lint
else
lint-js:
	@echo "The report's JavaScript was not linted: that needs npm and Node.js 20 or newer."
endif

node_modules/.installed: package.json package-lock.json
	npm ci --loglevel error --ignore-scripts --no-audit --no-fund
	touch $@

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks --write

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-test .venv/installed-docs .venv/installed-benchmarks: .venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed
