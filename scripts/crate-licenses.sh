#!/bin/sh
# Prints the licences and notices of the crates in the Linux binary. A text that several have is printed once.
set -eu
cd "$(dirname "$0")/.."

# This also unpacks the crates.
crates=$(cargo tree --locked --package rolecall --edges normal,no-proc-macro --prefix none --format '{p} {l}')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Our own crates have their folder after the version.
echo "$crates" | grep -v ' (/' | sed 's/ (\*)$//' | sort -u | while read -r name version licence; do
    printf '\n======== %s %s: %s\n' "$name" "$version" "$licence"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/*; do
        case ${file##*/} in LICEN[CS]E* | [Ll]icen[cs]e* | COPYING* | COPYRIGHT* | NOTICE*) ;; *) continue ;; esac
        [ -f "$file" ] || continue
        seen="$work/$(cksum <"$file")"
        if [ -e "$seen" ]; then
            printf '\n-------- %s: as in %s\n' "${file##*/}" "$(cat "$seen")"
        else
            echo "$name $version" >"$seen"
            printf '\n-------- %s\n\n' "${file##*/}"
            cat "$file"
        fi
    done
done
