#!/bin/sh
# Builds the images rolecall:slim and rolecall:full with buildah, around the binary in dist/.
#
#   ARCH              amd64, arm64, ppc64le or s390x, if not this machine's. It needs qemu-user-static
#   BASE=debootstrap  stand both on a Debian made here, for machines that can pull no image (needs root)
#   SOURCE_URL        the repository's address, for the labels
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

mkdir -p dist
scripts/crate-licenses.sh >dist/crate-licenses.txt

version=$(scripts/version.sh)
commit=${ROLECALL_COMMIT:-$(git rev-parse HEAD)}

for image in slim full; do
    # shellcheck disable=SC2086 # Both variables hold several flags.
    buildah build --layers --file images/Dockerfile --target $image --tag rolecall:$image ${ARCH:+--platform "linux/$ARCH"} \
        --build-arg "VERSION=$version" --build-arg "COMMIT=$commit" --build-arg "SOURCE_URL=${SOURCE_URL:-}" \
        $bases ${BUILD_FLAGS:-} .
done
