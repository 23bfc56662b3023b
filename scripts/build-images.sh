#!/bin/sh
# Builds the images rolecall:slim and rolecall:full with buildah, around the binary in dist/.
#
#   BASE=debootstrap  stand both on a Debian made here, for machines that can pull no image (needs root)
#   BUILD_FLAGS       more flags for `buildah build`, such as a volume with a proxy's certificate
set -eu
cd "$(dirname "$0")/.."

bases=
if [ "${BASE:-}" = debootstrap ]; then
    base=localhost/rolecall-debootstrap
    if ! buildah inspect --type image $base >/dev/null 2>&1; then
        container=$(buildah from scratch)
        root=$(buildah mount "$container")
        debootstrap --variant=minbase bookworm "$root"
        rm -f "$root"/var/cache/apt/archives/*.deb
        buildah commit --rm "$container" $base
    fi
    bases="--build-arg TOOLS_BASE=$base --build-arg FULL_BASE=$base"
fi

for image in slim full; do
    # shellcheck disable=SC2086 # Both variables hold several flags.
    buildah build --layers --file images/Dockerfile --target $image --tag rolecall:$image $bases ${BUILD_FLAGS:-} .
done
