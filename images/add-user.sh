#!/bin/sh
# Adds upstream's user. Its home belongs to group 0, which is the group of any UID that a cluster assigns.
set -eu

echo "$USER_NAME:x:$USER_UID:0:$USER_NAME user:$HOME:/sbin/nologin" >>/etc/passwd
mkdir -p "$HOME/.ansible/tmp"
chown -R "$USER_UID:0" "$HOME"
chmod -R ug+rwx "$HOME"
