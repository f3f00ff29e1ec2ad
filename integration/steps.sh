# Sourced by the scripts that run checks. It times each step, and runs some side by side.

logs=$(mktemp -d)
started=()

# Each job leads a process group, so that its servers and compilers end with it.
stop_jobs() {
    local job
    for job in $(jobs -p); do kill -- "-$job" 2>/dev/null || true; done
    wait
    rm -rf "$logs"
}
trap stop_jobs EXIT

# step COMMAND…: runs a command, and says how long it took.
step() {
    local status=0 TIMEFORMAT='==> %0R s elapsed; %0U s of user and %0S s of system CPU time'
    echo "==> $*"
    time "$@" || status=$?
    if ((status == 0)); then
        echo "==> passed: $*"
    else
        echo "==> FAILED: $*"
    fi
    return $status
}

# start COMMAND…: runs a step in the background. `finish` shows its output.
start() {
    echo "==> started: $*"
    set -m
    step "$@" </dev/null >"$logs/${#started[@]}" 2>&1 &
    set +m
    started+=($!)
}

# Waits for every step that was started, and then fails if one did.
finish() {
    local index failed=()
    for index in "${!started[@]}"; do
        wait "${started[index]}" || failed+=("$logs/$index")
        cat "$logs/$index"
    done
    started=()
    if ((${#failed[@]})); then
        tail -q -n 1 "${failed[@]}" >&2
        return 1
    fi
}
