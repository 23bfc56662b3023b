#!/bin/sh
# Prints the version of Cargo.toml as a tag, such as v1.2.3. Given a tag, fails unless it is that one.
set -eu
cd "$(dirname "$0")/.."

id=$(cargo pkgid --locked --package rolecall)
version=v${id##*[#@]}
if [ "${1:-$version}" != "$version" ]; then
    echo "version.sh: the tag is $1, but Cargo.toml has $version" >&2
    exit 1
fi
echo "$version"
