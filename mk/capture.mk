# The preload library. It runs inside other programs, so it is never built with a sanitizer, links
# LZ4 and zstd statically and hidden, and binds its own symbols at load time.
PRELOAD_CFLAGS := -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-plt -U_FORTIFY_SOURCE
preload_objects = $(patsubst %.c,$(B)/preload/%.o,$(call sources,$(1)))

# A hook leaves no frame of its own only if it ends in a tail call, whatever CFLAGS says.
$(B)/preload/capture/hooks/%.o: PRELOAD_CFLAGS += -O2 -foptimize-sibling-calls

$(B)/preload/%.o: %.c
	$(call step,CC)
	$(Q)$(CC) $(MP_CPPFLAGS) $(CPPFLAGS) $(MP_CFLAGS) $(CFLAGS) $(PRELOAD_CFLAGS) -MMD -MP -c $< -o $@

# Of libfmt it needs only what encodes.
$(B)/preload/libmpfmt.a: $(call preload_objects,lib/tail libfmt/encode lib/base) \
		$(patsubst %.c,$(B)/preload/%.o,$(sort $(wildcard libfmt/*.c)))
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(B)/lib/libmpcapture.so: $(call preload_objects,capture lib/session) $(B)/preload/libmpfmt.a
	$(call step,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) $^ -l:liblz4.a -l:libzstd.a -ldl -pthread \
		-Wl,--exclude-libs,ALL,--gc-sections,--as-needed,-z,now,-z,nodelete,-z,defs -o $@
