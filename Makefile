# Every target sets up what it needs in .venv. Only Python 3.11 or later and make are required.
PYTHON ?= python3
VENV ?= .venv
LOWEST = $(VENV)/lowest
RUN = $(VENV)/bin/python
INSTALL = -m pip install --quiet --disable-pip-version-check
# Whole files go to one process, since the tests of a file share compiled kernels.
PYTEST = $(RUN) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: test test-portable test-bounds test-lowest test-fuzz test-sklearn test-scipy demo lint bench fuzz docs

test: $(VENV)/installed-test
	$(PYTEST) $(ARGS)

# Other CPUs get other instructions. AVX2 needs a run of its own only where the CPU has something wider.
PORTABLE = tests/test_scan.py tests/contract/test_neighbours.py -k "filter or slack or variance" $(ARGS)
AVX2 = NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt
test-portable: $(VENV)/installed-test
	NUMBA_CPU_NAME=generic $(PYTEST) $(PORTABLE)
	if grep -qs -e avx512f -e avx_vnni /proc/cpuinfo; then $(AVX2) $(PYTEST) $(PORTABLE); fi

test-bounds: $(VENV)/installed-test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/contract tests/test_scan.py tests/test_shortcuts.py tests/test_pairs.py \
		tests/dask/test_tree.py $(ARGS)

test-lowest: RUN = $(LOWEST)/bin/python
test-lowest: $(LOWEST)/installed
	$(PYTEST) $(ARGS)

# From this seed on, a few rounds meet every engine, and both large and wide data.
test-fuzz: $(VENV)/installed-test
	$(RUN) -m tests.fuzz --seed 6 --queries 50000

docs: $(VENV)/installed-docs
	$(RUN) -m mkdocs build --quiet

demo: $(VENV)/installed
	$(RUN) examples/demo.py
	$(VENV)/bin/nearwood classify examples/data/old_trades.csv --predict examples/data/new_trades.csv
	$(VENV)/bin/nearwood neighbors examples/data/cities.csv --metric haversine --k 1

lint: $(VENV)/installed-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

bench: $(VENV)/installed-bench
	$(RUN) -m benchmarks --write $(ARGS)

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

$(VENV)/installed-%: $(VENV)/installed
	$(RUN) $(INSTALL) --editable ".[$*]"
	touch $@

$(LOWEST)/installed: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python $(INSTALL) --constraint $(LOWEST)/constraints.txt --editable ".[test]"
	touch $@
