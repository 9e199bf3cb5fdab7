#!/bin/sh
# Creates a virtual environment. Usage: make-venv.sh PYTHON FOLDER
set -eu
python=$1 venv=$2
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "xrun needs Python 3.11 or later: make PYTHON=...")'
if "$python" -c 'import ensurepip' 2>/dev/null; then
    exec "$python" -m venv "$venv"
fi
# Debian's Python comes without pip. Its package is unpacked without root, or else pip's wheel comes from the index.
echo "Fetching pip"
"$python" -m venv --without-pip "$venv"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if command -v apt-get >/dev/null; then
    sh runner/xrun/toolchains/unpack.sh tools host "$scratch/apt" "$scratch/root" python3-pip-whl >/dev/null
    wheel=$(echo "$scratch"/root/usr/share/python-wheels/pip-*.whl)
else
    wheel=$("$python" .ci/fetch-pip.py "$scratch")
fi
"$venv/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
