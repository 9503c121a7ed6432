# The unwinder's tests. The scenarios need only a C library, so they also run on other processors.
UNWIND_TESTS := tests/programs/unwind
UNWINDER := $(call sources,capture/stacks/native) capture/base/lock.c capture/base/linkage.c lib/base/os.c
UNWIND_ORACLE ?= -lgcc_s -lunwind # in that order, or libunwind would take over C++ exceptions
UNWIND_SCENARIOS := $(B)/tests/unwind_scenarios \
	$(foreach kind,plugin fixed,$(B)/tests/unwind_$(kind)_200.so $(B)/tests/unwind_$(kind)_400.so)

$(B)/tests/unwind_cfi: $(UNWINDER:%.c=$(B)/obj/%.o)

$(B)/obj/$(UNWIND_TESTS)/hooks.o: MP_SANITIZE :=
$(B)/tests/unwind_scenarios: $(UNWINDER:%.c=$(B)/obj/%.o) $(B)/obj/capture/stacks/shortcuts.o \
		$(UNWIND_TESTS)/frames.S \
		$(patsubst %,$(B)/obj/$(UNWIND_TESTS)/%.o,main hooks stacks hostile modules shortcuts)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ $(UNWIND_ORACLE) -ldl -pthread \
		-Wl,--wrap=dlsym,--wrap=syscall,--build-id=0x1234abcd,-z,now -o $@

unwind_plugin = $(CC) $(PROGRAM_FLAGS) -DFRAME_SIZE=$* -shared -fPIC $< -o $@
$(B)/tests/unwind_plugin_%.so: $(UNWIND_TESTS)/plugin.c
	$(call step,CC)
	$(Q)$(unwind_plugin)
$(B)/tests/unwind_fixed_%.so: $(UNWIND_TESTS)/plugin.c
	$(call step,CC)
	$(Q)$(unwind_plugin) -Wl,-Ttext-segment=0x20000000

$(B)/tests/unwind_shim.so: $(B)/preload/$(UNWIND_TESTS)/shim.o $(B)/preload/capture/stacks/shortcuts.o \
		$(UNWINDER:%.c=$(B)/preload/%.o)
	$(call step,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -Wl,--no-as-needed,-z,now $(UNWIND_ORACLE) -ldl -o $@

.PHONY: check-unwind check-unwind-aarch64
programs: $(B)/tests/unwind_shim.so
check-unit: check-unwind
check-unwind: $(UNWIND_SCENARIOS)
	$(Q)$(EMULATOR) $< $(SCENARIO)

# With signed return addresses. Their default algorithm is very slow to emulate. It needs none of
# the build's usual prerequisites.
check-unwind-aarch64:
	$(Q)$(MAKE) --no-print-directory B=$(B)/aarch64-signed CC=aarch64-linux-gnu-gcc SANITIZE= \
		--assume-old=$(B)/aarch64-signed/prerequisites \
		CFLAGS='-O2 -g -mbranch-protection=standard' CPPFLAGS=-DORACLE_LIBGCC UNWIND_ORACLE= \
		EMULATOR='qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu' check-unwind
