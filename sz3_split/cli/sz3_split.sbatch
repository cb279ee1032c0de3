#!/usr/bin/env bash
# Runs one sz3_split command on all the cores of a job's nodes, and goes on across time limits.
#
#   sbatch --nodes=8 --time=2:00:00 "$(sz3_split config --sbatch)" compress run.nc -e 0.01 --verify
#
# Everything after the script's name goes to sz3_split. docs/clusters.md has the rest.
#
#   SZ3_SPLIT           the program (default: sz3_split, from PATH)
#   SZ3_SPLIT_LAUNCHER  what starts the ranks (default: mpiexec if there is one, and otherwise srun)
#   SZ3_SPLIT_REQUEUES  how often the job may requeue itself (default: 20)
#
#SBATCH --job-name=sz3_split
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -uo pipefail

# An MPI's own launcher always matches its library, and srun only with the right --mpi.
read -ra launcher <<<"${SZ3_SPLIT_LAUNCHER:-$(command -v mpiexec >/dev/null && echo mpiexec || echo srun)}"
flags=(--mpi)
case ${1:-} in
  compress | decompress | repack) flags+=(--resume) ;;
  verify | estimate) ;;
  *)
    echo "usage: sbatch [SLURM OPTIONS] sz3_split.sbatch compress|decompress|repack|verify|estimate ..." >&2
    exit 2
    ;;
esac

# Without this, under srun the other ranks would wait for a dead one until the time limit.
export SLURM_KILL_BAD_EXIT=1

# A rank for each core would fill the cards' memory, and one for each card is the quickest.
if [[ -z ${SLURM_NTASKS:-}${SLURM_NTASKS_PER_NODE:-} && " $* " == *\ --device[\ =]gpu\ * ]]; then
  export SLURM_TASKS_PER_NODE="${SLURM_GPUS_ON_NODE:-1}(x$SLURM_JOB_NUM_NODES)"
fi
# With --nodes alone, Slurm states only the tasks of each node, one for each core, as in 4(x2),3.
tasks=${SLURM_NTASKS:-$(($(sed 's/(x/*(/g; s/,/+/g' <<<"${SLURM_TASKS_PER_NODE:-1}")))}
# The last task of an array has the array's own id, which would requeue all its tasks.
job=${SLURM_JOB_ID:-}
[[ ${SLURM_ARRAY_JOB_ID:-} ]] && job=${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}

out_of_time=
trap 'out_of_time=yes' USR1
# In the background, because bash runs no trap while it waits for a command in the foreground.
"${launcher[@]}" -n "$tasks" "${SZ3_SPLIT:-sz3_split}" "$1" "${flags[@]}" "${@:2}" &
step=$!
[[ $out_of_time ]] || wait $step
status=$?

if [[ $out_of_time ]]; then
  if [[ ${flags[*]} == *--resume ]] && ((${SLURM_RESTART_COUNT:-0} < ${SZ3_SPLIT_REQUEUES:-20})); then
    kill -TERM $step 2>/dev/null
    wait $step && exit 0
    echo "The time limit is near: requeueing job $job." >&2
    scontrol requeue "$job"
    exit 1
  fi
  wait $step
  status=$?
fi
exit $status
