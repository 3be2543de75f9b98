# The build that `make dist` starts for ARCH. Whatever this machine is, it compiles against Debian 12's
# libraries, and links all but the C library in. The top Makefile includes this if PORTABLE is set.

TRIPLET := $(ARCH)-linux-gnu
SYSROOT := $(abspath $(PORTABLE))/root-$(ARCH)
OWN_ROOT := $(abspath $(PORTABLE))/root-$(OWN_ARCH)
OWN_LIBRARIES := $(OWN_ROOT)/usr/lib/$(OWN_ARCH)-linux-gnu

CC := $(CLANG) --target=$(TRIPLET) --sysroot=$(SYSROOT) --gcc-toolchain=$(SYSROOT)/usr -fuse-ld=lld \
	-Wno-unused-command-line-argument
CPPFLAGS += -DPC_OLD_LIBC
LDFLAGS += -Wl,--strip-all,--gc-sections,--as-needed
STRIP := true
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig $(PKG_CONFIG)
BPFTOOL := $(firstword $(wildcard $(OWN_LIBRARIES)/ld-linux*)) --library-path $(OWN_LIBRARIES) \
	$(OWN_ROOT)/usr/sbin/bpftool
BPF_HEADERS := -nostdlibinc -idirafter $(SYSROOT)/usr/include -idirafter $(SYSROOT)/usr/include/$(TRIPLET)
LLHTTP_SOURCES := $(SYSROOT)/usr/share/llhttp
LLHTTP_HEADERS := $(SYSROOT)/usr/share/include/llhttp
LIBPQ_HEADERS := -isystem $(SYSROOT)/usr/include/postgresql
RUNNABLE := $(PORTABLE)/$(OWN_ARCH)/portcullis
NOTICE := $(B)/NOTICE

# libpsl's own file for pkg-config does not name what it needs.
libraries = -Wl,-Bstatic $(filter-out -lm -ldl -lpthread,$(shell $(PKG_CONFIG) --static --libs $(1))) \
	-lidn2 -lunistring -Wl,-Bdynamic -lm -lresolv

.DEFAULT_GOAL := all

$(NOTICE): deploy/packaging/NOTICE deploy/packaging/notices
	deploy/packaging/notices $(SYSROOT) $(LINKED_IN) > $@
