#!/usr/bin/env bash
# Installs the linters, kubectl and Helm from conda-forge into the user's cache,
# and prints the directory to put on PATH.
set -euo pipefail

tools=(golangci-lint=2.12.2 actionlint=1.7.12 shellcheck kubernetes-client=1.34.3 kubernetes-helm=4.2.0)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tenterhook-tools/$(cksum <<<"${tools[*]}" | cut -d' ' -f1)
if [[ ! -e $prefix/complete ]]; then
	rm -rf "$prefix"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${tools[@]}" >&2
	touch "$prefix/complete"
fi
echo "$prefix/bin"
