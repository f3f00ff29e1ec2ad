"""Reads arrays with one peer: `python peer_reader.py zarr|zarrs|tensorstore`, pickles in and out.

It is a program because zarr-python 2 lives in another environment. It takes a list of paths and
URLs, and gives for each the values and the stored type, or the text of the peer's error.
"""

import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np


def with_zarr(place):
    import zarr

    array = zarr.open_array(place, mode="r")
    values = array[...]
    if array.dtype.kind in "OT":
        return np.array(values, dtype=object), array.dtype.kind
    # At rank 0 the peer gives a scalar, which has neither a byte order nor a string's width.
    return np.asarray(values, dtype=None if array.shape else array.dtype), array.dtype


def with_zarrs(place):
    import zarr

    # Without `strict` it would hand what it lacks to zarr-python.
    pipeline = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "codec_pipeline.strict": True}
    zarr.config.set(pipeline)
    return with_zarr(place)


def with_tensorstore(place):
    import tensorstore

    store = {"driver": "file", "path": f"{place}/"}
    if place.startswith("s3://"):
        bucket, path = place.removeprefix("s3://").split("/", 1)
        store = {
            "driver": "s3",
            "bucket": bucket,
            "path": f"{path}/",
            "endpoint": os.environ["HYPERSLAB_TEST_S3_ENDPOINT"],
            "aws_region": os.environ["AWS_REGION"],
            "aws_credentials": {"type": "environment"},
        }
    store = tensorstore.KvStore.open(store).result()
    is_v3 = store.read("zarr.json").result().state == "value"
    document = json.loads(store["zarr.json" if is_v3 else ".zarray"])
    stored_type = v2_spelling(document["data_type"]) if is_v3 else document["dtype"]

    def read(dtype, field=""):
        spec = {"driver": "zarr3" if is_v3 else "zarr", "field": field}
        array = tensorstore.open(spec, kvstore=store, read=True)
        values = array.result().read().result()
        if values.dtype.itemsize:
            return values
        # The bytes of `S` and `V` come as one more axis, typed as if they had no size.
        interface = {**values.__array_interface__, "typestr": "|u1", "descr": [("", "|u1")]}
        interface["strides"] = values.strides
        items = np.asarray(SimpleNamespace(__array_interface__=interface)).tobytes()
        return np.frombuffer(items, dtype).reshape(values.shape[:-1])

    if isinstance(stored_type, str):
        return read(stored_type), stored_type
    records = np.zeros(document["shape"], list(map(tuple, stored_type)))
    for name, dtype, *_ in stored_type:
        records[name] = read(dtype, name)
    return records, records.dtype


def v2_spelling(data_type):
    if isinstance(data_type, str):
        return data_type
    settings = data_type["configuration"]
    if data_type["name"] == "struct":
        return [(each["name"], v2_spelling(each["data_type"])) for each in settings["fields"]]
    return f"V{settings['length_bytes']}"


def attempt(place):
    try:
        return globals()[f"with_{sys.argv[1]}"](place)
    except Exception as error:
        return repr(error)


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        pickle.dump(list(pool.map(attempt, pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
