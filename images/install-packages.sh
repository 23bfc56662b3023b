#!/bin/sh
# Installs Python and ansible-core where upstream's image has them, so that operators' pip steps find them.
set -eu

if command -v microdnf >/dev/null; then
    microdnf update --assumeyes
    microdnf install --assumeyes python3.12
    microdnf clean all
    ln -sf /usr/bin/python3.12 /usr/local/bin/python3
    python3 -m ensurepip --upgrade
else
    apt-get update
    apt-get install --yes --no-install-recommends ca-certificates python3 python3-pip
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/lib/python3*/EXTERNALLY-MANAGED
fi
python3 -m pip install --no-cache-dir --requirement "$(dirname "$0")/requirements.txt"
