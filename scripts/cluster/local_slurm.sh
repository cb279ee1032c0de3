#!/usr/bin/env bash
# Runs a command beside a real Slurm of two nodes, all on this machine, in a network of its own.
#
#   scripts/cluster/local_slurm.sh sbatch --wait --nodes=2 slurm/sz3_split.sbatch compress ...
#
# Each node claims NODE_CPUS cores, by default 3.
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
if [[ ${1:-} != --inside ]]; then
  # Namespaces keep it from any other Slurm, and end all its processes when this script ends.
  exec unshare --net --pid --kill-child --mount-proc "$0" --inside "$@"
fi
shift

mount -t tmpfs tmpfs /run
state=/run/slurm
mkdir $state $state/tmp

# Without a second address, the resolver takes the machine for one with no network.
ip link set lo up
ip address add 127.0.0.2/8 dev lo

mkdir "$state"/{controller,node1,node2}
head -c 1024 /dev/urandom >"$state/munge.key"
chmod 400 "$state/munge.key"
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$(hostname --short)(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
# A requeued job waits for cred_expire seconds, 120 by default.
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmctldLogFile=$state/controller.log
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
SlurmdLogFile=$state/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
TmpFS=$state/tmp
NodeName=node1 NodeHostname=$(hostname --short) NodeAddr=127.0.0.1 Port=17001 CPUs=${NODE_CPUS:-3} RealMemory=16384
NodeName=node2 NodeHostname=$(hostname --short) NodeAddr=127.0.0.1 Port=17002 CPUs=${NODE_CPUS:-3} RealMemory=16384
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

munged --foreground --force --socket="$state/munge.socket" --key-file="$state/munge.key" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" 2>"$state/munge.log" &
for _ in {1..100}; do
  [[ -S $state/munge.socket ]] && break
  sleep 0.1
done
slurmctld -D >/dev/null 2>&1 &
for node in node1 node2; do
  # Real nodes share no memory, and MPI libraries count on that.
  unshare --mount sh -c "mount -t tmpfs tmpfs /dev/shm && exec slurmd -D -N $node" >/dev/null 2>&1 &
done

until [[ $(sinfo --noheader --states=idle --responding --format=%D 2>/dev/null) == 2 ]]; do
  if ((SECONDS > 60)); then
    echo "Slurm did not come up:" >&2
    tail -n 20 "$state"/*.log >&2
    exit 1
  fi
  sleep 0.2
done
"$@"
