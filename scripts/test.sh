#!/bin/sh
# Runs the tests in an environment of their own, which it creates on first use.
# Arguments go to pytest. PYTHON names the interpreter, and VENV the environment's folder.
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv-tests}

if [ ! -x "$venv/bin/pip" ]; then
    "${PYTHON:-python3}" -m venv "$venv"
    [ -e "$venv/.gitignore" ] || echo '*' >"$venv/.gitignore"
fi
if ! cmp -s pyproject.toml "$venv/installed.toml"; then
    "$venv/bin/python" -m pip install -e ".[test]"
    cp pyproject.toml "$venv/installed.toml"
fi
exec "$venv/bin/python" -m pytest -n 2 "$@"
