#!/usr/bin/env bash
# Runs the client scenarios of the official MCP conformance suite against build/release/perdure,
# or PERDURE_BINARY, apart from those of extensions. It needs micromamba, for Node 22, and `ip`.
# An argument is a pattern for the scenarios to run.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
suite=$root/build/mcp-conformance
export PATH=$suite/node/bin:$PATH

if [[ ${1-} != --isolated ]]; then
  # shellcheck source=scripts/install.sh
  source "$root/scripts/install.sh"
  if [[ ! -x $suite/node/bin/node ]]; then
    micromamba create --quiet --yes --prefix "$suite/node" --override-channels \
      --channel conda-forge nodejs=22 >&2
  fi
  install_npm_packages mcp-conformance @modelcontextprotocol/conformance@0.2.0-alpha.12
  # The suite's servers listen on every interface, so they get a network with loopback alone.
  exec unshare --map-root-user --net "${BASH_SOURCE[0]}" --isolated "$@"
fi

ip link set lo up
cd "$root"
pattern=${2-}
passed=0
failed=0

run() {
  local scenario log
  for scenario in "${@:2}"; do
    [[ $scenario =~ $pattern ]] || continue
    log=$suite/$1-${scenario//\//-}.log
    if "$suite/node_modules/.bin/conformance" client --spec-version "$1" --scenario "$scenario" \
      --command "env PYTHONPATH=tests/e2e python3 tests/conformance/client.py" >"$log" 2>&1; then
      echo "passed  $1  $scenario"
      passed=$((passed + 1))
    else
      echo "FAILED  $1  $scenario; see $log"
      failed=$((failed + 1))
    fi
  done
}

# The scenarios that the suite requires of a client in this revision.
required() {
  sed -n '/^client:/,/^[a-z_]*:/s/^  - //p' \
    "$suite/node_modules/@modelcontextprotocol/conformance/requirements/$1.yaml"
}

for revision in 2025-11-25 2026-07-28; do
  mapfile -t scenarios < <(required "$revision")
  run "$revision" "${scenarios[@]}" json-schema-2020-12-preservation
done
run 2025-03-26 auth/2025-03-26-oauth-metadata-backcompat auth/2025-03-26-oauth-endpoint-fallback

echo "$passed of $((passed + failed)) scenarios pass"
((failed == 0))
