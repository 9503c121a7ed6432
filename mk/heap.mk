# libmpheap, the library of <mp/heap.h>. It reaches into libfmt's internals, so it holds its own copy.
HEAP_SONAME := libmpheap.so.0

all: $(B)/lib/libmpheap.so

$(B)/lib/$(HEAP_SONAME): $(call objects,lib/report/tables lib/heap lib/symbols) $(FMT_OBJECTS) \
		$(patsubst %,$(B)/lib/libmp%.a,report diagnose session tail)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) -shared $^ $(REPORT_LIBS) $(FMT_LIBS) \
		-Wl,--gc-sections,--exclude-libs,ALL,-soname,$(HEAP_SONAME) -o $@

$(B)/lib/libmpheap.so: $(B)/lib/$(HEAP_SONAME)
	$(Q)ln -sf $(HEAP_SONAME) $@
