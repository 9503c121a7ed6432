# `make lint` checks every source file. clang-tidy is slow, so it leaves a stamp for each file.
SOURCE_TREES := $(filter-out build/,$(wildcard */)) .ci
find_sources = $(sort $(shell find $(SOURCE_TREES) -name node_modules -prune -o -type f \( $(1) \) -print))
C_FILES = $(call find_sources,-name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
PYTHON_FILES = $(call find_sources,-name '*.py')
SHELL_FILES = $(sort $(shell grep -rlE '^\#!.*[/ ](ba)?sh$$' --exclude='*.py' --exclude='*.md' --exclude-dir=node_modules \
	$(SOURCE_TREES)))

# The headers of these come from conda-forge, which linting does not need.
NOT_TIDIED := $(addprefix tests/programs/allocators/,mimalloc_3.c mpi_maps.c)
TIDY_STAMPS := $(patsubst %,$(B)/lint/%.ok,$(filter-out $(NOT_TIDIED),$(filter %.c,$(C_FILES))))

# How far the analyzer explores each function. Its own default, 225000, takes five times as long.
ANALYZER_NODES ?= 20000

# Workloads are programs to profile, as those under tests/ are.
TYPED_FILES = $(filter-out tests/% bench/workloads/%,$(PYTHON_FILES))

.PHONY: lint lint-format lint-tidy lint-shell lint-python format
lint: lint-format lint-shell lint-python lint-tidy
lint-tidy: $(TIDY_STAMPS)

lint-format:
	$(Q)clang-format --dry-run -Werror $(C_FILES)

lint-shell:
	$(Q)shellcheck $(SHELL_FILES)

lint-python:
	$(Q)$(PYTHON) -m black -q -l 100 --check --diff $(PYTHON_FILES)
	$(Q)$(PYTHON) -m flake8 $(PYTHON_FILES)
	$(Q)$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(B)/lint/mypy $(TYPED_FILES)

$(B)/lint/%.ok: % .clang-tidy
	$(call step,TIDY)
	$(Q)clang-tidy --quiet $< -- -std=c11 $(MP_CPPFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)
	$(Q)$(CC) $(MP_CPPFLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)touch $@

format:
	$(Q)clang-format -i $(C_FILES)
	$(Q)$(PYTHON) -m black -q -l 100 $(PYTHON_FILES)

-include $(wildcard $(addsuffix .d,$(TIDY_STAMPS)))
