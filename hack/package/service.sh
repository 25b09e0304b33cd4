#!/bin/sh
# What the .deb, the .rpm and `make install` do to a host, besides its files. None of it touches config or state.
set -e

# In an image that is being built, there is no systemd to talk to.
booted() { [ -d /run/systemd/system ]; }

# Debian lets an administrator forbid packages to start and stop services.
permitted() {
	[ -n "${DPKG_MAINTSCRIPT_PACKAGE-}" ] && [ -x /usr/sbin/policy-rc.d ] || return 0
	/usr/sbin/policy-rc.d keelson.service "$1" || [ $? != 101 ]
}

# A masked unit cannot be enabled, which is the administrator's choice.
enable_unit() { systemctl --quiet enable keelson.service || true; }

# This works when the unit's file is gone, as `systemctl disable` may not.
disable_unit() { rm -f /etc/systemd/system/multi-user.target.wants/keelson.service; }

reload_units() { if booted; then systemctl daemon-reload; fi; }

# A daemon that does not start must not leave the package half installed.
start_daemon() {
	systemd-sysusers --inline 'g keelson -'
	reload_units

	if booted && permitted restart && { systemctl --quiet is-enabled keelson.service || systemctl --quiet is-active keelson.service; }; then
		systemctl restart keelson.service || echo 'keelsond has not started; `journalctl -u keelson` says why.' >&2
	fi
}

stop_daemon() {
	if booted && permitted stop; then
		systemctl stop keelson.service || true
	fi

	if [ -e /etc/keelson/config.yaml ]; then
		echo 'Kept: /etc/keelson and /var/lib/keelson. A kubelet that is running stays until the next boot, with nothing to restart it.' >&2
	fi
}
