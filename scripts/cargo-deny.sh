#!/bin/sh
# Prints the path of cargo-deny. If it is not on PATH, installs it into .tools/: from conda-forge, else from source.
set -eu

prefix=${TOOLS_DIR:-$(cd "$(dirname "$0")/.." && pwd)/.tools}/cargo-deny

command -v cargo-deny && exit
if [ ! -x "$prefix/bin/cargo-deny" ]; then
    { conda=$(command -v micromamba || command -v conda) &&
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge cargo-deny; } >&2 ||
        cargo install --locked --debug --root "$prefix" cargo-deny >&2
fi
echo "$prefix/bin/cargo-deny"
