# Builds into $(B). Installs nothing unless asked. V=1 shows the commands.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

# SANITIZE=address,undefined builds the libraries and tools for that sanitizer, in its own directory.
# INSTRUMENT holds further flags of that kind, for fuzzing and coverage.
comma := ,
B := build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

VERSION := $(shell sed -n 's/^\#define MP_VERSION "\(.*\)"/\1/p' include/mp/format.h)
SONAME := libmpfmt.so.0

MP_CPPFLAGS := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I. -Iinclude
MP_WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
MP_CFLAGS := -std=c11 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
	$(MP_WARNINGS) $(if $(WERROR),-Werror)
MP_SANITIZE := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
MP_SANITIZE += $(INSTRUMENT)

Q := $(if $(V),,@)
SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
step = @mkdir -p $(@D)$(if $(V)$(SILENT),,; printf '  %-4s %s\n' '$(1)' '$@')
sources = $(sort $(wildcard $(addsuffix /*.c,$(1)) $(addsuffix /*/*.c,$(1)) $(addsuffix /*/*/*.c,$(1))))
objects = $(patsubst %.c,$(B)/obj/%.o,$(call sources,$(1)))

FMT_LIBS := -lisal -llz4 -lzstd -lz -pthread
REPORT_LIBS := -ldw -lelf -liberty -lm
TOOLS := $(sort $(notdir $(wildcard tools/mp*)))
# From the top down: each uses only those after it.
LAYERS := keeper import report diagnose edit heap symbols session tail
ARCHIVES := $(patsubst %,$(B)/lib/libmp%.a,tools $(LAYERS) fmt)

.PHONY: all clean
all: $(addprefix $(B)/bin/,$(TOOLS)) $(B)/lib/libmpfmt.a $(B)/lib/libmpfmt.so $(B)/lib/libmpcapture.so

$(B)/obj/%.o: %.c
	$(call step,CC)
	$(Q)$(CC) $(MP_CPPFLAGS) $(CPPFLAGS) $(MP_CFLAGS) $(MP_SANITIZE) $(CFLAGS) -MMD -MP -c $< -o $@

$(foreach layer,$(LAYERS),$(eval $(B)/lib/libmp$(layer).a: $(call objects,lib/$(layer))))
$(B)/lib/libmptools.a: $(call objects,tools/common)
# libmpfmt is installed by itself, so it holds lib/base too.
FMT_OBJECTS := $(call objects,libfmt lib/base)
$(B)/lib/libmpfmt.a: $(FMT_OBJECTS)
$(B)/lib/%.a:
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(B)/lib/$(SONAME): $(FMT_OBJECTS)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) -shared -Wl,--gc-sections,-soname,$(SONAME) $^ $(FMT_LIBS) -o $@

$(B)/lib/libmpfmt.so: $(B)/lib/$(SONAME)
	$(Q)ln -sf $(SONAME) $@

.SECONDEXPANSION:
$(B)/bin/%: $$(call objects,tools/$$*) $(ARCHIVES)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $(TOOL_LDFLAGS) $^ -Wl,--gc-sections,--as-needed \
		-Wl,--export-dynamic-symbol=mp_never_capture $(REPORT_LIBS) $(FMT_LIBS) -o $@

clean:
	rm -rf $(B)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(B)/obj $(B)/preload -name '*.d' 2>/dev/null)
