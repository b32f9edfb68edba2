#!/bin/bash
# One seed for each array task: sbatch examples/slurm-array.sh [key=value ...]
#SBATCH --job-name=rlpipe
#SBATCH --array=0-9
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Both ids stay the same when a task is requeued, so it finds its folder again.
.venv/bin/rlpipe train +exp=cartpole_dqn "seed=$SLURM_ARRAY_TASK_ID" \
    "run.dir=runs/slurm-$SLURM_ARRAY_JOB_ID/seed=$SLURM_ARRAY_TASK_ID" "$@" &
job=$!

# Only this script gets the warning of the time limit. Slurm requeues pre-empted tasks itself.
trap 'out_of_time=1; kill -USR1 "$job"' USR1
trap 'kill -TERM "$job"' TERM
wait "$job"
code=$?
while ((code > 128)) && kill -0 "$job" 2> /dev/null; do # a trap ends `wait` early
    wait "$job"
    code=$?
done

if ((code == 75 && out_of_time)); then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$code"
