# Tests. tests/unit/NAME.c is one Check suite, tests/programs/NAME.c(c) one program to profile
# (libNAME.c a shared library), and tests/e2e/ runs the tools on them.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
UNIT_SUITES := $(sort $(basename $(notdir $(wildcard tests/unit/*.c))))
UNIT_TESTS := $(UNIT_SUITES:%=$(B)/tests/%)
PROGRAM_SOURCES := $(sort $(wildcard tests/programs/*.c tests/programs/*.cc bench/workloads/*.c))
PROGRAMS := $(foreach name,$(basename $(notdir $(PROGRAM_SOURCES))), \
	$(B)/programs/$(name)$(if $(filter lib%,$(name)),.so))
PROGRAM_FLAGS := -D_GNU_SOURCE -I. -O2 -g -fno-builtin -pthread -Wall -Wextra $(if $(WERROR),-Werror)

$(B)/obj/tests/%.o: MP_CFLAGS := -std=c11 -fPIC -Wall -Wextra $(if $(WERROR),-Werror)
$(B)/lib/libmptest.a: $(call objects,tests/support)

$(UNIT_TESTS): $(B)/tests/%: $(B)/obj/tests/unit/%.o $(B)/lib/libmptest.a $(ARCHIVES)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(TEST_LIBS) \
		$(shell $(PKG_CONFIG) --libs check) $(REPORT_LIBS) $(FMT_LIBS) -o $@

vpath %.c tests/programs bench/workloads
$(B)/programs/%: %.c $(wildcard tests/programs/*.h)
	$(call step,CC)
	$(Q)$(CC) $(PROGRAM_FLAGS) $< -o $@
$(B)/programs/%.so: %.c
	$(call step,CC)
	$(Q)$(CC) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@
$(B)/programs/%: tests/programs/%.cc
	$(call step,CXX)
	$(Q)$(CXX) $(PROGRAM_FLAGS) -std=c++17 $< -o $@

# Tests and lint use every core, unless the user says otherwise or has another goal to reach first.
ifeq ($(MAKELEVEL):$(filter-out check% lint% coverage fuzz,$(or $(MAKECMDGOALS),all)),0:)
MAKEFLAGS += -j$(shell nproc)
endif

# `make check` leaves these suites to `make check-all`, and runs only these files of tests/e2e/.
SLOW_SUITES := format_limits format_healing_sweeps
QUICK_FILES := capture corpus diagnosis frozen html import layers long_runs lost_report merge mpcat \
	mprun repair report_formats report_views resident_report symbols

.PHONY: check check-all check-unit check-e2e programs
programs: $(PROGRAMS)
check: E2E_FILES := $(QUICK_FILES:%=tests/e2e/test_%.py)
check: check-e2e check-unwind $(patsubst %,$(B)/tests/%.run,$(filter-out $(SLOW_SUITES),$(UNIT_SUITES)))
	@echo 'The quick tests passed. "make check-all" runs every test.'
check-all: check-e2e check-unit

check-unit: $(addsuffix .run,$(UNIT_TESTS))
$(B)/tests/%.run: $(B)/tests/%
	$(Q)MP_BUILD=$(abspath $(B)) $<

# These are about the preload library, which is the same in a sanitized build.
PRELOAD_TESTS := $(wildcard $(patsubst %,tests/e2e/test_%.py, \
	allocators back_doors cxx host_descriptors host_loader host_processes host_races host_stacks \
	malloc_checks mimalloc python_* unwind unwind_without_tables))
# These spend their time in other programs, and lighter files run the same code of ours.
PEER_TESTS := $(patsubst %,tests/e2e/test_%.py, \
	fragmentation host_attach_harm host_attach_self host_attach_servers release_tools runtime_blocks \
	search_peers)

# Many tests wait for other processes, so there is room for more of them than there are cores.
check-e2e: all programs
	$(Q)MP_BUILD=$(abspath $(B)) $(PYTHON) -B -m pytest -q -n $$(($$(nproc) + 1)) $(E2E_FILES) \
		--junitxml=$(B)/e2e.xml \
		$(if $(SANITIZE),$(addprefix --ignore=,$(PRELOAD_TESTS) $(PEER_TESTS))) $(PYTEST_FLAGS)

# The reader's threads and the unwinder, under ThreadSanitizer. mk/host.mk has the preload library.
.PHONY: check-threads
check-threads:
	$(Q)$(MAKE) --no-print-directory B=$(B)/thread SANITIZE=thread CFLAGS='-O1 -g1' \
		ARCHIVES=$(B)/thread/lib/libmpfmt.a $(B)/thread/tests/format_threads.run \
		SCENARIO=libraries_come_and_go_while_threads_walk check-unwind
