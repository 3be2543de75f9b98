# SPDX-License-Identifier: GPL-2.0-only OR MIT
VERSION := 0.3.0

PREFIX ?= /usr/local
B ?= build
CLANG ?= clang
# On Ubuntu, the one in /usr/sbin is a wrapper that insists on the running kernel's own.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
STRIP ?= strip
JOBS := $(shell nproc)
OWN_ARCH := $(shell uname -m)
ARCH := $(OWN_ARCH)

libraries = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(1)) -lresolv
BPF_HEADERS := -idirafter /usr/include/$(shell $(CC) -print-multiarch)
ifdef PORTABLE
include deploy/packaging/portable.mk
endif

LIBRARIES := libbpf yaml-0.1 jansson sqlite3 libevent_core libevent_extra libcap libseccomp libpsl libmd \
	libprotobuf-c zlib libzstd
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)
# libpq is loaded only when a fleet is used.
LIBPQ_HEADERS ?= -isystem /usr/include/postgresql
USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DPC_VERSION='"$(VERSION)"' -Iinclude -Iuser -isystem $(B) \
	$(WARNINGS) -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)) $(LIBPQ_HEADERS)
USER_LIBS = $(call libraries,$(LIBRARIES))
# The gateway is a program of its own, so that a session without one does not load its libraries.
# llhttp is compiled in from the sources that Debian and Ubuntu ship.
LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_HEADERS ?= /usr/share/include/llhttp
LLHTTP_OBJ := $(addprefix $(B)/llhttp/,api.o http.o llhttp.o)
LLHTTP_FLAGS := -isystem $(LLHTTP_HEADERS) -DLLHTTP_STRICT_MODE=1 -w
GATEWAY_FLAGS := -Ibpf -isystem $(LLHTTP_HEADERS)
GATEWAY_LIBS = $(call libraries,openssl libnghttp2 $(LIBRARIES))
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -fdebug-prefix-map=$(CURDIR)=. -Iinclude -Ibpf \
	-Ivmlinux $(BPF_HEADERS) $(WARNINGS)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

PARSER_SRC := $(wildcard bpf/parse/*.c)
BPF_SRC := $(wildcard bpf/*/*.c)
USER_SRC := $(filter-out user/gate/% user/gateway/%,$(wildcard user/*/*.c))
GATE_SRC := $(wildcard user/gate/*.c user/base/*.c) $(addprefix user/sys/,cgroup.c mount_view.c \
	mounts.c overlay.c process.c volume_mounts.c) user/loader/admitted_pods.c user/policy/pattern.c
GATEWAY_SRC := $(wildcard user/gateway/*.c user/base/*.c user/policy/*.c user/http/*.c) \
	user/events/vocabulary.c user/sys/sock_diag.c user/sys/old_libc.c
BPF_OBJ := $(BPF_SRC:%.c=$(B)/%.o)
USER_OBJ := $(USER_SRC:%.c=$(B)/%.o) $(B)/nri.pb-c.o

.DELETE_ON_ERROR:
.PHONY: all clean

all: $(B)/portcullis

$(B)/bpf/%.o: bpf/%.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(B)/portcullis.bpf.o: $(BPF_OBJ)
	$(BPFTOOL) gen object $@ $^

# Pinned programs are reused only by a build with the same digest.
$(B)/portcullis.skel.h: $(B)/portcullis.bpf.o
	$(BPFTOOL) gen skeleton $< name pc_bpf > $@
$(B)/portcullis.digest.h: $(B)/portcullis.bpf.o
	echo "#define PC_BPF_DIGEST \"$$(sha256sum < $< | cut -c1-16)\"" > $@

$(B)/%.pb-c.c $(B)/%.pb-c.h: user/kubernetes/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(B) $<
$(B)/nri.pb-c.o: $(B)/nri.pb-c.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(B)/user/kubernetes/nri_plugin.o $(B)/sanitized/user/kubernetes/nri_plugin.o: $(B)/nri.pb-c.h
$(B)/user/loader/programs.o: $(B)/portcullis.skel.h
$(B)/user/loader/instance.o: $(B)/portcullis.digest.h
$(B)/user/fleet/admin.o: $(wildcard user/fleet/sql/*)
$(B)/user/report/html.o: $(wildcard user/report/page/*)
$(B)/user/policy/presets.o $(B)/sanitized/user/policy/presets.o: $(wildcard user/policy/presets/*)
$(patsubst %.c,$(B)/%.o,$(shell grep -l PC_VERSION $(USER_SRC))): Makefile

$(B)/user/%.o: user/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(B)/portcullis: $(USER_OBJ)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(USER_LIBS) -o $@

$(B)/llhttp/%.o: $(LLHTTP_SOURCES)/%.c
	@mkdir -p $(@D)
	$(CC) $(LLHTTP_FLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(B)/parse/%.o: bpf/parse/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) -Ibpf $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(B)/user/gateway/%.o: USER_FLAGS += $(GATEWAY_FLAGS)

# The linker takes from this only what the gateway calls.
$(B)/gateway.a: $(GATEWAY_SRC:%.c=$(B)/%.o) $(PARSER_SRC:bpf/%.c=$(B)/%.o) $(LLHTTP_OBJ)
	rm -f $@
	$(AR) rcsTP $@ $^

$(B)/portcullis-gateway: $(B)/gateway.a
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--strip-debug $< $(GATEWAY_LIBS) -o $@

$(B)/user/inspect/program.o: $(B)/portcullis-gateway
$(B)/user/inspect/program.o: private USER_FLAGS += -DPC_GATEWAY_IMAGE='"$(B)/portcullis-gateway"'

$(B)/portcullis-gate: $(GATE_SRC:%.c=$(B)/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -static $(patsubst %/dns_types.o,,$^) -ljansson -lmd -lresolv -o $@

include deploy/packaging/packaging.mk
include tests/tests.mk

clean:
	rm -rf $(B)

-include $(shell find $(B)/bpf $(B)/parse $(B)/user $(B)/sanitized -name '*.d' 2>/dev/null)
