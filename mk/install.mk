# `make install` and `make uninstall`. docs/installing.md says what goes where.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
DOCDIR ?= $(PREFIX)/share/doc/mp
INSTALL ?= install

# mprun finds the preload library from its own path, so that one does not follow LIBDIR.
bin_dir = "$(DESTDIR)$(PREFIX)/bin"
preload_dir = "$(DESTDIR)$(PREFIX)/lib/mp"
lib_dir = "$(DESTDIR)$(LIBDIR)"
header_dir = "$(DESTDIR)$(PREFIX)/include/mp"
man_dir = "$(DESTDIR)$(PREFIX)/share/man"
completion_dir = "$(DESTDIR)$(PREFIX)/share/bash-completion/completions"
doc_dir = "$(DESTDIR)$(DOCDIR)"

PUBLIC_HEADERS := $(sort $(wildcard include/mp/*.h))
MANUAL := README.md $(sort $(wildcard docs/* spec/*.md))
SHARED_LIBRARIES := mpfmt mpheap
installed_page = $(man_dir)/man$(subst .,,$(suffix $(1)))/$(notdir $(1))

# A libdir under ${prefix} lets pkg-config follow an installation that was moved.
pc_libdir = $(if $(findstring ^$(PREFIX)/,^$(LIBDIR)),$(subst ^$(PREFIX)/,$${prefix}/,^$(LIBDIR)),$(LIBDIR))

# Installs the template $(1) as $(2).
sed_text = $(subst |,\|,$(subst &,\&,$(1)))
install_filled = sed -e 's|@prefix@|$(call sed_text,$(PREFIX))|g' \
	-e 's|@docdir@|$(call sed_text,$(DOCDIR))|g' -e 's|@version@|$(VERSION)|' -e 's|@libs@|$(filter-out -lisal,$(FMT_LIBS))|' \
	-e 's|@libdir@|$(call sed_text,$(pc_libdir))|' $(1) >$(2) && chmod 644 $(2)

shared_files = lib$(1).so lib$(1).so.0 lib$(1).so.$(VERSION) pkgconfig/$(1).pc
install_shared = $(INSTALL) -m 644 $(B)/lib/lib$(1).so.0 $(lib_dir)/lib$(1).so.$(VERSION) && \
	ln -sf lib$(1).so.$(VERSION) $(lib_dir)/lib$(1).so.0 && ln -sf lib$(1).so.0 $(lib_dir)/lib$(1).so && \
	$(call install_filled,packaging/$(1).pc.in,$(lib_dir)/pkgconfig/$(1).pc)

# The loader finds a new library in its own directories only once its cache lists it.
refresh_loader = PATH=$$PATH:/sbin; if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ] && \
	ldconfig -vNX 2>/dev/null | cut -d : -f 1 | grep -qxF $(lib_dir); then ldconfig; fi

# The static library that is installed does without ISA-L. libfmt/parity/plain.h says why.
all: $(B)/lib/static/libmpfmt.a
$(B)/lib/static/libmpfmt.a: $(filter-out %/parity/code.o,$(FMT_OBJECTS)) $(B)/static/code.o
$(B)/static/code.o: libfmt/parity/code.c libfmt/parity/plain.h $(B)/obj/libfmt/parity/code.o
	$(call step,CC)
	$(Q)$(CC) $(MP_CPPFLAGS) -DMP_WITHOUT_ISAL $(CPPFLAGS) $(MP_CFLAGS) $(CFLAGS) -c $< -o $@

.PHONY: install uninstall
install: all
	$(Q)$(INSTALL) -d $(bin_dir) $(preload_dir) $(lib_dir)/pkgconfig $(header_dir) $(man_dir)/man1 \
		$(man_dir)/man7 $(completion_dir) $(doc_dir)/docs $(doc_dir)/spec
	$(Q)$(INSTALL) -m 755 $(addprefix $(B)/bin/,$(TOOLS)) $(bin_dir)
	$(Q)$(INSTALL) -m 644 $(B)/lib/libmpcapture.so $(preload_dir)
	$(Q)$(INSTALL) -m 644 $(B)/lib/static/libmpfmt.a $(lib_dir)
	$(Q)$(foreach name,$(SHARED_LIBRARIES),$(call install_shared,$(name)) &&) :
	$(Q)$(INSTALL) -m 644 $(PUBLIC_HEADERS) $(header_dir)
	$(Q)$(foreach page,$(MAN_PAGES),$(call install_filled,$(page),$(call installed_page,$(page))) &&) :
	$(Q)$(INSTALL) -m 644 packaging/completion/mp.bash $(completion_dir)/mprun
	$(Q)for tool in $(filter-out mprun,$(TOOLS)); do ln -sf mprun $(completion_dir)/$$tool || exit; done
	$(Q)for file in $(MANUAL); do $(INSTALL) -m 644 $$file $(doc_dir)/$$file || exit; done
	$(Q)$(refresh_loader)
	$(if $(SILENT),,@echo "Installed $(TOOLS) in" $(bin_dir))

uninstall:
	$(Q)rm -f $(addprefix $(bin_dir)/,$(TOOLS)) $(preload_dir)/libmpcapture.so \
		$(addprefix $(lib_dir)/,libmpfmt.a $(foreach name,$(SHARED_LIBRARIES),$(call shared_files,$(name)))) \
		$(addprefix $(header_dir)/,$(notdir $(PUBLIC_HEADERS))) \
		$(foreach page,$(MAN_PAGES),$(call installed_page,$(page))) \
		$(addprefix $(completion_dir)/,$(TOOLS)) $(addprefix $(doc_dir)/,$(MANUAL))
	$(Q)for directory in $(preload_dir) $(header_dir) $(doc_dir)/docs $(doc_dir)/spec $(doc_dir); do \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"; done
	$(Q)$(refresh_loader)

# It has no #! line for lint to find it by.
lint-shell: SHELL_FILES += packaging/completion/mp.bash
