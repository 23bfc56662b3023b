#!/bin/sh
# Runs the named fuzz targets, or all, one after another, for FUZZ_SECONDS each. Stable Rust is enough.
set -eu
cd "$(dirname "$0")/.."

prefix=${TOOLS_DIR:-$PWD/.tools}/cargo-fuzz
PATH=$PATH:$prefix/bin
command -v cargo-fuzz >/dev/null || cargo install --locked --debug --root "$prefix" cargo-fuzz

# The recorded expressions lead the fuzzer to every filter.
mkdir -p fuzz/corpus/template
grep -roh --include='*.jsonl' '{{ [^"\\]* }}' tests/conformance | split -l 1 -a 4 - fuzz/corpus/template/recorded-

# Sanitizers need nightly Rust, and have little to find where unsafe code is forbidden.
cargo fuzz build --dev --sanitizer none
for target in ${*:-$(cargo fuzz list)}; do
    # What is found goes to the first folder. The roles are only read, as inputs to start from.
    mkdir -p "fuzz/corpus/$target"
    cargo fuzz run --dev --sanitizer none "$target" "fuzz/corpus/$target" roles -- \
        -dict="fuzz/dictionaries/$target.dict" -max_len=256 -max_total_time="${FUZZ_SECONDS:-120}" -print_funcs=0
done
