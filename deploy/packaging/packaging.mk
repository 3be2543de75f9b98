# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Installing, and the packages. The top Makefile includes this.

ROOT = $(DESTDIR)$(PREFIX)
SHARE = $(ROOT)/share/portcullis
PACKAGES := $(abspath $(B))/packages
RELEASE := portcullis-$(VERSION)-linux-$(shell uname -m)

# Files name the paths of the Debian package. Each of these is given the real prefix.
PREFIXED = $(ROOT)/lib/systemd/system/portcullis.service $(ROOT)/bin/portcullis-runc \
	$(ROOT)/share/man/man1/portcullis*.1 $$(find $(SHARE) -type f)

.PHONY: install uninstall deb dist image image-root manifests

$(B)/man/portcullis.1: $(B)/portcullis deploy/packaging/manual
	rm -rf $(@D)
	deploy/packaging/manual $< $(@D)

install: $(B)/portcullis $(B)/man/portcullis.1
	install -D -m 755 -t $(ROOT)/bin $< deploy/oci/portcullis-runc
	install -D -m 644 -t $(ROOT)/lib/systemd/system deploy/systemd/portcullis.service
	install -D -m 644 -t $(ROOT)/share/man/man1 $(B)/man/*.1
	install -D -m 644 deploy/packaging/completion.bash $(ROOT)/share/bash-completion/completions/portcullis
	install -D -m 644 deploy/packaging/completion.zsh $(ROOT)/share/zsh/site-functions/_portcullis
	install -D -m 644 -t $(ROOT)/share/doc/portcullis README.md LICENSE deploy/packaging/NOTICE \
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
	install -D -m 644 -t $(SHARE)/oci deploy/oci/daemon.json deploy/oci/docker.conf
	install -D -m 755 -t $(SHARE)/oci/path deploy/oci/path/runc
	install -D -m 644 -t $(SHARE)/oci/hooks.d deploy/oci/hooks.d/portcullis.json
	cd deploy && find ci -type f | while read -r file; do \
		install -D -m $$([ -x $$file ] && echo 755 || echo 644) $$file $(abspath $(SHARE))/$$file; done
	sed -i -E 's,/usr(/(bin|share|share/doc)/portcullis),$(PREFIX)\1,g' $(PREFIXED)

uninstall:
	$(if $(DESTDIR),,$(SHARE)/release-pins)
	rm -rf $(SHARE) $(ROOT)/share/doc/portcullis
	rm -f $(ROOT)/bin/portcullis $(ROOT)/bin/portcullis-runc $(ROOT)/lib/systemd/system/portcullis.service \
		$(ROOT)/share/man/man1/portcullis.1 $(ROOT)/share/man/man1/portcullis-*.1 \
		$(ROOT)/share/bash-completion/completions/portcullis $(ROOT)/share/zsh/site-functions/_portcullis

# $(call stage,DIRECTORY,PREFIX)
stage = rm -rf $(1) && mkdir -p $(PACKAGES) && umask 022 && \
	$(MAKE) -s install DESTDIR=$(1) PREFIX=$(2) && strip $(1)$(2)/bin/portcullis

deb: $(B)/man/portcullis.1
	+$(call stage,$(abspath $(B))/stage/deb,/usr)
	rm -f $(PACKAGES)/*.deb
	deploy/packaging/build-deb $(B)/stage/deb $(VERSION) $(PACKAGES) $(B)/portcullis-gateway

dist: $(B)/man/portcullis.1
	+$(call stage,$(abspath $(B))/stage/dist,/usr/local)
	tar -czf $(PACKAGES)/$(RELEASE).tar.gz --owner 0 --group 0 --sort name -C $(B)/stage/dist/usr \
		--transform 's,^local,$(RELEASE),' local

IMAGE ?= registry.example.com/portcullis:$(VERSION)

image-root: $(B)/portcullis $(B)/portcullis-gate
	rm -rf $(B)/stage/image
	deploy/kubernetes/fill-root $(B) $(B)/stage/image

image: image-root
	mkdir -p $(PACKAGES)
	deploy/kubernetes/pack-image $(B)/stage/image $(IMAGE) $(PACKAGES)/portcullis-image.tar

manifests: tools
	deploy/kubernetes/render-manifests deploy/kubernetes/manifests
