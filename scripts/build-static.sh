#!/bin/sh
# Builds dist/ansible-operator-linux-ARCH for this machine's architecture, with no shared library.
# The C library is the machine's glibc, which must be 2.36 or newer to load packed relocations and to find users
# and hosts without shared libraries.
set -eu
cd "$(dirname "$0")/.."

target=$(uname -m)-unknown-linux-gnu
case $target in
    x86_64-*) arch=amd64 ;;
    aarch64-*) arch=arm64 ;;
    *) echo "build-static.sh: the images are for amd64 and arm64, not $(uname -m)" >&2 && exit 1 ;;
esac

# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs" \
    cargo build --locked --release --target "$target" --package rolecall
install -D --strip "${CARGO_TARGET_DIR:-target}/$target/release/ansible-operator" "dist/ansible-operator-linux-$arch"
