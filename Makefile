# Every target sets up what it needs in .venv. Only Python 3.11 or later and make are required.
PYTHON ?= python3
VENV ?= .venv
BENCH = $(VENV)/bench
CUDA = $(VENV)/cuda
CUDA_PYTHON ?= $(PYTHON)
ARCH ?= $(subst arm64,aarch64,$(shell uname -m))
WHEELS = dist/$(ARCH)
SOURCES = pyproject.toml hatch_build.py $(shell find src -name '*.py')
RUN = $(VENV)/bin/python
INSTALL = -m pip install --quiet --disable-pip-version-check
# Whole files go to one process, since the tests of a file share compiled kernels.
PYTEST = $(RUN) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: test test-wheel wheel test-bounds test-cuda test-fuzz test-sklearn test-scipy demo lint bench fuzz docs

test: $(VENV)/installed-test
	$(PYTEST) $(ARGS)

# A release wheel, for every CPU of this machine's kind. ARCH=aarch64 or x86_64 builds the other kind's,
# and ARCH=x86_64-macos or aarch64-macos a Mac's.
wheel: $(WHEELS)/built

test-wheel: $(WHEELS)/built
	PYTHON=$(PYTHON) .ci/test-wheel $(WHEELS)/*.whl

# On a copy with all kernels built at once, which takes half as long as compiling them one by one.
CHECKED = build/checked
test-bounds: $(VENV)/installed-test $(VENV)/installed-linker
	rm -rf $(CHECKED) && mkdir -p $(CHECKED) && cp -r src/nearwood $(CHECKED)
	NUMBA_BOUNDSCHECK=1 $(RUN) -m nearwood._compiler.build $(CHECKED)/nearwood/_built native
	NUMBA_BOUNDSCHECK=1 PYTHONPATH=$(CURDIR)/$(CHECKED) $(PYTEST) tests/contract tests/scan/test_scan.py \
		tests/core/test_relay.py tests/core/test_damaged_files.py \
		tests/tree/test_pairs.py tests/compiler/test_variants.py tests/dask/test_tree.py \
		tests/learn/test_learned_space.py::test_the_gradient_is_the_slope_of_the_loss $(ARGS)

# Compiles the GPU's kernels to PTX, which needs no GPU.
test-cuda: $(CUDA)/installed
	$(CUDA)/bin/python -m tests.cuda.compile

# From this seed on, a few rounds meet every engine, and both large and wide data.
test-fuzz: $(VENV)/installed-test
	$(RUN) -m tests.fuzz --seed 6 --queries 50000

docs: $(VENV)/installed-docs
	$(RUN) -m mkdocs build

demo: $(VENV)/installed-cli
	$(RUN) examples/demo.py
	$(VENV)/bin/nearwood classify examples/data/old_trades.csv --predict examples/data/new_trades.csv
	$(VENV)/bin/nearwood neighbors examples/data/cities.csv --metric haversine --k 1

lint: $(VENV)/installed-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

bench: $(BENCH)/installed
	$(BENCH)/bin/python -m benchmarks --write $(ARGS)

fuzz: $(VENV)/installed-test
	$(RUN) -m tests.fuzz $(ARGS)

# scikit-learn's own tests of its neighbour estimators, run against the drop-ins.
test-sklearn: $(VENV)/installed-test
	$(RUN) -m tests.sklearn.upstream $(ARGS)

# SciPy's own tests of its KD-trees, run against the drop-in.
test-scipy: $(VENV)/installed-test
	$(RUN) -m tests.scipy.upstream $(ARGS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(RUN) $(INSTALL) --editable .
	touch $@

$(VENV)/installed-linker: $(VENV)/installed
	$(RUN) $(INSTALL) $$(grep -o 'ziglang>=[^"]*' pyproject.toml)
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(RUN) $(INSTALL) --editable ".[$*]"
	touch $@

$(WHEELS)/built: $(SOURCES) | $(VENV)/installed
	rm -rf $(WHEELS)
	NEARWOOD_RELEASE=$(ARCH) $(RUN) -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir $(WHEELS) .
	touch $@

# The extra `cuda` without CuPy. It holds NumPy back, so it stays apart from the other tests.
$(CUDA)/installed: pyproject.toml
	$(CUDA_PYTHON) -m venv $(CUDA)
	$(CUDA)/bin/python $(INSTALL) --editable . $$(grep -oE '(numba-cuda\[|numpy<)[^"]*' pyproject.toml)
	touch $@

# Benchmarks time an installed package, since that is what users run.
$(BENCH)/installed: $(SOURCES)
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/python $(INSTALL) ".[bench]"
	touch $@
