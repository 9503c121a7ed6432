PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INSTALL ?= install

# mprun finds the preload library from its own path, so that one does not follow LIBDIR.
bin_dir = "$(DESTDIR)$(PREFIX)/bin"
preload_dir = "$(DESTDIR)$(PREFIX)/lib/mp"
lib_dir = "$(DESTDIR)$(LIBDIR)"
header_dir = "$(DESTDIR)$(PREFIX)/include/mp"
PUBLIC_HEADERS := $(sort $(wildcard libfmt/include/mp/*.h capture/include/mp/*.h))

.PHONY: install uninstall
install: all
	$(Q)$(INSTALL) -d $(bin_dir) $(preload_dir) $(lib_dir)/pkgconfig $(header_dir)
	$(Q)$(INSTALL) -m 755 $(addprefix $(B)/bin/,$(TOOLS)) $(bin_dir)
	$(Q)$(INSTALL) -m 644 $(B)/lib/libmpcapture.so $(preload_dir)
	$(Q)$(INSTALL) -m 644 $(B)/lib/libmpfmt.a $(B)/lib/$(SONAME) $(lib_dir)
	$(Q)ln -sf $(SONAME) $(lib_dir)/libmpfmt.so
	$(Q)$(INSTALL) -m 644 $(PUBLIC_HEADERS) $(header_dir)
	$(Q)printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR)' 'includedir=$${prefix}/include' '' \
		'Name: mpfmt' 'Description: Reads, writes, checks and merges mp memory captures' \
		'Version: $(VERSION)' 'Cflags: -I"$${includedir}"' 'Libs: -L"$${libdir}" -lmpfmt' \
		'Libs.private: $(FMT_LIBS)' | $(INSTALL) -m 644 /dev/stdin $(lib_dir)/pkgconfig/mpfmt.pc
	@echo "Installed $(TOOLS) in $(DESTDIR)$(PREFIX)/bin"

uninstall:
	$(Q)rm -f $(addprefix $(bin_dir)/,$(TOOLS)) $(preload_dir)/libmpcapture.so \
		$(addprefix $(lib_dir)/,libmpfmt.a libmpfmt.so $(SONAME) pkgconfig/mpfmt.pc) \
		$(addprefix $(header_dir)/,$(notdir $(PUBLIC_HEADERS)))
	$(Q)for directory in $(preload_dir) $(header_dir); do \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"; done
