#!/usr/bin/env bash
# Tunes in shards on a Slurm cluster: a job array runs `kiln tune --shard`, and one more job then
# merges the results. The script submits itself for both.
set -euo pipefail

kiln=${KILN:-kiln}

usage() {
    cat >&2 <<END
usage: $0 [--wait] SHARDS DATABASE [SBATCH_OPTION...] -- TUNE_ARGUMENT...

  $0 16 fleet.db --gres=gpu:1 --exclusive -- kernels.kiln -t cuda --budget 3600

Each shard keeps its own database and log in DATABASE.shards/, so submitting again resumes.
The sbatch options go to the shards and, but for GPUs and --exclusive, to the merge.
--wait returns once the merge is over, and fails if it did.
\$KILN names the command, if it is not on the PATH.
END
    exit 2
}

# One file each, because locks on a shared file system are not to be relied on.
run_shard() {
    local shards=$1 database=$2 base
    shift 2
    base=$database.shards/$SLURM_ARRAY_TASK_ID
    "$kiln" tune "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --db "$base.db"
    touch "$base.done"
}

# What a failed or cancelled shard did measure is merged too.
run_merge() {
    local shards=$1 database=$2 found=() unfinished=() shard
    for ((shard = 0; shard < shards; shard++)); do
        [[ ! -e $database.shards/$shard.db ]] || found+=("$database.shards/$shard.db")
        [[ -e $database.shards/$shard.done ]] || unfinished+=("$shard")
    done
    ((${#found[@]} == 0)) || "$kiln" db merge "${found[@]}" --db "$database"
    if ((${#unfinished[@]} > 0)); then
        echo "these shards did not finish: ${unfinished[*]}; see their logs in $database.shards" >&2
        exit 1
    fi
}

# The merge gets the shards' options, since a site may demand any of them: an account, a partition,
# a time limit. It leaves out the GPUs and whole nodes, unless the site refuses it without them.
submit_merge() {
    local array=${1%%;*} own=() light=() all=() job
    # A job's number means something only on the cluster that gave it.
    [[ $1 != *\;* ]] || own+=(--clusters="${1#*;}")
    own+=(--parsable --job-name=kiln-merge --dependency="afterany:$array"
        --output="$database.shards/merge.log" "${wait[@]}" "$0" --as-merge "$shards" "$database")
    shift
    while (($#)); do
        case $1 in
        -a | --array) shift ;;
        -a* | --array=*) ;;
        --exclusive | --exclusive=* | -G?* | --gres*=* | --gpu*=* | --*-per-gpu=*) all+=("$1") ;;
        -G | --gres* | --gpu* | --*-per-gpu) all+=("$1" "$2") && shift ;;
        *) all+=("$1") light+=("$1") ;;
        esac
        shift
    done
    job=$(sbatch "${light[@]}" "${own[@]}") && return
    [[ -z $job && ${#all[@]} -gt ${#light[@]} ]] && sbatch "${all[@]}" "${own[@]}" >/dev/null
}

submit() {
    local wait=() options=() shards database array
    if [[ ${1-} == --wait ]]; then
        wait=(--wait)
        shift
    fi
    [[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || usage
    shards=$1 database=$2
    shift 2
    while [[ $# -gt 0 && $1 != -- ]]; do
        options+=("$1")
        shift
    done
    [[ $# -ge 2 ]] || usage
    shift
    for program in sbatch "$kiln"; do
        command -v "$program" >/dev/null || { echo "$0: cannot find $program" >&2; exit 1; }
    done

    mkdir -p -- "$database.shards"
    rm -f -- "$database.shards"/*.done
    array=$(sbatch --parsable --job-name=kiln-tune --array="0-$((shards - 1))" \
        --output="$database.shards/%a.log" "${options[@]}" \
        "$0" --as-shard "$shards" "$database" "$@")
    echo "job array ${array%%;*} tunes $shards shards, which are then merged into $database"
    submit_merge "$array" "${options[@]}" || {
        echo "$0: the merge failed, or a shard did; see $database.shards/merge.log" >&2
        exit 1
    }
}

case ${1-} in
--as-shard) run_shard "${@:2}" ;;
--as-merge) run_merge "${@:2}" ;;
*) submit "$@" ;;
esac
