# The .deb and the .rpm. nfpm.go puts the files and scripts in a directory, and runs nfpm there.
# Every mode is given, so that the result does not depend on the umask.
name: keelson
version: ${VERSION}
version_schema: none
arch: ${ARCH}
license: Apache-2.0
section: admin
# Debian requires an address, and the project has none. Nobody can register one under .invalid.
maintainer: Keelson <keelson@packages.invalid>
description: |-
  node agent that runs the kubelet from a machine config
  Keelson turns one machine config, plus patches, into a running kubelet.
  It checks each change, and rolls back one that fails.
depends: [systemd]

contents:
  - {src: bin, dst: /usr/bin, file_info: {mode: 0755}}
  - {src: lib, dst: /usr/lib, file_info: &data {mode: 0644}}
  - {src: share/man, dst: /usr/share/man, file_info: *data}
  - {src: share/bash-completion, dst: /usr/share/bash-completion, file_info: *data}
  - {src: share/fish, dst: /usr/share/fish, file_info: *data}
  - {src: share/doc/keelson/keelson.ps1, dst: /usr/share/doc/keelson/, file_info: *data}

  - {packager: deb, src: share/zsh/site-functions, dst: /usr/share/zsh/vendor-completions, file_info: *data}
  - {packager: deb, src: share/doc/keelson/LICENSE, dst: /usr/share/doc/keelson/copyright, file_info: *data}
  - {packager: deb, src: share/doc/keelson/THIRD_PARTY_NOTICES, dst: /usr/share/doc/keelson/, file_info: *data}

  - {packager: rpm, src: share/zsh, dst: /usr/share/zsh, file_info: *data}
  - {packager: rpm, type: dir, dst: /usr/share/doc/keelson}
  - {packager: rpm, type: license, src: share/doc/keelson/LICENSE, dst: /usr/share/doc/keelson/LICENSE, file_info: *data}
  - {packager: rpm, type: license, src: share/doc/keelson/THIRD_PARTY_NOTICES, dst: /usr/share/doc/keelson/THIRD_PARTY_NOTICES, file_info: *data}

overrides:
  deb:
    recommends: [containerd | containerd.io]
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    recommends: [containerd]
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}

rpm:
  # The default is the name of the machine that builds the package.
  buildhost: localhost
