//! A byte whose bits choose the codecs, then a shard of 2 by 2 chunks.
#![no_main]

use hyperslab_fuzz::{block_on, read_chunk};
use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};

fuzz_target!(|input: &[u8]| {
    let Some((&bits, shard)) = input.split_first() else { return };
    let [at_start, checked, big, transposed, text, blosc, nested, wrapped] =
        std::array::from_fn(|bit| bits >> bit & 1 == 1);
    let named = |name: &str, configuration| json!({"name": name, "configuration": configuration});
    let bytes = named("bytes", json!({"endian": if big { "big" } else { "little" }}));

    // A fuzzer seldom forges a checksum, so it is the index without one that tests the entries.
    let mut index =
        Vec::from_iter(transposed.then(|| named("transpose", json!({"order": [1, 2, 0]}))));
    index.push(bytes.clone());
    index.extend(checked.then(|| json!("crc32c")));
    let sharding = |chunks: [u64; 2], codecs: Vec<Value>| {
        let configuration = json!({
            "chunk_shape": chunks, "codecs": codecs, "index_codecs": index,
            "index_location": if at_start { "start" } else { "end" },
        });
        vec![named("sharding_indexed", configuration)]
    };
    let mut codecs = vec![if text { json!("vlen-utf8") } else { bytes }];
    codecs.extend(blosc.then(|| json!("blosc")));
    if nested {
        codecs = sharding([1, 3], codecs);
    }
    codecs = sharding([2, 3], codecs);
    // It changes no byte, but makes the shard one chunk.
    codecs.extend(wrapped.then(|| named("numcodecs.shuffle", json!({"elementsize": 1}))));

    let document = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4, 6], "chunk_key_encoding": "default",
        "chunk_grid": named("regular", json!({"chunk_shape": [4, 6]})), "codecs": codecs,
        "data_type": if text { "string" } else { "uint16" },
        "fill_value": if text { json!("?") } else { json!(7) },
    });
    block_on(read_chunk(document, "c/0/0", shard, &[[0, 1, 1], [1, 1, 3], [0, 2, 2]]));
});
