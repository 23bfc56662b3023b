#!/bin/sh
# Lays out, from Debian's static builds, the files that both images have and those that only the slim one needs.
set -eu

apt-get update
apt-get install --yes --no-install-recommends bash-static busybox-static ca-certificates tini

common=/layout/common
mkdir -p $common/etc/ansible
cp /usr/bin/tini-static $common/tini
echo 'localhost ansible_connection=local' >$common/etc/ansible/hosts
printf '[defaults]\nroles_path = /opt/ansible/roles\nlibrary = /usr/share/ansible/openshift\n' >$common/etc/ansible/ansible.cfg
# A static binary must not be sent to name services that are shared libraries.
printf 'passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n' >$common/etc/nsswitch.conf

mkdir -p /layout/slim
cd /layout/slim
mkdir -p usr/bin usr/local/bin usr/share/doc etc/ssl/certs tmp
ln -s usr/bin bin
cp /bin/busybox usr/bin/busybox
for tool in $(busybox --list); do
    [ -e "usr/bin/$tool" ] || ln -s busybox "usr/bin/$tool"
done
# Upstream's /bin/sh is bash, and roles use its syntax without saying so.
cp /bin/bash-static usr/bin/bash
ln -sf bash usr/bin/sh
ln -s ansible-operator usr/local/bin/ansible-galaxy
cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/
echo 'root:x:0:0:root:/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
for package in bash-static busybox-static ca-certificates tini; do
    cp "/usr/share/doc/$package/copyright" "usr/share/doc/$package.copyright"
done
