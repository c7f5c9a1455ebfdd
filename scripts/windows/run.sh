#!/usr/bin/env bash
# Runs the main job and the file store's tests on Windows Node under Wine, after a build. Arguments go to jest.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=${TANSR_CI_TOOLS:-$HOME/.cache/tansr-ci}
node=$tools/node-windows/node.exe
output=$(mktemp)
trap 'rm -f "$output"' EXIT

need() { command -v "$1" >/dev/null || { echo "$1 is not on PATH. $2" >&2; exit 1; }; }

need wine 'On Debian: apt-get install --no-install-recommends wine wine64'
if [ ! -f "$node" ]; then
  need micromamba "Install it, or put Windows Node 22 at $node."
  micromamba create -q -y -p "$tools/node-windows" --platform win-64 -c conda-forge nodejs=22
fi
[ -d "$tools/resolver/node_modules" ] || npm install --prefix "$tools/resolver" --silent enhanced-resolve@5

# Wine calls itself Windows 7, which Node would refuse. The overrides keep it from offering to download Mono and Gecko.
export WINEPREFIX=$tools/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' NODE_SKIP_PLATFORM_CHECK=1
# Files are the standard streams that work under Wine, whatever this script's own are.
windows() {
  local status=0
  wine "$node" "$@" </dev/null >"$output" 2>&1 || status=$?
  cat "$output"
  return $status
}

windows -p '`Node ${process.version} on ${process.platform}`'
windows examples/main-job/main.mjs

[ $# -gt 0 ] || set -- __tests__/store/
NAPI_RS_NATIVE_LIBRARY_PATH=Z:$PWD/scripts/windows/resolver.cjs NODE_PATH=Z:$tools/resolver/node_modules \
  windows --experimental-vm-modules --disable-warning=ExperimentalWarning node_modules/jest/bin/jest.js --runInBand \
  --transform '{ "\\.ts$": "<rootDir>/scripts/windows/strip-types.cjs" }' "$@"
