#!/usr/bin/env bash
# Runs one job on Slurm, on one node or several:  sbatch --nodes=2 stepweave.sbatch temperature corpus=DIR
# Activate Stepweave's environment first. The corpus and the workspace must be on S3 or a shared disk.
# Your site may also need --partition and --account. The output goes to slurm-JOBID.out.
#SBATCH --job-name=stepweave
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gpus-per-node=1
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
    # Other users share these machines: a token of this job's own, and ports that differ between jobs.
    RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
    port=$((20000 + SLURM_JOB_ID % 10000))
    export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS="${nodes[0]}:$port"
    export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
    # The paths of Ray's sockets may have 107 bytes, and Slurm's temporary folder is often deep.
    folder=${RAY_TMPDIR:-${TMPDIR:-/tmp}}
    if [ "${#folder}" -gt 32 ]; then export RAY_TMPDIR=/tmp; fi
    start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0 --max-worker-port=0
        --dashboard-agent-listen-port=0)

    on_one=(srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap)
    steps=()
    trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT
    # Ray Train asks the dashboard which of its runs have died, and then frees their GPUs.
    "${on_one[@]}" --nodelist="${nodes[0]}" "${start[@]}" \
        --head --port="$port" --dashboard-port=$((port - 10000)) --ray-client-server-port=$((port + 10000)) &
    steps+=($!)
    for node in "${nodes[@]:1}"; do
        "${on_one[@]}" --nodelist="$node" "${start[@]}" --address="$RAY_ADDRESS" &
        steps+=($!)
    done
    # The job counts the nodes as it starts, so all must have joined.
    timeout 300 python - <<'PYTHON'
import os, time, ray
ray.init(logging_level="ERROR")
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
PYTHON
fi

# Two minutes before the time limit Slurm signals this script. The same sbatch line goes on from there.
stepweave run "$@" &
job=$!
trap 'kill -TERM $job; wait $job' TERM
wait $job
