#!/bin/sh
# Lays out, from Debian's static builds, the files that both images have and those that only the slim one needs.
set -eu

apt-get update
apt-get install --yes --no-install-recommends bash-static busybox-static ca-certificates tini

common=/layout/common
mkdir -p $common/etc/ansible $common/licenses
cp /usr/bin/tini-static $common/tini
echo 'localhost ansible_connection=local' >$common/etc/ansible/hosts
printf '[defaults]\nroles_path = /opt/ansible/roles\nlibrary = /usr/share/ansible/openshift\n' >$common/etc/ansible/ansible.cfg
# A static binary must not be sent to name services that are shared libraries.
printf 'passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n' >$common/etc/nsswitch.conf
cp /usr/share/doc/tini/copyright $common/licenses/tini.txt
# Every static program has glibc in it.
cp /usr/share/doc/libc6/copyright $common/licenses/glibc.txt
cp /usr/share/common-licenses/LGPL-2.1 $common/licenses/

mkdir -p /layout/slim
cd /layout/slim
mkdir -p usr/bin usr/local/bin etc/ssl/certs licenses tmp var/lib/dpkg/status.d
ln -s usr/bin bin
cp /bin/busybox usr/bin/busybox
grep -v '^#' "$(dirname "$0")/busybox-programs.txt" | xargs -n 1 | xargs -I NAME ln -s busybox usr/bin/NAME
# Upstream's /bin/sh is bash, and roles use its syntax without saying so.
cp /bin/bash-static usr/bin/bash
ln -s bash usr/bin/sh
ln -s ansible-operator usr/local/bin/ansible-galaxy
cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/
echo 'root:x:0:0:root:/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group

for package in bash-static busybox-static ca-certificates; do
    cp "/usr/share/doc/$package/copyright" "licenses/$package.txt"
done
cp /usr/share/common-licenses/GPL-2 /usr/share/common-licenses/GPL-3 /usr/share/common-licenses/MPL-2.0 licenses/
# Scanners match these records against Debian's advisories, as they do in distroless images.
cp --dereference /etc/os-release /etc/debian_version etc/
for package in bash-static busybox-static ca-certificates tini; do
    dpkg-query --status $package >var/lib/dpkg/status.d/$package
done
