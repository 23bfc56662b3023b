#!/bin/sh
# Builds dist/ansible-operator-linux-ARCH, with no shared library.
# The C library is the compiler's glibc, which must be 2.36 or newer to load packed relocations and to find users
# and hosts without shared libraries.
#
#   ARCH  amd64, arm64, ppc64le or s390x, if not this machine's. It needs Rust's target, and Debian's or Ubuntu's
#         package crossbuild-essential-ARCH (ppc64el for ppc64le)
set -eu
cd "$(dirname "$0")/.."

flags="-C target-feature=+crt-static"
case ${ARCH:-$(uname -m)} in
    # Only this one is position-independent when static, and so has relocations.
    amd64 | x86_64) arch=amd64 cpu=x86_64 flags="$flags -C link-arg=-Wl,-z,pack-relative-relocs" ;;
    arm64 | aarch64) arch=arm64 cpu=aarch64 ;;
    ppc64le) arch=ppc64le cpu=powerpc64le ;;
    s390x) arch=s390x cpu=s390x ;;
    *) echo "build-static.sh: the images are for amd64, arm64, ppc64le and s390x, not ${ARCH:-$(uname -m)}" >&2 && exit 1 ;;
esac
target=$cpu-unknown-linux-gnu
case $(uname -m) in
    "$arch" | "$cpu") ;;
    *) flags="$flags -C linker=$cpu-linux-gnu-gcc" ;;
esac

# It records the crates and their versions in the binary, where scanners look for them.
prefix=${TOOLS_DIR:-$PWD/.tools}/cargo-auditable
PATH=$PATH:$prefix/bin
command -v cargo-auditable >/dev/null || cargo install --locked --debug --root "$prefix" cargo-auditable@0.7.7

# Naming the target keeps the flags away from procedural macros, which cannot be static.
RUSTFLAGS=$flags cargo auditable build --locked --release --target "$target" --package rolecall
install -D "${CARGO_TARGET_DIR:-target}/$target/release/ansible-operator" "dist/ansible-operator-linux-$arch"
