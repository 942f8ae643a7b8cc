PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

INPUTS := pyproject.toml hatch_build.py constraints.txt $(wildcard src/glassformer/kernels/*.[ch])

.PHONY: demo tools test floors lint dist site benchmark

demo: $(VENV)/.has-package
	$(BIN)/glassformer translate "I love dogs."
	$(BIN)/glassformer explain "I love dogs."
	@echo "Now type your own sentences in the playground: $(BIN)/glassformer serve"

# What test, lint and dist need, in one go: every install compiles the kernels.
tools: $(VENV)/.has-test,lint,release
	touch $(addprefix $(VENV)/.has-,package test lint release)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# With the oldest release of each dependency that pyproject.toml admits
floors:
	$(PYTHON) -m venv --clear build/floors
	$(PYTHON) -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	    extras = project["optional-dependencies"]; \
	    print(*(x.split(",")[0].replace(">=", "==") for x in project["dependencies"] + extras["xlsx"] + extras["image"] + extras["audio"]), sep="\n")' > build/floors.txt
	build/floors/bin/python -m pip install --quiet --constraint build/floors.txt --editable '.[test]'
	build/floors/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

dist: $(VENV)/.has-release
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*
	$(if $(filter Linux,$(shell uname)),$(BIN)/auditwheel show dist/*.whl)

site: $(VENV)/.has-package
	$(BIN)/python recipes/build_site.py build/site

lint: $(VENV)/.has-lint node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

benchmark: $(VENV)/.has-test
	$(if $(DATA),,$(error Name the data: make benchmark DATA=folder))
	$(BIN)/python benchmarks/training.py --data $(DATA)
	$(BIN)/python benchmarks/decoding.py --data $(DATA)
	$(BIN)/python benchmarks/encoders.py --data $(DATA)

node_modules/.installed: package.json
	$(if $(shell command -v npm),,$(error Checking the page's scripts needs Node.js 18 or later and npm))
	npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("glassformer needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: $(INPUTS) | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.has-%: $(INPUTS) | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
