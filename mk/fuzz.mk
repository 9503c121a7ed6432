# fuzz/NAME.c is one target. `make fuzz` runs each under libFuzzer for FUZZ_SECONDS, or only
# those in FUZZERS. `make check` replays the seeds and the inputs kept in fuzz/findings/NAME/.
FUZZERS ?= $(sort $(basename $(notdir $(wildcard fuzz/*.c))))
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
SEEDS := $(B)/fuzz/seeds

$(B)/obj/fuzz/%.o: MP_CFLAGS += -Wno-missing-prototypes
$(B)/lib/libmpfuzz.a: $(call objects,fuzz/support capture/stacks/native tests/support) \
	$(B)/obj/capture/base/lock.o $(B)/obj/capture/base/linkage.o
FUZZ_ARCHIVES := $(B)/lib/libmpfuzz.a $(ARCHIVES)
fuzz_link = $(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ -Wl,--gc-sections,--as-needed \
	$(REPORT_LIBS) $(FMT_LIBS) -o $@

$(SEEDS).made: $(wildcard tests/corpus/*.py)
	$(call step,GEN)
	$(Q)rm -rf $(SEEDS) && mkdir $(SEEDS) && $(PYTHON) -B tests/corpus/generate.py $(SEEDS)
	$(Q)$(PYTHON) -B tests/corpus/foreign.py $(SEEDS)
	$(Q)touch $@

.PHONY: fuzz fuzz-each check-fuzz
fuzz:
	$(Q)$(MAKE) --no-print-directory fuzz-each B=$(B)/libfuzzer CC=$(FUZZ_CC) CFLAGS='-O1 -g1' \
		SANITIZE=address,undefined INSTRUMENT=-fsanitize=fuzzer-no-link

fuzz-each: $(FUZZERS:%=$(B)/fuzz/%.run)

$(FUZZERS:%=$(B)/fuzz/%.fuzzer): $(B)/fuzz/%.fuzzer: $(B)/obj/fuzz/%.o $(FUZZ_ARCHIVES)
	$(call step,LD)
	$(Q)$(fuzz_link) -fsanitize=fuzzer

# What a run learns stays in NAME.corpus for the next. An input that fails is saved as NAME-crash-*.
# A zstd frame may ask for a window of 2 GiB, which is just over libFuzzer's own limit.
$(B)/fuzz/%.run: $(B)/fuzz/%.fuzzer $(SEEDS).made
	$(Q)mkdir -p $(B)/fuzz/$*.corpus
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -max_len=65536 -timeout=60 -artifact_prefix=$(B)/fuzz/$*- \
		-malloc_limit_mb=2100 $(addprefix -dict=,$(wildcard fuzz/$*.dict)) $(B)/fuzz/$*.corpus $(SEEDS) \
		$(wildcard fuzz/findings/$*) 2>$(B)/fuzz/$*.log || { tail -n 60 $(B)/fuzz/$*.log; exit 1; }
	@echo "fuzz/$*.c: $$(tail -n 1 $(B)/fuzz/$*.log)"

check check-all: check-fuzz
check-fuzz: $(FUZZERS:%=$(B)/fuzz/%.replayed)

$(FUZZERS:%=$(B)/fuzz/%.replay): $(B)/fuzz/%.replay: $(B)/obj/fuzz/%.o \
		$(call objects,fuzz/driver) $(FUZZ_ARCHIVES)
	$(call step,LD)
	$(Q)$(fuzz_link)

$(B)/fuzz/%.replayed: $(B)/fuzz/%.replay $(SEEDS).made
	$(Q)$< $(SEEDS) $(wildcard fuzz/findings/$*)
