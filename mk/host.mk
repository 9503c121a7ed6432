# The programs of tests/e2e/test_host_*.py that need more than the usual rule.
programs: $(B)/programs/libhost_plugin_two.so

$(B)/programs/libhost_early.so: tests/programs/host.h
$(B)/programs/libhost_plugin_two.so: tests/programs/libhost_plugin.c
	$(call step,CC)
	$(Q)$(CC) $(PROGRAM_FLAGS) -DNAME=plugin_two -shared -fPIC $< -o $@

$(B)/programs/host_loader: tests/programs/host_loader.c $(B)/programs/libhost_early.so
	$(call step,CC)
	$(Q)$(CC) $(PROGRAM_FLAGS) $< -L$(@D) -Wl,--no-as-needed,-rpath,'$$ORIGIN' -lhost_early -ldl -o $@

# All of the preload library but its hooks, for ThreadSanitizer. Builds for other tools leave it out.
RACE_SOURCES := $(filter-out capture/hooks/% libfmt/input/% libfmt/read/% libfmt/write/%, \
	$(call sources,capture lib/session lib/tail libfmt lib/base tests/programs/races))
ifeq ($(strip $(SANITIZE) $(INSTRUMENT)),)
check-e2e: $(B)/tests/races
endif

$(B)/preload/races/%.o: %.c
	$(call step,CC)
	$(Q)$(CC) $(MP_CPPFLAGS) $(CPPFLAGS) $(MP_CFLAGS) -O1 -g -fsanitize=thread -MMD -MP -c $< -o $@

$(B)/tests/races: $(RACE_SOURCES:%.c=$(B)/preload/races/%.o)
	$(call step,LD)
	$(Q)$(CC) -fsanitize=thread $(LDFLAGS) $^ -Wl,--gc-sections $(FMT_LIBS) -ldl -pthread -o $@

# The unit suites of the preload library link all its layers beneath the hooks.
CAPTURE_SUITES := $(patsubst tests/unit/%.c,$(B)/tests/%,$(wildcard tests/unit/capture_*.c))
$(CAPTURE_SUITES): $(call preload_objects,$(addprefix capture/,session record stacks base))
$(CAPTURE_SUITES): TEST_LIBS += $(ARCHIVES) -ldl
