#!/bin/sh
# Prints the bin folder of the virtual environment .tools/python-NAME, which is made from
# scripts/requirements/NAME.txt and any further requirement files, on first use and whenever those change.
set -eu

scripts=$(cd "$(dirname "$0")" && pwd)
tools=${TOOLS_DIR:-$(dirname "$scripts")/.tools}
name=${1:?usage: python-env.sh NAME [REQUIREMENTS_FILE...]}
shift
set -- "$scripts/requirements/$name.txt" "$@"
venv=$tools/python-$name

# ansible-core 2.18 runs on Python 3.11 to 3.13. Debian ships ensurepip apart from Python.
suitable='import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'

find_python() {
    for candidate in "${PYTHON:-python3}" python3.13 python3.12 python3.11 "$tools/cpython/bin/python3"; do
        if "$candidate" -c "$suitable" 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    if ! conda=$(command -v micromamba || command -v conda); then
        echo "python-env.sh: this needs Python 3.11 to 3.13 with its venv module, or micromamba or conda to install it" >&2
        exit 1
    fi
    "$conda" create --yes --quiet --prefix "$tools/cpython" --override-channels --channel conda-forge python=3.12 >&2 &&
        echo "$tools/cpython/bin/python3"
}

# A virtual environment cannot be moved, so its place is part of the stamp. Most lists include test.txt.
stamp=$({ echo "$venv"; cat "$scripts/requirements/test.txt" "$@"; } | cksum)
if [ "$(cat "$venv/stamp" 2>/dev/null)" != "$stamp" ]; then
    echo "Installing Python packages into $venv" >&2
    python=$(find_python)
    "$python" -m venv --clear "$venv"
    for requirements; do
        "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
    done
    echo "$stamp" >"$venv/stamp"
fi
echo "$venv/bin"
