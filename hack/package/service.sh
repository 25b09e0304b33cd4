#!/bin/sh
# How the .deb, the .rpm and `make install` manage the systemd unit. Nothing here touches config or state.
set -e

# A script that fails leaves its package half installed, so failed commands are only reported.
warn() { echo "keelson: $1" >&2; }

# systemd is not running while an image is being built.
booted() { [ -d /run/systemd/system ]; }

# Debian lets an administrator forbid packages to start and stop services.
permitted() {
	[ -n "${DPKG_MAINTSCRIPT_PACKAGE-}" ] && [ -x /usr/sbin/policy-rc.d ] || return 0
	/usr/sbin/policy-rc.d keelson.service "$1" || [ $? != 101 ]
}

# Enabling fails if the administrator has masked the unit, which is not an error.
enable_unit() { systemctl --quiet enable keelson.service || true; }

# Unlike `systemctl disable`, this also works after the unit's file is gone.
disable_unit() { rm -f /etc/systemd/system/multi-user.target.wants/keelson.service; }

reload_units() {
	if booted; then systemctl daemon-reload || warn 'systemd has not reloaded its units; run `systemctl daemon-reload`.'; fi
}

start_daemon() {
	systemd-sysusers --inline 'g keelson -' ||
		warn 'systemd-sysusers did not create the group keelson, so only root can use the API; run `groupadd --system keelson && systemctl restart keelson`.'
	reload_units

	if booted && permitted restart && { systemctl --quiet is-enabled keelson.service || systemctl --quiet is-active keelson.service; }; then
		systemctl restart keelson.service || warn 'keelsond did not start; see `journalctl -u keelson`.'
	fi
}

stop_daemon() {
	if booted && permitted stop; then
		systemctl stop keelson.service || true
	fi

	if [ -e /etc/keelson/config.yaml ]; then
		warn '/etc/keelson and /var/lib/keelson are kept. A running kubelet keeps running until the next boot, but nothing restarts it if it exits.'
	fi
}
