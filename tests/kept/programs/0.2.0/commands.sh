#!/usr/bin/env bash
# Uses every command, flag and JSON member that release 0.2.0 added, and its options for local disk.
#
# Run it in an empty folder, with `hyperslab` on PATH.
set -euo pipefail
trap 'echo "failed in line $LINENO: $BASH_COMMAND" >&2' ERR

# prints EXPECTED ARGUMENT…
prints() {
    local found
    found=$(hyperslab "${@:2}") || found="exit status $?"
    [[ $found == "$1" ]] || differs "${*:2}" "$1" "$found"
}

# exits STATUS ARGUMENT…
exits() {
    local found=0
    hyperslab "${@:2}" >/dev/null 2>&1 || found=$?
    [[ $found == "$1" ]] || differs "${*:2}" "exit status $1" "exit status $found"
}

# gives JSON ARGUMENT…: it prints this JSON, whose objects may have more members.
gives() {
    local found
    found=$(hyperslab "${@:2}") || found=null
    python3 -IS - "$1" "$found" <<'END' || differs "${*:2}" "$1" "$found"
import json, sys

def holds(found, expected):
    if isinstance(expected, dict) and isinstance(found, dict):
        return all(key in found and holds(found[key], expected[key]) for key in expected)
    if isinstance(expected, list) and isinstance(found, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected

sys.exit(not holds(json.loads(sys.argv[2]), json.loads(sys.argv[1])))
END
}

differs() {
    printf '`hyperslab %s` should give\n%s\nbut gave\n%s\n' "$@" >&2
    exit 1
}

# array FOLDER SHAPE FILL ATTRIBUTES BYTES: an array of uint8 in one chunk.
array() {
    mkdir -p "$1"
    printf '{"zarr_format": 2, "dtype": "|u1", "shape": %s, "chunks": %s, "fill_value": %s,
        "order": "C", "compressor": null, "filters": null}' "$2" "$2" "$3" >"$1/.zarray"
    echo "{$4}" >"$1/.zattrs"
    case $2 in
        *,*) printf "$5" >"$1/0.0" ;;
        *) printf "$5" >"$1/0" ;;
    esac
}

# dataset FOLDER ROWS DAYS T2M: day 0 is 31 January 2024, and t2m is 270 + stored / 2.
dataset() {
    array "$1/time" "[$2]" null '"_ARRAY_DIMENSIONS": ["time"], "units": "days since 2024-01-31"' "$3"
    array "$1/lat" '[2]' null '"_ARRAY_DIMENSIONS": ["lat"]' '\56\60'
    array "$1/t2m" "[$2, 2]" 255 \
        '"_ARRAY_DIMENSIONS": ["time", "lat"], "scale_factor": 0.5, "add_offset": 270.0' "$4"
    echo '{"zarr_format": 2}' >"$1/.zgroup"
}

dataset data.zarr 3 '\0\1\2' '\0\1\2\3\4\377'
array data.zarr/height '[2]' null '"_ARRAY_DIMENSIONS": ["lat"]' '\7\10'

# cat, view and stats
gives '[3, 255]' cat data.zarr t2m --where 'time=2024-02, lat=47.9' -f json
gives '[272, "NaN"]' cat data.zarr t2m --select time=-1 --where lat=46..48 --decode -f json
prints $'time,lat,t2m\n2024-02-01T00:00:00,46,271.0\n2024-02-02T00:00:00,46,272.0' \
    cat data.zarr t2m --where 'time=2024-02-01.., lat=[46]' --format table
hyperslab view data.zarr t2m --where time=2024-02 --decode --out t2m.png
[[ $(head -c 4 t2m.png | tail -c 3) == PNG ]]
exits 0 stats data.zarr/t2m --select 0 --option strict=true
gives '{"count": 5, "missing": 1, "min": 270, "max": 272, "mean": 271}' stats --json data.zarr t2m
gives '{"count": 0, "missing": 1, "min": null, "max": null, "mean": null}' \
    stats --json data.zarr t2m -s time=-1 --where lat=48 -o strict=true

# copy and info
gives '{"zarr_format": 2, "pending_appends": []}' info --json data.zarr
gives '{"zarr_format": 2, "shards": null}' info --json data.zarr t2m
hyperslab copy data.zarr sharded.zarr --chunks time=1,lat=-1 --shards time=2
gives '{"zarr_format": 3, "chunks": [1, 2], "shards": [2, 2]}' info --json sharded.zarr t2m
hyperslab copy sharded.zarr/t2m series.zarr --chunks -1,1 --shards -1,2
gives '{"chunks": [3, 1], "shards": [3, 2]}' info --json series.zarr
hyperslab copy sharded.zarr flat.zarr --shards none
gives '{"zarr_format": 3, "shards": null}' info --json flat.zarr t2m
hyperslab copy sharded.zarr plain.zarr --zarr-format 2 --compressor pcodec
gives '{"zarr_format": 2, "codecs": [{"id": "pcodec"}]}' info --json plain.zarr t2m
for flag in --vars --variables; do
    hyperslab copy data.zarr cut.zarr --overwrite $flag t2m --where time=2024-02 --select lat=:1
    gives '[[271], [272]]' cat cut.zarr t2m --decode -f json
    gives '[46]' cat cut.zarr lat -f json
    exits 1 info cut.zarr height
done
hyperslab copy data.zarr/t2m row.npy -s 1
gives '[2, 3]' cat row.npy -f json
gives '{"zarr_format": null}' info --json row.npy
mkdir permuted.zarr
echo '{"zarr_format": 3, "node_type": "array", "data_type": "uint8", "shape": [2, 2, 2],
    "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2, 2, 2]}},
    "chunk_key_encoding": {"name": "default"}, "fill_value": 0, "codecs": [
    {"name": "transpose", "configuration": {"order": [1, 0, 2]}}, {"name": "bytes"}]}' \
    >permuted.zarr/zarr.json
gives '{"order": "permuted"}' info --json permuted.zarr

# diff
for copy in sharded.zarr flat.zarr plain.zarr; do exits 0 diff data.zarr $copy -o strict=true; done
hyperslab put flat.zarr/t2m row.npy --at 0,0
exits 1 diff data.zarr flat.zarr
exits 1 diff data.zarr flat.zarr --tolerance 0.5
exits 0 diff data.zarr flat.zarr --tolerance 1.5 --option strict=true

# create, attrs and rm
hyperslab create grid.zarr --shape 4,6 --type int16 --dimension-names y,x --chunks 2,3 --shards 4,3 \
    --compressor zstd:3 --fill-value -1 -o fsync=false
gives '{"zarr_format": 3, "data_type": "int16", "shape": [4, 6], "dimension_names": ["y", "x"],
    "chunks": [2, 3], "shards": [4, 3], "codecs": [{"id": "zstd", "level": 3}], "fill_value": -1}' \
    info --json grid.zarr
exits 1 create grid.zarr --shape 1 --type uint8
hyperslab create flag.zarr --shape 1 --type uint8 --zarr-format 3
hyperslab create option.zarr --shape 1 --type uint8 --option zarr_format=3
for store in flag.zarr option.zarr; do gives '{"zarr_format": 3}' info --json $store; done
hyperslab consolidate data.zarr
hyperslab create data.zarr/d2m --like data.zarr/t2m
gives '{"shape": [3, 2], "fill_value": 255, "attributes": {"add_offset": 270}}' info --json data.zarr d2m
hyperslab attrs data.zarr d2m --set name='Dew point' --set 'range=[1, 2]' --delete add_offset
gives '{"name": "Dew point", "range": [1, 2], "scale_factor": 0.5}' attrs data.zarr d2m
[[ $(hyperslab attrs data.zarr/d2m) != *add_offset* ]]
hyperslab attrs data.zarr --set version=2 -o require_conditions=true
gives '{"version": 2}' attrs data.zarr --option read_only=true
hyperslab rm data.zarr d2m -o fsync=false
exits 1 info data.zarr d2m
exits 1 rm data.zarr d2m --option fsync=false
exits 0 verify data.zarr

# Appends
dataset first.zarr 1 '\1' '\0\1'
dataset second.zarr 1 '\2' '\2\3'
dataset third.zarr 1 '\3' '\4\5'
dataset late.zarr 1 '\0' '\6\7'
for _ in 1 2; do exits 0 copy first.zarr all.zarr --append time; done
exits 1 copy late.zarr all.zarr --append time --ascending
# The ledger that a worker leaves if it dies while it appends second.zarr.
echo '{"version": 1, "counter": 9, "arrays": ["t2m", "time"], "abandoned": [], "claims":
    [{"start": 1, "labels": ["Ag=="], "variables": ["t2m"], "state": "open"}]}' \
    >all.zarr/time/.hyperslab-appends
exits 0 copy third.zarr all.zarr --append time --ascending
gives '[[0, 1]]' cat all.zarr t2m -f json
gives '{"pending_appends": [
    {"dimension": "time", "start": 1, "stop": 2, "complete": false,
        "labels": ["2024-02-02T00:00:00"], "variables": ["t2m"]},
    {"start": 2, "stop": 3, "complete": true}]}' info --json all.zarr
exits 1 abandon all.zarr time 0:1 --option fsync=false
exits 0 abandon all.zarr time 1:2 -o fsync=false
gives '[[0, 1], [255, 255], [4, 5]]' cat all.zarr t2m -f json
exits 0 copy second.zarr all.zarr --update time
gives '[[0, 1], [2, 3], [4, 5]]' cat all.zarr t2m -f json

# References, and the other options
gives '[7, 8]' cat . -o node=data.zarr/height -f json
exits 1 info data.zarr -o zarr_format=3
printf '{".zarray": %s, "0": ["%s", 2, 2]}' "$(<data.zarr/lat/.zarray)" "$PWD/data.zarr/t2m/0.0" >row.json
exits 1 cat row.json
gives '[2, 3]' cat row.json -f json -o "targets=$PWD" -o target.timeout_seconds=30

echo "all of 0.2.0 works"
