#!/usr/bin/env bash
# Run the demo on a private one-node Slurm cluster, and compare its metrics with a local run's.
#
#   sudo apt-get install slurm-wlm munge iproute2
#   python3 envs/run.py pip install --constraint envs/pins.txt --editable ".[slurm]"
#   sudo python3 envs/run.py tests/slurm/run_demo.sh
#
# Linux and root only. The cluster runs in private network, mount and process namespaces: it
# listens only on their loopback, does not affect the host's Slurm, and exits with this script.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
  exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --inside
fi

checkout=$(cd "$(dirname "$0")/../.." && pwd)
temp_dir=$(mktemp -d)
chmod 755 "$temp_dir"
mkdir "$temp_dir"/{etc,state,spool,local,cluster}

ip link set lo up
ip address add 127.0.0.2/8 dev lo # name lookups ignore an interface with 127.0.0.1 alone
host=$(hostname -s)

cat >"$temp_dir/etc/slurm.conf" <<CONF
ClusterName=earmark
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MinJobAge=86400
StateSaveLocation=$temp_dir/state
SlurmdSpoolDir=$temp_dir/spool
SlurmctldPidFile=$temp_dir/slurmctld.pid
SlurmdPidFile=$temp_dir/slurmd.pid
SlurmctldLogFile=$temp_dir/slurmctld.log
SlurmdLogFile=$temp_dir/slurmd.log
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$((2 * $(nproc))) RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
printf '127.0.0.1 localhost %s %s\n' "$host" "$(hostname)" >"$temp_dir/hosts"
mount --bind "$temp_dir/hosts" /etc/hosts
mount --bind "$temp_dir/etc" /etc/slurm # the executor plugin drops SLURM_CONF
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge

mungekey --create --keyfile "$temp_dir/munge.key"
munged --force --key-file "$temp_dir/munge.key" --log-file "$temp_dir/munged.log" \
  --pid-file "$temp_dir/munged.pid" --seed-file "$temp_dir/munged.seed"
slurmctld
slurmd
trap 'scontrol shutdown' EXIT
timeout 60 sh -c 'until sinfo --noheader --format %t | grep -q idle; do sleep 1; done'

demo_command=(snakemake --snakefile "$checkout/Snakefile")
(cd "$temp_dir/local" && "${demo_command[@]}" results/demo/metrics.csv)
# Without an accounting database, Snakemake must ask squeue, or it never returns.
(cd "$temp_dir/cluster" && "${demo_command[@]}" --workflow-profile "$checkout/workflow/profiles/slurm" \
  --slurm-no-account --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2 \
  --seconds-between-status-checks 2)

cmp "$temp_dir"/{local,cluster}/results/demo/metrics.csv
echo "Slurm ran $(squeue --states all --noheader | wc -l) jobs, and its metrics.csv equals the local run's."
rm -rf "$temp_dir"/{local,cluster}
