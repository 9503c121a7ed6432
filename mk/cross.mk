# `make check-cross` builds for other processors and tests under qemu-user: big-endian s390x, 32-bit
# armhf, and arm64, which also has the preload library. `make cross-sysroots` fetches their libraries.
# The one that takes longest starts first.
CROSS ?= armhf s390x arm64
SYSROOTS ?= $(B)/sysroots

triplet_s390x := s390x-linux-gnu
triplet_armhf := arm-linux-gnueabihf
triplet_arm64 := aarch64-linux-gnu
qemu_s390x := qemu-s390x
qemu_armhf := qemu-arm
qemu_arm64 := qemu-aarch64
cross_extras_arm64 := lib/libmpcapture.so $(addprefix programs/,attachee families host_loader libhost_plugin.so)

sysroot = $(abspath $(SYSROOTS)/$*)
cross_libraries = $(sysroot)/usr/lib/$(triplet_$*):$(sysroot)/lib/$(triplet_$*)
cross_emulator = $(qemu_$*) -L /usr/$(triplet_$*) -E LD_LIBRARY_PATH=$(cross_libraries)
cross_flags = CC=$(triplet_$*)-gcc AR=$(triplet_$*)-ar CFLAGS=-O2 \
	CPPFLAGS='-isystem $(sysroot)/usr/include -isystem $(sysroot)/usr/include/$(triplet_$*)' \
	LDFLAGS='-L$(sysroot)/usr/lib/$(triplet_$*) -Wl,-rpath-link,$(cross_libraries)'

# The unwinder has its own cross test, in mk/unwind.mk. The suite of limits takes minutes when
# emulated, so it runs only where the word size gives it something to find. The suites of the
# preload library run where there is one. Healing has a short suite beside its sweeps.
CROSS_SUITES ?= $(filter-out unwind_% format_healing_sweeps \
	$(if $(filter arm-%,$(CC)),,format_limits) \
	$(if $(filter aarch64-%,$(CC)),,capture_%),$(UNIT_SUITES))

.PHONY: check-cross cross-sysroots cross-prerequisites check-emulated
check-cross: $(CROSS:%=check-cross-%) $(if $(filter arm64,$(CROSS)),check-unwind-aarch64)
check-unwind-aarch64: | cross-prerequisites
cross-sysroots: $(CROSS:%=$(SYSROOTS)/%/unpacked)

$(SYSROOTS)/%/unpacked: scripts/sysroot
	$(call step,GET)
	$(Q)scripts/sysroot $* $(@D) && touch $@

cross-prerequisites:
	@missing=$$(scripts/missing cross); [ -z "$$missing" ] || { \
		echo 'Cross builds need these packages, which "scripts/bootstrap cross" installs:'; \
		echo "$$missing" | sed 's/^/    /'; exit 1; } >&2

cross-build-%: cross-prerequisites
	@[ -e $(SYSROOTS)/$*/unpacked ] || { echo 'The libraries for $* are not in $(SYSROOTS).' \
		'"make cross-sysroots" downloads and unpacks them there.'; exit 1; } >&2
	$(Q)$(MAKE) --no-print-directory B=$(B)/$* SANITIZE= $(cross_flags) \
		$(addprefix $(B)/$*/,$(TOOLS:%=bin/%) $(cross_extras_$*))

check-cross-%: cross-build-% all $(B)/programs/families
	$(Q)MP_BUILD=$(abspath $(B)) MP_CROSS_BUILD=$(abspath $(B)/$*) MP_EMULATOR='$(cross_emulator)' \
		PYTHONPATH=tests/e2e $(PYTHON) -B -m pytest -q tests/cross/test_tools.py \
		$(if $(cross_extras_$*),tests/cross/test_capture.py)
	$(Q)$(MAKE) --no-print-directory B=$(B)/$* SANITIZE= $(cross_flags) \
		EMULATOR='$(cross_emulator)' check-emulated

check-emulated: $(CROSS_SUITES:%=$(B)/tests/%.emulated)
$(B)/tests/%.emulated: $(B)/tests/%
	$(Q)MP_BUILD=$(abspath $(B)) CK_TIMEOUT_MULTIPLIER=20 $(EMULATOR) $<
