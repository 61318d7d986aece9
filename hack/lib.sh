# shellcheck shell=bash
# Where the sandbox lives, and how its scripts get Debian packages.

set -euo pipefail

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# Outside the checkout, so that every clone shares one engine and its images.
state=${TENTERHOOK_SANDBOX:-/var/lib/tenterhook-sandbox}
# shellcheck disable=SC2034 # read by the scripts that source this one
default_version=$(sed -n 's/^const DefaultKubernetes = "\(.*\)"$/\1/p' "$hack/../harness/backend.go")

export DOCKER_HOST=unix://$state/docker.sock
unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
PATH=$PATH:/usr/sbin:/sbin:$state/bin

say() { echo "${0##*/}: $*" >&2; }
die() {
	say "$@"
	exit 2
}

[[ $EUID == 0 ]] || die "the sandbox needs root; with Docker at hand, you do not need the sandbox"
mkdir -p "$state"

# lock NAME waits for its turn, and keeps it until the script ends.
lock() {
	exec 9>"$state/$1.lock"
	flock 9
}

# quietly CMD... shows a command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || die "$1 failed:"$'\n'"$(tail -n 30 <<<"$output")"
}

# mirror prints the Debian 12 archive that this machine's apt uses.
mirror() {
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk '$1 == "bookworm" && !found { found = 1; print $2 } END { exit !found }' ||
		die "apt names no Debian 12 (bookworm) mirror; the sandbox needs that release"
}

# unpack DIR PACKAGE... extracts Debian 12 packages, or PACKAGE/trixie from
# Debian 13. Nothing is installed, so no maintainer script starts a daemon.
unpack() (
	local dir=$1 url apt deb
	shift
	url=$(mirror) || exit
	apt=$(mktemp -d)
	trap 'rm -rf "$apt"' EXIT
	mkdir -p "$apt/lists/partial" "$apt/cache" "$dir"
	printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] %s %s main\n' \
		"$url" bookworm "$url" trixie >"$apt/sources.list"
	local private=(
		-o Dir::Etc::sourcelist="$apt/sources.list" -o Dir::Etc::sourceparts=/dev/null
		-o Dir::State::lists="$apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$apt/cache"
		-o Acquire::Retries=3
	)
	cd "$apt" || exit
	quietly apt-get "${private[@]}" --error-on=any update
	quietly apt-get "${private[@]}" --target-release bookworm download "$@"
	for deb in *.deb; do
		dpkg-deb --extract "$deb" "$dir"
	done
)
