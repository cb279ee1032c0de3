#!/usr/bin/env bash
# mpirun for Open MPI across two network namespaces, which have their own names and talk over TCP.
#
#   scripts/cluster/two_hosts.sh -n 4 sz3_split compress ... --mpi
#
# It needs root, and Debian's openmpi-bin and iproute2. MPI4PY_LIBMPI must name that MPI's library.
set -euo pipefail
prefix=sz3_split-$$

# This script is also mpirun's ssh: it gets a host and a command line.
if [[ ${1:-} == --on ]]; then
  exec ip netns exec "$TWO_HOSTS-${2##*.}" unshare --uts \
    sh -c "hostname host${2##*.} && ${*:3}"
fi

trap 'ip netns delete "$prefix-1"; ip netns delete "$prefix-2"' EXIT
ip netns add "$prefix-1"
ip netns add "$prefix-2"
ip link add wire netns "$prefix-1" type veth peer name wire netns "$prefix-2"
for host in 1 2; do
  ip -n "$prefix-$host" address add "10.77.0.$host/24" dev wire
  ip -n "$prefix-$host" link set wire up
  ip -n "$prefix-$host" link set lo up
done

TWO_HOSTS=$prefix ip netns exec "$prefix-1" mpirun.openmpi --allow-run-as-root --bind-to none \
  --host 10.77.0.1:32,10.77.0.2:32 --map-by node --mca plm_rsh_agent "$(realpath "$0") --on" \
  --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire "$@"
ip netns exec "$prefix-2" cat /sys/class/net/wire/statistics/{rx,tx}_bytes |
  xargs printf 'host2 received %s bytes and sent %s\n' >&2
