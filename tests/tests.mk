# SPDX-License-Identifier: GPL-2.0-only OR MIT
# The demo, the tests and the linters. The top Makefile includes this.

export PORTCULLIS_BUILD := $(abspath $(B))
export PYTHONPYCACHEPREFIX := $(abspath $(B))/pycache
export BPFTOOL PYTHON

# Programs that are not installed, because Debian lacks them or would start a daemon with them.
TOOLS_DIR ?= $(abspath $(B))/tools
export TOOLS_DIR
TOOLS := $(foreach tool,actionlint helm promtool,$(if $(shell command -v $(tool)),,$(TOOLS_DIR)/bin/$(tool)))
export PATH := $(PATH):$(TOOLS_DIR)/bin
CACHES := $(addprefix $(TOOLS_DIR)/,bindfs nginx registry sccache verdaccio)
POSTGRES := $(TOOLS_DIR)/postgres

CLIENTS := $(addprefix $(B)/tests/clients/,resolve-glibc resolve-musl resolve-ares resolve-go \
	Resolve.class uring first_call load balancer.o)
CLIENT_FLAGS = -std=gnu11 -D_GNU_SOURCE $(WARNINGS)

# Everything in user/ that needs no kernel, and the kernel side's parsers, under the sanitizers.
TEST_FLAGS = $(USER_FLAGS) $(GATEWAY_FLAGS) -Itests -DPC_TOP='"$(CURDIR)"' -DPC_SANITIZED=1 \
	-DPC_GATEWAY_IMAGE='"$(B)/sanitized/portcullis-gateway"'
TESTED_SRC := $(wildcard user/base/*.c user/policy/*.c user/http/*.c user/store/*.c) $(PARSER_SRC) \
	$(wildcard user/events/*.c) user/sys/process.c user/confine/environment.c user/gateway/bpf_loop.c \
	user/sys/process.c user/kubernetes/nri_wire.c user/kubernetes/nri_plugin.c tests/unit/parsers.c
UNIT_SRC := $(wildcard tests/unit/test_*.c) tests/unit/main.c
FUZZERS := $(patsubst %.c,$(B)/%,$(wildcard tests/fuzz/*.c))
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 300
SOAK = env SOAK_SECONDS=$(SOAK_SECONDS) $(PYTHON) -m pytest -qs --tb=short e2e/test_soak.py \
	e2e/test_soak_faults.py
LOCKUPS_PANIC := loglevel=7 oops=panic softlockup_panic=1 hung_task_panic=1 \
	sysctl.kernel.panic_on_rcu_stall=1

C_FILES = $(shell find bpf include tests user vmlinux -name '*.[ch]')
SCRIPTS = $(shell find .ci deploy tests -type f -exec awk \
	'FILENAME ~ /\.(ba)?sh$$/ || /^.!.*[\/ ](ba|da|busybox )?sh( |$$)/ { print FILENAME } { nextfile }' {} +)
NODE_SCRIPTS = $(shell find deploy tests -name '*.js')

.PHONY: bench check check-programs demo soak test test-all test-k8s test-platforms portable-clients test-programs tools releases fuzz \
	lint lint-code

demo:
	@deploy/install-packages build lab
	@$(MAKE) -s -j$(JOBS) all $(TOOLS_DIR)/nginx $(POSTGRES)
	@tests/demo

check:
	@deploy/install-packages build check
	@$(MAKE) -s -j$(JOBS) check-programs
	@tests/run check

test:
	@deploy/install-packages build deb image lab test
	@$(MAKE) -s -j$(JOBS) test-programs tools $(CACHES) $(POSTGRES) deb
	@tests/run check kernel files

test-all: test
	@deploy/install-packages dist guests
	@$(MAKE) -s -j$(JOBS) releases dist
	@tests/run guests

test-k8s:
	@deploy/install-packages build image lab guests test
	@$(MAKE) -s -j$(JOBS) image tools $(POSTGRES)
	@tests/k8s/run

test-platforms:
	@deploy/install-packages build lab test dist guests platforms
	@$(MAKE) -s -j$(JOBS) test-programs releases $(CACHES) $(POSTGRES)
	@for arch in x86_64 aarch64; do \
		$(MAKE) -s -j$(JOBS) ARCH=$$arch dist && $(MAKE) -s -j$(JOBS) ARCH=$$arch portable-clients || exit; \
	done
	@tests/platforms/run

portable-clients:
	+$(call make_portable,$(ARCH)) $(addprefix $(B)/portable/$(ARCH)/tests/clients/,resolve-glibc first_call balancer.o uring)

bench:
	@deploy/install-packages build lab guests bench
	@$(MAKE) -s -j$(JOBS) all $(B)/tests/clients/load $(B)/peers $(TOOLS_DIR)/proxies $(CACHES) $(POSTGRES)
	@cd tests && $(PYTHON) -m bench $(PARTS)
	@for suite in $(if $(PARTS),,bookworm trixie); do \
		tests/vm/boot $$suite lsm=lockdown,yama $(PYTHON) -m bench programs hooks || exit; \
	done

# The first guest is there for its clock and the security hooks, and the second to show a lock-up on its
# console. Its two processors take turns, or QEMU would trip over the kernel's patching of its own code.
soak:
	@deploy/install-packages build lab guests test
	@$(MAKE) -s -j$(JOBS) all
	@cd tests && $(SOAK) && vm/boot trixie lsm=lockdown,yama $(SOAK)
	@cd tests && GUEST_CPUS=2 GUEST_ACCEL=tcg,thread=single \
		vm/boot trixie-backports '$(LOCKUPS_PANIC)' env PORTCULLIS_FILE_BACKEND=fsnotify $(SOAK)

$(B)/peers:
	npm install --silent --ignore-scripts --prefix $@ @anthropic-ai/sandbox-runtime@0.0.78

check-programs: all $(B)/tests/unit/run $(FUZZERS)

test-programs: check-programs $(B)/portcullis-gate $(B)/sanitized/portcullis $(CLIENTS)

# Each folder of tests/released is named VERSION-COMMIT. A tarball or a shallow clone lacks the commits.
RELEASES := $(notdir $(wildcard tests/released/*.*-*))
commit_of = $(lastword $(subst -, ,$(1)))
IN_HISTORY := $(foreach release,$(RELEASES),\
	$(shell git cat-file -e $(call commit_of,$(release)) 2>/dev/null && echo $(release)))

releases: $(IN_HISTORY:%=$(B)/releases/%/portcullis)

$(B)/releases/%/portcullis:
	rm -rf $(B)/release-sources/$*
	mkdir -p $(B)/release-sources/$*
	git archive $(call commit_of,$*) | tar -x -C $(B)/release-sources/$*
	$(MAKE) -C $(B)/release-sources/$* B=build WERROR=
	install -D $(B)/release-sources/$*/build/portcullis $@

tools: $(TOOLS)

$(TOOLS_DIR)/nginx:
	tests/vm/unpack $@ nginx libnginx-mod-http-dav-ext

$(TOOLS_DIR)/registry:
	tests/vm/unpack $@ docker-registry skopeo

$(POSTGRES):
	tests/vm/unpack $@ postgresql

$(TOOLS_DIR)/bindfs:
	tests/vm/unpack $@ bindfs

$(TOOLS_DIR)/proxies:
	tests/vm/unpack $@ haproxy squid-openssl

# Debian 12's has no WebDAV.
$(TOOLS_DIR)/sccache:
	tests/vm/conda $@ sccache

# The last version that runs on Debian 12's Node.
$(TOOLS_DIR)/verdaccio:
	npm install --silent --ignore-scripts --prefix $@.part verdaccio@5.33.0
	mv $@.part $@

# It is a package of its own since Debian 13.
$(TOOLS_DIR)/bin/promtool:
	tests/vm/unpack $(TOOLS_DIR)/prometheus prometheus promtool
	install -D $(TOOLS_DIR)/prometheus/usr/bin/promtool $@
	rm -r $(TOOLS_DIR)/prometheus

# The version for Go is one that Debian 12's compiler can build.
$(TOOLS_DIR)/bin/actionlint:
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(TOOLS_DIR)/conda --override-channels -c conda-forge actionlint && \
		install -D $(TOOLS_DIR)/conda/bin/actionlint $@ && rm -r $(TOOLS_DIR)/conda; \
	else \
		GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@v1.6.26; \
	fi

$(TOOLS_DIR)/bin/helm:
	tests/vm/conda $(TOOLS_DIR)/helm kubernetes-helm
	install -D $(TOOLS_DIR)/helm/bin/helm $@
	rm -r $(TOOLS_DIR)/helm

$(B)/tests/clients:
	mkdir -p $@
$(CLIENTS): | $(B)/tests/clients

$(B)/tests/clients/resolve-glibc: tests/lab/clients/resolve.c
	$(CC) $(CLIENT_FLAGS) $< -o $@
$(B)/tests/clients/resolve-musl: tests/lab/clients/resolve.c
	musl-gcc -static $(CLIENT_FLAGS) $< -o $@
$(B)/tests/clients/resolve-ares: tests/lab/clients/resolve.c
	$(CC) $(CLIENT_FLAGS) -DWITH_ARES -DCARES_NO_DEPRECATED $< -lcares -o $@
$(B)/tests/clients/resolve-go: tests/lab/clients/resolve.go
	CGO_ENABLED=0 GOCACHE=$(abspath $(B))/gocache go build -o $@ $<
$(B)/tests/clients/Resolve.class: tests/lab/clients/Resolve.java
	javac -Xlint:all -Werror -d $(@D) $<
$(B)/tests/clients/uring: tests/lab/clients/uring.c
	$(CC) $(CLIENT_FLAGS) $< -luring -o $@
$(B)/tests/clients/load: tests/lab/clients/load.c
	$(CC) $(CLIENT_FLAGS) -O2 $< -lresolv -o $@
$(B)/tests/clients/balancer.o: tests/lab/clients/balancer.bpf.c
	$(CLANG) $(BPF_FLAGS) -c $< -o $@
$(B)/tests/clients/first_call: tests/lab/clients/first_call.c
	$(CC) $(CLIENT_FLAGS) -O1 -static -nostdlib -fno-stack-protector -Wl,-e,start $< -o $@

$(B)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CLANG) $(TEST_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

TESTED_OBJ := $(TESTED_SRC:%.c=$(B)/sanitized/%.o) $(B)/nri.pb-c.o

$(B)/tests/unit/run: $(UNIT_SRC:%.c=$(B)/sanitized/%.o) $(TESTED_OBJ)
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) $^ $(USER_LIBS) -lcunit -o $@

$(B)/sanitized/llhttp/%.o: $(LLHTTP_SOURCES)/%.c
	@mkdir -p $(@D)
	$(CLANG) $(LLHTTP_FLAGS) -O1 -g -fsanitize=address,fuzzer-no-link -c $< -o $@

$(B)/sanitized/gateway.a: $(patsubst %.c,$(B)/sanitized/%.o,$(GATEWAY_SRC) $(PARSER_SRC)) \
		$(LLHTTP_OBJ:$(B)/%=$(B)/sanitized/%)
	rm -f $@
	$(AR) rcsTP $@ $(filter-out %/main.o,$^)

$(B)/sanitized/portcullis-gateway: $(B)/sanitized/user/gateway/main.o $(B)/sanitized/gateway.a
	$(CLANG) $(SANITIZE) $^ $(GATEWAY_LIBS) -o $@

# This differs from the real program only in the gateway that it holds.
$(B)/sanitized/program.o: user/inspect/program.c $(B)/sanitized/portcullis-gateway
	$(CC) $(TEST_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(B)/sanitized/portcullis: $(filter-out %/inspect/program.o,$(USER_OBJ)) $(B)/sanitized/program.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(USER_LIBS) -o $@

$(B)/tests/fuzz/http1 $(B)/tests/fuzz/http2: $(B)/sanitized/tests/fuzz/support/framing.o

$(FUZZERS): $(B)/%: $(B)/sanitized/%.o $(TESTED_OBJ) $(B)/sanitized/gateway.a
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer $(filter %.o,$^) $(filter %.a,$^) \
		$(USER_LIBS) $(GATEWAY_LIBS) -o $@

# New inputs collect in the build directory; tests/fuzz/corpus is only read.
fuzz: $(FUZZERS)
	for fuzzer in $(FUZZERS); do \
		mkdir -p $$fuzzer.corpus && $$fuzzer -max_total_time=$(FUZZ_SECONDS) \
			-artifact_prefix=$$fuzzer- $$fuzzer.corpus tests/fuzz/corpus/$${fuzzer##*/} || exit; \
	done

# Objects that have been built already would hide their warnings.
LINT_DIR ?= $(B)/lint

lint:
	@deploy/install-packages build lab test lint
	@$(MAKE) -s -j$(JOBS) B=$(LINT_DIR) WERROR=-Werror tools lint-code

# A node that is not Debian's finds eslint's modules only through NODE_PATH.
lint-code: test-programs $(patsubst %.c,$(B)/tidy/%,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck --external-sources $(SCRIPTS)
	NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc \
		--config user/report/eslint.json user/report/page
	$(if $(NODE_SCRIPTS),NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc \
		--config user/report/eslint.json --env node --parser-options ecmaVersion:2020 $(NODE_SCRIPTS))
	test -z "$$(gofmt -l tests)"
	$(PYTHON) -m black --quiet --check --diff --line-length 100 tests deploy/deciders/*
	$(PYTHON) -m flake8 --config tests/setup.cfg tests deploy/deciders/*
	$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(B)/mypy tests/lab tests/bench \
		deploy/deciders/*

$(B)/tidy/%: %.c .clang-tidy $(filter %.h,$(C_FILES)) $(B)/portcullis.skel.h $(B)/portcullis.digest.h \
		$(B)/nri.pb-c.h
	@mkdir -p $(@D)
	clang-tidy --quiet $< -- $(if $(filter bpf/% %.bpf.c,$<),$(BPF_FLAGS),$(TEST_FLAGS)) > $@.log 2>&1 || \
		{ cat $@.log; exit 1; }
	@touch $@
