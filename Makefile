PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
FLOORS ?= .venv-floors
FLOORS_PYTHON ?= python3.12
WHEELS := dist/wheels
WHEELS_PYTHON ?= 3.12
# What a machine with torch, transformers and the usual scientific packages still lacks. Workbooks need the third
# line, and CHAT transcripts the fourth.
BROUGHT := chardet concept-erasure ftfy ruamel.yaml tenacity wcwidth
BROUGHT += annotated-types pydantic pydantic_core typing-inspection typing_extensions
BROUGHT += et_xmlfile openpyxl
BROUGHT += pylangacq rustling

# The tests start many interpreters, and with this set each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart test quick lint site docs benchmark requirements floors floors-env wheels gpu

install: $(READY)

$(READY): requirements.txt pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q src
	touch $@

quickstart: $(READY)
	$(BIN)/deconfound run specs/quickstart.yaml

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# For everyday work: all but the slow tests and the end-to-end ones.
quick: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" --ignore tests/end_to_end

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site. A link that leads nowhere fails it.
site: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . dist/manual
	cp dist/manual/README.html dist/manual/index.html

# The tests on the lowest versions that pyproject.toml allows. With torch's CUDA build, that takes several GB.
floors: floors-env
	$(FLOORS)/bin/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

floors-env:
	test -x $(FLOORS)/bin/uv || { $(FLOORS_PYTHON) -m venv $(FLOORS) && $(FLOORS)/bin/pip install --quiet uv; }
	$(FLOORS)/bin/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct --extra dvc pyproject.toml > $(FLOORS)/floors.txt
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --compile-bytecode -r $(FLOORS)/floors.txt --editable '.[dev]'

# For a GPU machine with no network, which runs from the source tree (docs/gpus.md).
wheels:
	rm -rf $(WHEELS)
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --python-version $(WHEELS_PYTHON) --dest $(WHEELS) \
		$(foreach libc,2_34 2_28 2_17,--platform manylinux_$(libc)_x86_64) --platform manylinux2014_x86_64 \
		--constraint requirements.txt $(BROUGHT)

dist/site: $(wildcard $(WHEELS)/*.whl)
	rm -rf $@ && mkdir -p $@
	for wheel in $^; do $(PYTHON) -m zipfile --extract $$wheel $@ || exit; done

# The GPU tests and the GPU benchmark. It installs nothing: with no .venv, it uses $(PYTHON) and the wheels.
ifeq ($(wildcard $(READY)),)
gpu: dist/site
	PYTHONPATH="$(CURDIR)/src:$(CURDIR)/dist/site" $(PYTHON) benchmarks/gpu.py $(ARGS)
else
gpu:
	$(BIN)/python benchmarks/gpu.py $(ARGS)
endif

# The files that are generated from the spec's models and from docs/benchmark.csv. A test fails when they are stale.
docs: $(READY)
	$(BIN)/deconfound schema > specs/schema.json
	$(BIN)/python docs/spec_page.py > docs/spec.md
	$(BIN)/python docs/interface_pages.py
	$(BIN)/python -m benchmarks.remedies
	$(BIN)/python -m benchmarks.papers

# Runs what is missing of the open benchmark, and rewrites its figures and its page.
benchmark: $(READY)
	$(BIN)/dvc repro compare
	$(BIN)/python -m benchmarks.remedies results/benchmark/*/

# Run after `.venv/bin/pip install --upgrade -e '.[dev]'`. CUDA's packages differ by machine, so torch picks them.
requirements:
	{ head -n 1 requirements.txt; $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip \
		--exclude setuptools | sed -E '/^(nvidia|cuda|triton)/d; s/\+.*//'; } > requirements.new
	mv requirements.new requirements.txt
