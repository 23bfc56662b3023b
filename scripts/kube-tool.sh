#!/bin/sh
# Prints the path of etcd, kube-apiserver or kubectl. Looks in KUBEBUILDER_ASSETS, then on PATH, then in .tools/,
# where it installs all three if need be. It finds kube-controller-manager and helm too, which only conda installs,
# and helm3, which is the older major version of helm.
#
#   TOOLS_DIR         the folder to use in place of .tools/
#   ENVTEST_BASE_URL  a mirror of the releases of kubernetes-sigs/controller-tools
set -eu

KUBERNETES_VERSION=1.34.3
HELM_VERSION=4.2.0
HELM3_VERSION=3.19.0
ENVTEST_VERSION=v1.34.1
PROGRAMS="etcd kube-apiserver kubectl"

tools=${TOOLS_DIR:-$(cd "$(dirname "$0")/.." && pwd)/.tools}
installed=$tools/kubernetes

fail() {
    echo "kube-tool.sh: $*" >&2
    exit 1
}

# The installers leave the programs in $work/bin.
install_with_conda() {
    "$1" create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge \
        "kubernetes-server=$KUBERNETES_VERSION" "kubernetes-client=$KUBERNETES_VERSION" etcd \
        "kubernetes-helm=$HELM_VERSION"
    for program in $PROGRAMS kube-controller-manager helm; do
        cp "$work/conda/bin/$program" "$work/bin/"
    done
}

install_helm3() {
    "$1" create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge \
        "kubernetes-helm=$HELM3_VERSION"
    cp "$work/conda/bin/helm" "$work/bin/helm3"
}

install_envtest() {
    case $(uname -m) in
        x86_64) arch=amd64 ;;
        aarch64) arch=arm64 ;;
        *) arch=$(uname -m) ;;
    esac
    archive=envtest-$ENVTEST_VERSION-$(uname -s | tr '[:upper:]' '[:lower:]')-$arch.tar.gz
    base=${ENVTEST_BASE_URL:-https://github.com/kubernetes-sigs/controller-tools/releases/download}
    for file in "$archive" "$archive.sha512"; do
        url=$base/envtest-$ENVTEST_VERSION/$file
        curl --fail --silent --show-error --location --output "$work/$file" "$url" ||
            fail "cannot download $url; set KUBEBUILDER_ASSETS to a folder that holds $PROGRAMS"
    done
    expected=$(cut -d ' ' -f 1 "$work/$archive.sha512")
    actual=$(sha512 <"$work/$archive" | cut -d ' ' -f 1)
    [ -n "$actual" ] && [ "$actual" = "$expected" ] || fail "$archive does not match its checksum"
    tar -xzf "$work/$archive" -C "$work"
    for program in $PROGRAMS; do
        mv "$work/controller-tools/envtest/$program" "$work/bin/"
    done
}

# macOS has only the second.
sha512() {
    if command -v sha512sum >/dev/null; then sha512sum; else shasum -a 512; fi
}

install() {
    echo "Installing $name and what comes with it into $installed"
    mkdir -p "$installed"
    work=$(mktemp -d "$tools/download.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    mkdir "$work/bin"
    if conda=$(command -v micromamba || command -v conda); then
        if [ "$name" = helm3 ]; then install_helm3 "$conda"; else install_with_conda "$conda"; fi
    else
        case " $PROGRAMS " in
            *" $name "*) install_envtest ;;
            *) fail "envtest has no $name: install micromamba or conda, or set KUBEBUILDER_ASSETS" ;;
        esac
    fi
    # A rename, so that an interrupted installation leaves no half-written program.
    mv -f "$work"/bin/* "$installed/"
}

case ${1:-} in
    etcd | kube-apiserver | kubectl | kube-controller-manager | helm | helm3) name=$1 ;;
    *) fail "usage: kube-tool.sh etcd|kube-apiserver|kubectl|kube-controller-manager|helm|helm3" ;;
esac

if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -x "$KUBEBUILDER_ASSETS/$name" ]; then
    echo "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$name"
elif ! command -v "$name"; then
    [ -x "$installed/$name" ] || install >&2
    echo "$installed/$name"
fi
