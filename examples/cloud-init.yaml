#cloud-config
# Joins a new Debian or Ubuntu machine as a worker. Replace the package's address and checksum, and the three
# values from `keelson cluster token` or `kubeadm token create --print-join-command`.
# With no kubelet on the host, Keelson pulls an image of the cluster's version.
# --prepare-host sets up the kernel and containerd. Leave it out if the machine's image or another tool does that.
#
# Anything that can reach the machine's metadata service can read user data, so use a token that expires soon.

package_update: true
packages: [containerd, containernetworking-plugins, curl]

write_files:
  - path: /run/keelson-join-token
    permissions: "0600"
    content: abcdef.0123456789abcdef
  - path: /etc/keelson/patches/labels.yaml
    permissions: "0600"
    content: |
      machine:
        nodeLabels:
          example.com/pool: general

runcmd:
  - set -e
  - curl --fail --silent --show-error --location --retry 5 --output /var/tmp/keelson.deb https://packages.example.com/keelson.deb
  - echo 'PACKAGE_SHA256  /var/tmp/keelson.deb' | sha256sum --check
  - dpkg --install /var/tmp/keelson.deb
  - keelson join 192.0.2.1:6443 --token-file /run/keelson-join-token --discovery-token-ca-cert-hash sha256:CA_HASH --prepare-host --timeout 15m
  - rm /run/keelson-join-token /var/tmp/keelson.deb
