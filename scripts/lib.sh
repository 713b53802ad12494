# shellcheck shell=bash
# What scripts/setup and scripts/test share. Everything lands in .venv and .tools.

TERRAFORM=terraform=1.15.5
KUBECTL=kubernetes-client=1.34.3
# jsii prints an end-of-life banner on Node 20, and cdktf-cli has no terminal binary past 22.
NODE=nodejs=22
CDKTF_CLI=cdktf-cli@0.21.0
export TERRAFORM KUBECTL NODE CDKTF_CLI

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }
have_node() { node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; }

make_venv() {
  [ -x .venv/bin/python ] && return
  local python
  for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$python" -m venv .venv && return
      rm -rf .venv
      fail "$python cannot make a virtual environment. On Debian, install python3-venv."
    fi
  done
  fail "Python 3.11 or later is needed. Install it, or name it: PYTHON=/path/to/python $0"
}

conda_client() {
  command -v micromamba || command -v mamba || command -v conda
}

# once STAMP WANTED COMMAND...: runs COMMAND unless it last succeeded for the same WANTED.
once() {
  local stamp=$1/.installed wanted=$2
  shift 2
  [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
  "$@" && printf '%s\n' "$wanted" >"$stamp"
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$PWD/$1 verb=create
  shift
  [ -d "$prefix/conda-meta" ] && verb=install
  once "$prefix" "$*" "$(conda_client)" "$verb" --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
}

# npm_install CONDA_PREFIX FOLDER PACKAGE...: with that prefix's Node.
npm_install() {
  local node=$PWD/$1/bin folder=$2
  shift 2
  mkdir -p "$folder"
  once "$folder" "$*" env PATH="$node:$PATH" npm install --prefix "$folder" --loglevel error \
    --no-audit --no-fund --no-package-lock --no-update-notifier "$@"
}
