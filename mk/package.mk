# The source tarball, the Debian package, and the test that installs from each and from a clone.
TARBALL := $(B)/mp-$(VERSION).tar.gz
PACKAGE := mp-profiler

# The time that every packed file gets. A tarball's files have that of the commit that it holds.
release_time = $(or $(SOURCE_DATE_EPOCH),$(if $(wildcard .git),$(shell git log -1 --format=%ct)), \
	$(shell stat -c %Y Makefile))

.PHONY: dist deb check-ship
dist:
	@mkdir -p $(B)
	$(Q)SOURCE_DATE_EPOCH=$(release_time) packaging/tarball $(TARBALL)

deb: DEB_STAGE := $(abspath $(B))/deb
deb: all
	$(Q)missing=$$(scripts/missing deb); [ -z "$$missing" ] || { \
		printf 'A Debian package needs:\n%s\n' "$$missing" >&2; exit 1; }
	$(Q)rm -rf "$(DEB_STAGE)"
	$(Q)$(MAKE) -s install DESTDIR="$(DEB_STAGE)/debian/$(PACKAGE)" PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) DOCDIR=/usr/share/doc/$(PACKAGE)
	$(Q)SOURCE_DATE_EPOCH=$(release_time) packaging/deb $(PACKAGE) $(VERSION) "$(DEB_STAGE)" $(B)

check-ship:
	$(Q)PYTHONPATH=tests/e2e $(PYTHON) -B -m pytest -q tests/ship $(PYTEST_FLAGS)
