#!/usr/bin/env bash
# Runs a command with the machine's Docker or, for root without one, in the sandbox.
set -euo pipefail

if [[ $EUID == 0 && $(uname) == Linux ]] && ! docker version >/dev/null 2>&1; then
	exec "$(dirname "$0")/sandbox.sh" "$@"
fi
exec "$@"
