#!/usr/bin/env bash
# Uses every command, flag, option and JSON member of release 0.1.0, as a user's script would.
#
# Run it in an empty folder under integration/with-servers, with `hyperslab` on PATH.
set -euo pipefail
trap 'echo "failed in line $LINENO: $BASH_COMMAND" >&2' ERR

# prints EXPECTED ARGUMENT…
prints() {
    local found
    found=$(hyperslab "${@:2}") || found="exit status $?"
    [[ $found == "$1" ]] || differs "${*:2}" "$1" "$found"
}

# mentions WORDS ARGUMENT…
mentions() {
    local found
    found=$(hyperslab "${@:2}" 2>&1) || found="exit status $?"
    [[ $found == *"$1"* ]] || differs "${*:2}" "$1" "$found"
}

# exits STATUS ARGUMENT…
exits() {
    local found=0
    hyperslab "${@:2}" >/dev/null 2>&1 || found=$?
    [[ $found == "$1" ]] || differs "${*:2}" "exit status $1" "exit status $found"
}

# describes MEMBERS ARGUMENT…: `info --json` has these members, and may have more.
describes() {
    local found
    found=$(hyperslab info --json "${@:2}") || found=null
    python3 -IS - "$1" "$found" <<'END' || differs "info --json ${*:2}" "$1" "$found"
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

# array FOLDER DTYPE SHAPE CHUNKS FILL FIRST_CHUNK
array() {
    mkdir -p "$1"
    printf '{"zarr_format": 2, "dtype": %s, "shape": %s, "chunks": %s, "fill_value": %s,
        "order": "C", "compressor": null, "filters": null}' "${@:2:4}" >"$1/.zarray"
    case $3 in
        *,*) printf "$6" >"$1/0.0" ;;
        *) printf "$6" >"$1/0" ;;
    esac
}

array data.zarr/grid '"|u1"' '[3, 4]' '[2, 4]' 9 '\1\2\3\4\5\6\7\10'
echo '{"_ARRAY_DIMENSIONS": ["y", "x"], "units": "K"}' >data.zarr/grid/.zattrs
array data.zarr/inner/depth '"<f4"' '[3]' '[2]' '"NaN"' '\0\0\300\77\0\0\200\377'
echo '{"zarr_format": 2}' | tee data.zarr/.zgroup >data.zarr/inner/.zgroup
echo '{"title": "Test", "range": [NaN, Infinity, -Infinity]}' >data.zarr/.zattrs
grid=$'1 2 3 4\n5 6 7 8\n9 9 9 9'

# Usage
for flag in -V --version; do mentions 'hyperslab ' $flag; done
for flag in -h --help help; do mentions consolidate $flag; done
mentions --select cat --help
for shell in bash elvish fish powershell zsh; do mentions consolidate completions $shell; done
exits 1 info absent.zarr
exits 2 info --no-such-flag data.zarr

# info
mentions depth info data.zarr
mentions '8 B in 1 of 2 chunks' info --size data.zarr grid
members='"kind": "array", "attributes": {"units": "K"}, "data_type": "uint8", "shape": [3, 4],
    "chunks": [2, 4], "dimension_names": ["y", "x"], "order": "C", "codecs": [], "fill_value": 9'
describes "{$members}" data.zarr grid
describes "{$members}" "file://$PWD/data.zarr/grid/.zarray"
describes '{"stored_bytes": 8, "stored_chunks": 1}' --size data.zarr/grid/
describes '{"kind": "group", "stored_bytes": 16, "stored_chunks": 2,
    "attributes": {"title": "Test", "range": ["NaN", "Infinity", "-Infinity"]},
    "nodes": [
        {"path": "grid", "stored_bytes": 8, "stored_chunks": 1, '"$members"'},
        {"path": "inner", "kind": "group", "attributes": {}},
        {"path": "inner/depth", "data_type": "float32", "dimension_names": null, "fill_value": "NaN"}
    ]}' --size data.zarr

# cat
prints "$grid" cat data.zarr grid
prints $'2 4\n6 8' cat data.zarr grid --select ':2, 1::2' --format text
prints '[[5,8]]' cat data.zarr grid -s 'x=[0, -1], y=1:2' -f json
prints '[4,8,9]' cat data.zarr grid -s '..., -1' -f json
prints $'1,2,3,4\n5,6,7,8\n9,9,9,9' cat data.zarr grid -f csv
prints $'\1\2\3\4' cat data.zarr grid -s 0 -f raw
hyperslab cat data.zarr grid -s 0:1 -f npy >row.npy
[[ $(head -c 6 row.npy | tail -c 5) == NUMPY && $(tail -c 4 row.npy) == $'\1\2\3\4' ]]

# spells DTYPE BYTES TEXT CSV JSON: how one value of a type is printed.
spells() {
    array one.zarr "$1" '[1]' '[1]' null "$2"
    prints "$3" cat one.zarr -f text
    prints "$4" cat one.zarr -f csv
    prints "$5" cat one.zarr -f json
}
spells '"|b1"' '\1' true true '[true]'
spells '"<f4"' '\315\314\314\75' 0.1 0.1 '[0.1]'
spells '"<f4"' '\0\0\200\377' -inf -inf '["-Infinity"]'
spells '"<c8"' '\0\0\200\77\0\0\0\100' 1.0+2.0j '(1.0+2.0j)' '[[1.0,2.0]]'
spells '"<U2"' '=\0\0\0a\0\0\0' '"=a"' "'=a" '["=a"]'
spells '"|S2"' 'a\377' 'b"a\xff"' 'a\xff' '["Yf8="]'
spells '"<M8[D]"' '\1\0\0\0\0\0\0\0' 1970-01-02 1970-01-02 '["1970-01-02"]'
spells '"<M8[D]"' '\0\0\0\0\0\0\0\200' NaT NaT '[null]'
spells '"<m8[s]"' 'Z\0\0\0\0\0\0\0' 90s 90 '[90]'
spells '[["id", "|u1"], ["at", "|u1", [2]]]' '\7\1\2' \
    '{id: 7, at: [1, 2]}' $'id,at[0],at[1]\n7,1,2' '[{"id":7,"at":[1,2]}]'

# view
mentions 8 view data.zarr grid -s :2 -o strict=true
hyperslab view data.zarr grid --select :2 --out grid.png --option strict=true
[[ $(head -c 4 grid.png | tail -c 3) == PNG ]]

# put and resize
hyperslab copy data.zarr/grid log.zarr
prints 3:4 put log.zarr row.npy --append y
prints 4:5 put log.zarr - --append 0 -o fsync=false <row.npy
hyperslab cat data.zarr grid -s '1, :2' -f npy | prints '' put log.zarr - --at 2,1 --option fsync=true
hyperslab cat data.zarr grid -s 2: -f npy | prints '' put log.zarr -
prints $'9 9 9 9\n5 6 7 8\n9 5 6 9\n1 2 3 4\n1 2 3 4' cat log.zarr
prints '' resize log.zarr 2,2 -o single_writer=true
prints '' resize log.zarr 2,3 --option single_writer=true
prints $'9 9 9\n5 6 9' cat log.zarr

# copy
hyperslab copy data.zarr series.zarr --chunks 3,1 --compressor zstd:9 --memory 1MiB
describes '{"chunks": [3, 1], "codecs": [{"id": "zstd", "level": 9}]}' series.zarr grid
describes '{"chunks": [2]}' series.zarr inner/depth
prints "$grid" cat series.zarr grid
exits 1 copy data.zarr series.zarr
while read -r compressor codecs; do
    hyperslab copy data.zarr/grid packed.zarr --overwrite --compressor "$compressor" --memory 1MB
    describes "{\"codecs\": $codecs}" packed.zarr
    prints "$grid" cat packed.zarr
done <<'END'
none []
lz4 [{"id": "lz4"}]
zstd [{"id": "zstd"}]
gzip:2 [{"id": "gzip", "level": 2}]
zlib:3 [{"id": "zlib", "level": 3}]
bz2:4 [{"id": "bz2", "level": 4}]
lzma:1 [{"id": "lzma", "preset": 1}]
blosc [{"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}]
blosc:zstd:3:bitshuffle [{"id": "blosc", "cname": "zstd", "clevel": 3, "shuffle": 2}]
{"id":"zlib","level":7} [{"id": "zlib", "level": 7}]
END
for part in 2/2 1/2; do hyperslab copy series.zarr parts.zarr --part $part; done
rm parts.zarr/grid/0.1
prints '[9,9,9]' cat parts.zarr grid -s ':, 1' -f json
hyperslab copy series.zarr parts.zarr --resume
prints "$grid" cat parts.zarr grid
hyperslab copy data.zarr/grid grid.npy
prints "$grid" cat grid.npy
for file in data.npz data.safetensors data.zip; do
    hyperslab copy data.zarr $file
    prints '[1.5,"-Infinity","NaN"]' cat $file inner/depth -f json
done
printf '\0\0\10\1\0\0\0\2\4\5' >labels.idx
prints '[4,5]' cat labels.idx -f json
exits 1 copy data.zarr refused.zarr --dest-option read_only=true
exits 1 copy data.zarr refused.zarr --option read_only=true
hyperslab copy data.zarr allowed.zarr --source-option read_only=true -o fsync=false

# HTTP
served=$(mktemp -d "$HYPERSLAB_TEST_HTTP_DIR/XXXXXXXX")
cp -R data.zarr "$served"
url=$HYPERSLAB_TEST_HTTP_URL/${served##*/}/data.zarr
describes '{"kind": "group", "nodes": null}' "$url" 2>/dev/null
prints "$grid" cat "$url" grid -o header.X-Test=1 -o hedge=false -o forbidden_as_absent=true \
    -o retry_seconds=30 -o timeout_seconds=30

# S3
url=s3://$HYPERSLAB_TEST_S3_PUBLIC_BUCKET/${served##*/}
hyperslab copy data.zarr "$url" -o sign_payload=true -o virtual_hosted=false \
    -o "endpoint=$HYPERSLAB_TEST_S3_ENDPOINT" -o "region=$AWS_REGION" -o requester_pays=false \
    -o "access_key_id=$AWS_ACCESS_KEY_ID" -o "secret_access_key=$AWS_SECRET_ACCESS_KEY"
prints "$grid" cat "$url" grid -o anonymous=true
prints "$grid" cat "$url" grid -o anonymous=true -o session_token=unused
exits 1 resize "$url/grid" 4,4 -o anonymous=true
printf '[test]\naws_access_key_id = %s\naws_secret_access_key = %s\n' \
    "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >credentials
AWS_SHARED_CREDENTIALS_FILE=credentials prints '' resize "$url/grid" 4,4 -o profile=test
describes '{"shape": [4, 4]}' "$url" grid

# consolidate, verify, and the options of any store
exits 1 cat data.zarr grid --option strict=true
exits 1 cat data.zarr grid -o no_such_option=1
hyperslab cat data.zarr grid -s 2: -f npy |
    prints '' put data.zarr/grid - --at 2,0 -o single_writer=true -o skip_fill_chunks=true
[[ ! -e data.zarr/grid/1.0 ]]
prints '' consolidate data.zarr -o fsync=false
prints '' consolidate data.zarr --option fsync=false
mentions 'checked 2 chunks' verify data.zarr -o hedge=true
echo '{"units": "C"}' >data.zarr/grid/.zattrs
describes '{"attributes": {"units": "K"}}' data.zarr grid -o consolidated=true
describes '{"attributes": {"units": "C"}}' data.zarr grid --option consolidated=false
exits 1 verify data.zarr
hyperslab consolidate data.zarr
echo cut >data.zarr/grid/1.0
exits 1 verify data.zarr grid
exits 0 verify data.zarr inner --option hedge=true

echo "all of 0.1.0 works"
