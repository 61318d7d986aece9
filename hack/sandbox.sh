#!/usr/bin/env bash
# Runs a command where kind works without a registry or a Docker of the machine's.
#
#   hack/sandbox.sh bin/tenterhook run --backend kind
#
# It starts the engine and builds the node image if they are missing. The command
# shares the engine's network, which has no route out: download modules first.
# TENTERHOOK_KUBERNETES picks the image's version.

# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"

(($#)) || die "usage: $0 COMMAND [ARGUMENT...]"

TENTERHOOK_KIND_IMAGE=$("$hack/node-image.sh" "${TENTERHOOK_KUBERNETES:-}")
TENTERHOOK_KIND_CONFIG=${TENTERHOOK_KIND_CONFIG:-$(dirname "$hack")/kind-configs/default.yaml}
export TENTERHOOK_KIND_IMAGE TENTERHOOK_KIND_CONFIG
# No proxy is within reach, and kind would pass these on to the node.
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
exec nsenter --net="/proc/$(<"$state/engine.pid")/ns/net" "$@"
