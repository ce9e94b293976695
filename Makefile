# Each target first installs what it is missing. CMake and Ninja do the building.

BUILD ?= build
PREFIX ?= /usr/local
DIST ?= dist
WERROR ?= OFF
export VARVE_DEPS ?= $(abspath $(BUILD))/deps
export VARVE_BUILD = $(abspath $(BUILD))
export VENV = $(VARVE_DEPS)/venv
# One more than the cores, since some tests only wait. A worker keeps to neighbouring tests, which
# share servers and fixtures.
JOBS ?= $$(($$(nproc) + 1))
PYTEST = $(VENV)/bin/python -m pytest -q -n $(JOBS) --dist worksteal
CTEST = ctest --output-on-failure --parallel $(JOBS) --test-dir

.PHONY: all demo test test-slow test-build sanitize sanitize-threads record-interface record-tables
.PHONY: lint format interop interop-kafka interop-peers interop-spark fuzz bench install package clean

all:
	@scripts/install-packages build
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
	cmake --build $(BUILD) --target varve_static varve_sql varve_stream varve_serve varve_command

demo: all
	$(BUILD)/varve demo

test-build:
	@scripts/install-packages build python test
	@scripts/make-venv $(VENV) tests/requirements.txt
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DVARVE_TESTS=ON -DVARVE_WERROR=$(WERROR) \
	    -DPython_EXECUTABLE=$(VENV)/bin/python
	cmake --build $(BUILD)

test: test-build
	@scripts/get-seaweedfs $(VARVE_DEPS)/seaweedfs
	$(CTEST) $(BUILD) --label-exclude slow
	$(PYTEST) -m "not slow and not packaging and not kafka and not peers"

test-slow: test-build
	@scripts/get-seaweedfs $(VARVE_DEPS)/seaweedfs
	$(CTEST) $(BUILD) --label-regex slow
	$(PYTEST) -m "slow and not packaging and not kafka and not peers"

# $(call sanitized,FOLDER,SANITIZERS,TARGETS,CTEST FLAGS)
define sanitized
	@scripts/install-packages build python test
	@scripts/make-venv $(VENV) tests/requirements.txt
	cmake -S . -B $(BUILD)/$(1) -G Ninja --log-level=WARNING -DVARVE_TESTS=ON -DVARVE_SQL=ON \
	    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -g1" -DVARVE_SANITIZE=$(2) \
	    -DPython_EXECUTABLE=$(VENV)/bin/python
	cmake --build $(BUILD)/$(1) --target $(3)
	$(CTEST) $(BUILD)/$(1) --label-exclude slow $(4)
endef

# Python is not instrumented, so the runtime is loaded first, with the C++ library whose exceptions
# it follows. Python frees little at exit, so leaks are left to the C tests.
SANITIZED_PYTHON = VARVE_BUILD=$(VARVE_BUILD)/address ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=32 \
    LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)"

comma := ,
sanitize:
	$(call sanitized,address,address$(comma)undefined,c_tests varve_python varve_command)
	$(SANITIZED_PYTHON) $(PYTEST) --capture=sys tests/sql

sanitize-threads:
	$(call sanitized,thread,thread,thread_tests,--label-regex threads)

# What later versions must keep; see CONTRIBUTING.md.
record-interface record-tables: record-%: test-build
	cd tests && $(VENV)/bin/python -m compat $*

# The slow tests against other software: installing Varve in every supported way, Kafka, Spark.
SPARK = $(VARVE_DEPS)/spark
interop: interop-kafka interop-peers interop-spark
	$(PYTEST) -n 0 -m packaging

# Each worker has a broker of its own. They mostly wait, so there are more of them than cores.
interop-kafka: test-build
	@scripts/install-packages kafka
	@scripts/get-kafka $(VARVE_DEPS)/kafka
	$(PYTEST) -n 4 -m kafka tests/stream

# Real clients and servers against `varve serve`.
interop-peers: test-build
	@scripts/install-packages browser
	@scripts/get-server $(VARVE_DEPS)/influxdb influxdb
	@scripts/get-server $(VARVE_DEPS)/prometheus prometheus
	@scripts/get-server $(VARVE_DEPS)/mosquitto mosquitto mosquitto-clients
	@scripts/install-packages postgres go
	@scripts/get-jar $(VARVE_DEPS)/jdbc postgresql
	$(PYTEST) -m peers

interop-spark: test-build
	@scripts/install-packages spark
	@scripts/make-venv $(SPARK)/venv tests/spark/requirements.txt
	@scripts/get-jar $(SPARK) iceberg-spark-runtime
	$(SPARK)/venv/bin/python -m pytest -q tests/spark

# For example: make fuzz FUZZ_SECONDS=600 FUZZ_TARGETS=parquet
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?=
fuzz:
	@scripts/install-packages build test fuzz
	@scripts/make-venv $(VENV) tests/requirements.txt
	scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# For example: make bench SIZE=small PEERS=varve,duckdb WORKLOADS=plant MEASURES=bulk,queries
BENCH_CHOICES = SIZE PEERS WORKLOADS MEASURES QUERIES
BENCH_VENV = $(VARVE_DEPS)/bench/harness
RESULTS ?= $(BUILD)/bench/results.json
bench: export BENCH_COMMAND = $(strip make bench \
    $(foreach name,$(BENCH_CHOICES),$(if $($(name)),$(name)=$($(name)))))
bench:
	@scripts/install-packages build python bench
	@scripts/make-venv $(BENCH_VENV) bench/requirements/harness.txt
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BENCH_VENV)/bin/python
	cmake --build $(BUILD) --target varve_python varve_command varve_stream varve_serve
	$(BENCH_VENV)/bin/python -m bench run --size $(or $(SIZE),default) --peers '$(PEERS)' \
	    --workloads '$(WORKLOADS)' --measures '$(MEASURES)' --queries '$(QUERIES)' \
	    --output $(RESULTS)

lint: test-build
	@scripts/install-packages lint
	scripts/lint

format: test-build
	@scripts/install-packages lint
	scripts/lint --fix

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

# A tarball of what `make install` gives, and a wheel.
package: all
	@scripts/install-packages python
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/tarball
	mkdir -p $(DIST) && mv $(BUILD)/tarball/*.tar.gz $(DIST)
	python3 -m venv $(BUILD)/wheel-tools
	$(BUILD)/wheel-tools/bin/pip wheel --quiet --no-deps --wheel-dir $(DIST) .

clean:
	rm -rf $(BUILD) $(DIST)
