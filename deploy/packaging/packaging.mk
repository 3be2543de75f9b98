# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Installing, and the packages. The top Makefile includes this.

ROOT = $(DESTDIR)$(PREFIX)
SHARE = $(ROOT)/share/portcullis
PACKAGES := $(abspath $(B))/packages
RELEASE := portcullis-$(VERSION)-linux-$(ARCH)
RUNNABLE ?= $(B)/portcullis
NOTICE ?= $(CURDIR)/deploy/packaging/NOTICE
debian_arch = $(subst x86_64,amd64,$(subst aarch64,arm64,$(1)))
export DEBIAN_ARCH := $(call debian_arch,$(ARCH))
export NOTICE STRIP SYSROOT

# Files name the paths of the Debian package. Each of these is given the real prefix.
PREFIXED = $(ROOT)/lib/systemd/system/portcullis.service $(ROOT)/bin/portcullis-*run* \
	$(ROOT)/share/man/man1/portcullis*.1 $$(find $(SHARE) -type f)

.PHONY: install uninstall deb tarball portable dist image image-root manifests

$(B)/man/portcullis.1: $(RUNNABLE) deploy/packaging/manual
	rm -rf $(@D)
	deploy/packaging/manual $< $(@D)

install: $(B)/portcullis $(B)/man/portcullis.1 $(NOTICE)
	install -D -m 755 -t $(ROOT)/bin $< deploy/oci/portcullis-runc deploy/oci/portcullis-crun
	install -D -m 644 -t $(ROOT)/lib/systemd/system deploy/systemd/portcullis.service
	install -D -m 644 -t $(ROOT)/share/man/man1 $(B)/man/*.1
	install -D -m 644 deploy/packaging/completion.bash $(ROOT)/share/bash-completion/completions/portcullis
	install -D -m 644 deploy/packaging/completion.zsh $(ROOT)/share/zsh/site-functions/_portcullis
	install -D -m 644 -t $(ROOT)/share/doc/portcullis README.md LICENSE $(NOTICE) \
		docs/*.md docs/*.png
	install -D -m 644 -t $(ROOT)/share/doc/portcullis/guides docs/guides/*.md
	sed -i 's,](docs/,](,g' $(ROOT)/share/doc/portcullis/README.md
	install -D -m 644 -t $(SHARE) deploy/agent.yaml
	install -D -m 755 -t $(SHARE) deploy/packaging/release-pins
	install -D -m 644 -t $(SHARE)/policies deploy/policies/*.yaml
	install -D -m 755 -t $(SHARE)/deciders deploy/deciders/*
	install -D -m 644 -t $(SHARE)/configs deploy/configs/*.yaml
	install -D -m 644 -t $(SHARE)/presets user/policy/presets/*.yaml
	install -D -m 644 -t $(SHARE)/systemd deploy/systemd/portcullis.conf deploy/systemd/logrotate
	install -D -m 644 -t $(SHARE)/oci deploy/oci/daemon.json deploy/oci/*.conf
	install -D -m 755 -t $(SHARE)/oci/path deploy/oci/path/runc
	install -D -m 644 -t $(SHARE)/oci/hooks.d deploy/oci/hooks.d/portcullis.json
	cd deploy && find ci -type f | while read -r file; do \
		install -D -m $$([ -x $$file ] && echo 755 || echo 644) $$file $(abspath $(SHARE))/$$file; done
	sed -i -E 's,/usr(/(bin|share|share/doc)/portcullis),$(PREFIX)\1,g' $(PREFIXED)

uninstall:
	$(if $(DESTDIR),,$(SHARE)/release-pins)
	rm -rf $(SHARE) $(ROOT)/share/doc/portcullis
	rm -f $(addprefix $(ROOT)/bin/,portcullis portcullis-runc portcullis-crun) \
		$(ROOT)/lib/systemd/system/portcullis.service \
		$(ROOT)/share/man/man1/portcullis.1 $(ROOT)/share/man/man1/portcullis-*.1 \
		$(ROOT)/share/bash-completion/completions/portcullis $(ROOT)/share/zsh/site-functions/_portcullis

# $(call stage,DIRECTORY,PREFIX)
stage = rm -rf $(1) && mkdir -p $(PACKAGES) && umask 022 && \
	$(MAKE) -s install DESTDIR=$(1) PREFIX=$(2) && $(STRIP) $(1)$(2)/bin/portcullis

deb: $(B)/portcullis $(B)/man/portcullis.1 $(NOTICE)
	+$(call stage,$(abspath $(B))/stage/deb,/usr)
	rm -f $(PACKAGES)/*.deb
	deploy/packaging/build-deb $(B)/stage/deb $(VERSION) $(PACKAGES) $(B)/portcullis-gateway

tarball: $(B)/portcullis $(B)/man/portcullis.1 $(NOTICE)
	+$(call stage,$(abspath $(B))/stage/dist,/usr/local)
	tar -czf $(PACKAGES)/$(RELEASE).tar.gz --owner 0 --group 0 --sort name -C $(B)/stage/dist/usr \
		--transform 's,^local,$(RELEASE),' local

# See portable.mk. The packages of libraries whose code ends up in the programs come first.
LINKED_IN := libbpf-dev libelf-dev zlib1g-dev libyaml-dev libjansson-dev libsqlite3-dev libevent-dev \
	libcap-dev libseccomp-dev libpsl-dev libidn2-dev libunistring-dev libmd-dev libprotobuf-c-dev \
	libzstd-dev libssl-dev libnghttp2-dev libc6-dev
IN_SYSROOT := $(LINKED_IN) libgcc-12-dev node-llhttp bpftool base-files busybox-static curl \
	ca-certificates liburing-dev libpq-dev libc-bin
OLDEST_GLIBC := 2.34
export OLDEST_GLIBC
make_portable = $(MAKE) PORTABLE=$(B)/portable B=$(B)/portable/$(1) ARCH=$(1)

$(B)/portable/root-%: deploy/packaging/packaging.mk
	rm -rf $@
	deploy/debian-root $@ bookworm $(call debian_arch,$*) $(IN_SYSROOT)
	touch $@

# The program alone, as build/portable/ARCH/portcullis.
portable: $(B)/portable/root-$(OWN_ARCH) $(B)/portable/root-$(ARCH)
	+$(call make_portable,$(OWN_ARCH)) all
	+$(call make_portable,$(ARCH)) all
	deploy/packaging/check-portable $(B)/portable/$(ARCH)/portcullis $(B)/portable/$(ARCH)/portcullis-gateway

dist: portable
	+$(call make_portable,$(ARCH)) tarball deb image
	mkdir -p $(PACKAGES)/$(ARCH)
	rm -f $(PACKAGES)/$(ARCH)/*
	cd $(B)/portable/$(ARCH)/packages && cp $(RELEASE).tar.gz $(PACKAGES) && cp *.deb *.tar $(PACKAGES)/$(ARCH)
	cd $(PACKAGES) && sha256sum $(RELEASE).tar.gz > $(RELEASE).tar.gz.sha256

IMAGE ?= registry.example.com/portcullis:$(VERSION)

image-root: $(B)/portcullis $(B)/portcullis-gate $(NOTICE)
	rm -rf $(B)/stage/image
	deploy/kubernetes/fill-root $(B) $(B)/stage/image

image: image-root
	mkdir -p $(PACKAGES)
	deploy/kubernetes/pack-image $(B)/stage/image $(IMAGE) $(PACKAGES)/portcullis-image.tar

manifests: tools
	deploy/kubernetes/render-manifests deploy/kubernetes/manifests
