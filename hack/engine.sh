#!/usr/bin/env bash
# Starts or stops a Docker engine that leaves the machine as it is.
#
#   hack/engine.sh start|stop
#
# The engine has its own network namespace, with no route out, so its firewall
# rules and the clusters' addresses stay inside. It has its own mount and process
# namespaces too: however it ends, its mounts and containers end with it.

# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"

cgroup=tenterhook-sandbox-$(cksum <<<"$state" | cut -d' ' -f1)

# The engine holds this lock for life, which a stale pid file cannot imitate.
running() { ! flock --nonblock "$state/alive.lock" true; }

install_engine() {
	[[ -e $state/engine ]] && return
	say "unpacking Docker into $state"
	local new=$state/engine.new tool
	rm -rf "$new"
	# Debian 12's dockerd asks for capabilities that the machine may lack, and
	# then starts no privileged container. Debian 13's asks for those there are.
	unpack "$new" docker.io/trixie docker-cli/trixie containerd runc libseccomp2 \
		iptables libip4tc2 libip6tc2 libxtables12 libnftnl11 libmnl0 libnetfilter-conntrack3 libnfnetlink0
	for tool in ip{,6}tables{,-save,-restore}; do
		ln -s xtables-nft-multi "$new/usr/sbin/$tool"
	done
	# kind mounts this, and Docker would create it on a machine that has none.
	mkdir -p "$new/usr/lib/modules" "$state/bin"
	ln -sf ../engine/usr/bin/docker "$state/bin/docker"
	mv "$new" "$state/engine"
}

# serve is process 1 of the new namespaces.
serve() {
	mount -t overlay -o "lowerdir=$state/engine/usr:/usr" engine /usr
	mount -t tmpfs engine /run
	mount -t tmpfs engine /opt # containerd makes a directory here
	local tree
	for tree in /proc/sys/{fs,kernel,vm}; do
		mount --bind -o ro "$tree" "$tree"
	done
	mount --make-rshared /
	ip link set lo up
	echo '{}' >/run/daemon.json
	# In the background, so that this shell stays to reap orphans.
	env -i PATH=/usr/sbin:/usr/bin dockerd --config-file /run/daemon.json --host "$DOCKER_HOST" --group root \
		--data-root "$state/data" --exec-root /run/docker --pidfile /run/docker.pid \
		--exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$cgroup" &
	wait $!
}

remove_containers() { docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes >/dev/null; }

remove_cgroups() {
	local dir
	for dir in /sys/fs/cgroup/{,*/}"$cgroup"; do
		[[ ! -d $dir ]] || find "$dir" -depth -type d -delete
	done
}

# A cgroup weighs as much as one thread outside it, so a compiler would starve
# whole clusters. Give ours the weight of the processes that it holds.
make_cgroup() {
	if [[ -d /sys/fs/cgroup/cpu ]]; then
		mkdir -p "/sys/fs/cgroup/cpu/$cgroup"
		echo 8192 >"/sys/fs/cgroup/cpu/$cgroup/cpu.shares"
	fi
}

answers() { timeout 20 docker version >/dev/null 2>&1; }

start() {
	running && answers && return
	stop
	install_engine
	make_cgroup
	say "starting Docker"
	exec 8>"$state/alive.lock"
	flock 8
	setsid unshare --net --mount --pid --fork --kill-child --mount-proc "$hack/engine.sh" serve \
		</dev/null >"$state/engine.log" 2>&1 9>&- &
	echo $! >"$state/engine.pid"
	exec 8>&-
	local deadline=$((SECONDS + 120))
	until answers; do
		if ! running || ((SECONDS > deadline)); then
			die "Docker did not start:"$'\n'"$(tail "$state/engine.log")"
		fi
		sleep 0.2
	done
	remove_containers # those of an engine that was killed
}

stop() {
	if running; then
		say "stopping Docker"
		! answers || remove_containers || true
		kill -KILL "$(<"$state/engine.pid")"
		flock --wait 60 "$state/alive.lock" true || die "process $(<"$state/engine.pid") did not end"
	fi
	rm -f "$state/docker.sock" "$state/engine.pid"
	remove_cgroups
}

case ${1:-} in
start | stop)
	lock engine
	"$1"
	;;
serve)
	[[ $$ == 1 ]] || die "serve runs only in namespaces of its own; use start"
	serve
	;;
*) die "usage: $0 start|stop" ;;
esac
