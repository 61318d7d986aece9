#!/usr/bin/env bash
# Writes a release archive for each platform, and their checksums, to dist/.
#
#   hack/dist.sh linux/amd64 darwin/arm64
#
# Each binary carries the fixture server for NODE_ARCHS, so that it needs no Go.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
build() { CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' "$@"; }

# An overlay embeds the servers without changing the checkout.
overlay=
for arch in ${NODE_ARCHS:-amd64 arm64}; do
	GOOS=linux GOARCH=$arch build -buildvcs=false -o "$work/linux-$arch" ./cmd/webhook
	overlay+="${overlay:+,}\"fixtures/images/prebuilt/linux-$arch\": \"$work/linux-$arch\""
done
echo "{\"Replace\": {$overlay}}" >"$work/overlay.json"

rm -rf dist
mkdir dist
for platform; do
	name=tenterhook_${version#v}_${platform/\//_}
	GOOS=${platform%/*} GOARCH=${platform#*/} build -buildvcs=auto -overlay "$work/overlay.json" -o "$work/$name/tenterhook" ./cmd/tenterhook
	cp LICENSE README.md "$work/$name/"
	tar -C "$work/$name" -czf "dist/$name.tar.gz" tenterhook LICENSE README.md
	echo "dist/$name.tar.gz"
done
(cd dist && shasum -a 256 -- *.tar.gz >checksums.txt)
