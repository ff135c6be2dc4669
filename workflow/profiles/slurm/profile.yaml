# snakemake --workflow-profile workflow/profiles/slurm
# Each rule declares its threads, memory and run time. Downloads stay on the submitting machine.
executor: slurm
jobs: 100
latency-wait: 60
rerun-incomplete: true
scheduler: greedy
show-failed-logs: true # a job's stderr is on another machine
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
