#!/usr/bin/env bash
# Builds a kind node image with no container registry, and prints its name.
#
#   hack/node-image.sh [VERSION]
#
# The system comes from Debian, Kubernetes from conda-forge, and the rest from
# hack/node. The image is for one IPv4 node, and has no cluster DNS.

# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"

version=${1:-$default_version}
version=${version#v}
[[ $version =~ ^1\.[0-9]+\.[0-9]+$ ]] || die "\"$version\" is not a whole version such as $default_version"
image=tenterhook.local/node:v$version
packages=systemd,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,procps,kmod,catatonit
system=$state/system-$(cksum <<<"$packages" | cut -d' ' -f1)
work=$state/build
root=$work/root

bootstrap() {
	[[ -e $system ]] && return
	say "bootstrapping Debian"
	local url
	url=$(mirror)
	unpack "$work/tools" debootstrap etcd-server/trixie
	DEBOOTSTRAP_DIR=$work/tools/usr/share/debootstrap quietly unshare --mount --pid --fork --mount-proc \
		"$work/tools/usr/sbin/debootstrap" --variant=minbase --include="$packages" bookworm "$work/system" "$url"
	cp "$work/tools/usr/bin/etcd" "$work/system/usr/bin/"
	rm -rf "$work"/system/{var/cache/apt,var/lib/apt,usr/share/{doc,info,locale,man}}
	mv "$work/system" "$system"
}

# component NAME [IMPORT FLAG...] makes the image that kubeadm expects under
# NAME, out of the directory $work/NAME.
component() {
	local name
	name=$(grep "/$1:" <<<"$expected")
	tar -C "$work/$1" -c . | docker import "${@:2}" - "$name" >/dev/null
	docker save --output "$root/kind/images/$1.tar" "$name"
	docker rmi "$name" >/dev/null
}

# borrow NAME FILE... copies files of the node, and the libraries they load,
# into a component.
borrow() {
	mkdir -p "$work/$1/usr/local/bin"
	{
		printf '%s\n' "${@:2}"
		chroot "$root" ldd "${@:2}" | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }'
	} | sed 's|^/||' | sort -u | chroot "$root" tar -c --dereference --hard-dereference --files-from - | tar -C "$work/$1" -x
}

components() {
	local name tool
	expected=$("$work/kubernetes/bin/kubeadm" config images list --kubernetes-version "v$version")
	mkdir -p "$root/kind/images" "$work/pause"

	cp "$root/usr/bin/catatonit" "$work/pause/pause"
	component pause --change 'ENTRYPOINT ["/pause", "-P"]'
	sed -i "s|@PAUSE@|$(grep /pause: <<<"$expected")|" "$root/etc/containerd/config.toml"

	borrow etcd /usr/bin/etcd /bin/sh
	mv "$root/usr/local/bin/etcd" "$work/etcd/usr/local/bin/"
	rm "$root/usr/bin/etcd"
	component etcd

	# shellcheck disable=SC2046 # the names hold no spaces
	borrow kube-proxy /usr/sbin/xtables-nft-multi /usr/sbin/conntrack $(cd "$root" && printf '/%s\n' usr/lib/*/xtables/*.so)
	for tool in ip{,6}tables{,-save,-restore}; do
		ln -s xtables-nft-multi "$work/kube-proxy/usr/sbin/$tool"
	done
	for name in kube-{apiserver,controller-manager,scheduler,proxy}; do
		# conda-forge's programs want the dynamic loader, whatever ldd says of them.
		borrow "$name" /bin/true
		cp "$work/kubernetes/bin/$name" "$work/$name/usr/local/bin/"
		component "$name"
	done
}

build() {
	command -v micromamba >/dev/null || die "micromamba is not on PATH; it fetches Kubernetes from conda-forge"
	rm -rf "$work"
	bootstrap
	say "building $image"
	quietly micromamba create --yes --prefix "$work/kubernetes" --override-channels --channel conda-forge \
		kubernetes-{server,node,client}="$version"
	cp -a "$system" "$root"
	cp -r "$hack/node/." "$root"
	cp "$work"/kubernetes/bin/{kubeadm,kubectl,kubelet} "$root/usr/bin/"
	echo "v$version" >"$root/kind/version"
	components
	quietly systemctl_in_root enable containerd kubelet
	# These would reach out of the container, or only slow its start.
	quietly systemctl_in_root mask systemd-{sysctl,binfmt,modules-load,pstore,random-seed,remount-fs,logind}.service \
		{getty,timers}.target sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount \
		dev-hugepages.mount proc-sys-fs-binfmt_misc.{auto,}mount e2scrub_reap.service
	tar -C "$root" -c . | docker import \
		--change 'ENV container=docker PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin' \
		--change 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' --change 'STOPSIGNAL SIGRTMIN+3' \
		--change "LABEL recipe=$recipe" - "$image" >/dev/null
	# In this engine alone, it also stands in for the image that users pull.
	docker tag "$image" "kindest/node:v$version"
	docker image prune --force --filter label=recipe >/dev/null
	rm -rf "$work"
}

systemctl_in_root() { chroot "$root" systemctl --root=/ "$@"; }

"$hack/engine.sh" start
recipe=$(cd "$hack" && find node node-image.sh -type f | LC_ALL=C sort | xargs cat | sha256sum | cut -c-16)
current() { [[ $(docker image inspect --format '{{.Config.Labels.recipe}}' "$image" 2>/dev/null) == "$recipe" ]]; }
if ! current; then
	lock image
	current || build
fi
echo "$image"
