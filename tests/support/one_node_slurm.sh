#!/bin/sh
# Runs a command beside a Slurm cluster of one node. The cluster has a network and a process table
# of its own, so nothing outside can reach it and it ends with the command. Exits 77 where such
# namespaces are not allowed, as for anyone but root.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ "${1-}" != --inside ]; then
    isolate="unshare --net --pid --fork --kill-child --mount-proc"
    $isolate true 2>/dev/null || exit 77
    exec $isolate sh "$0" --inside "$@"
fi
shift

# Slurm's name look-up ignores 127.0.0.1 unless the machine has some other address.
ip link set lo up
ip address add 127.0.0.2/8 dev lo

home=$PWD/slurm
mkdir -p "$home/state" "$home/spool"
export SLURM_CONF="$home/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/node.pid
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES State=UP
END
slurmctld -D >"$home/controller.log" 2>&1 &
slurmd -D -N node >"$home/node.log" 2>&1 &

tries=0
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    tries=$((tries + 1))
    if [ $tries -gt 240 ]; then
        cat "$home/controller.log" "$home/node.log" >&2
        exit 1
    fi
    sleep 0.5
done
timeout 900 "$@"
