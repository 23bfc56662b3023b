#!/bin/sh
# Installs the full image's programs, and Python and its packages where upstream's image has them, so that operators'
# pip steps find them.
set -eu

install_python_packages() {
    python3 -m pip install --no-cache-dir --requirement "$(dirname "$0")/requirements.txt"
}

if command -v microdnf >/dev/null; then
    # Upstream had the real dnf up to v1.41, and Dockerfiles pass it options that microdnf lacks, such as --security.
    microdnf update --assumeyes
    microdnf install --assumeyes --nodocs --setopt=install_weak_deps=0 \
        dnf findutils gzip openssl python3.12 shadow-utils tar yum
    # /usr/bin/python3 stays the older Python that dnf runs on.
    ln -sf /usr/bin/python3.12 /usr/local/bin/python3
    python3 -m ensurepip --upgrade --default-pip
    case $(uname -m) in
        x86_64 | aarch64) install_python_packages ;;
        *)
            # Not every package has a wheel for the other architectures.
            set -- cargo gcc libffi-devel openssl-devel python3.12-devel
            dnf install --assumeyes "$@"
            CARGO_HOME=/tmp/setup/cargo install_python_packages
            dnf remove --assumeyes "$@"
            ;;
    esac
    dnf clean all
    microdnf clean all
else
    # Debian's dnf has no repository, so it installs nothing until a Dockerfile adds one.
    apt-get update
    apt-get install --yes --no-install-recommends ca-certificates curl dnf gawk gpg python3 python3-pip rpm
    ln -s dnf /usr/bin/yum
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/lib/python3*/EXTERNALLY-MANAGED
    install_python_packages
fi
