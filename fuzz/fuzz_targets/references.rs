//! A set of references in JSON, or if it starts with `PAR1` the first record file of one in Parquet.
#![no_main]

use hyperslab_fuzz::{block_on, explore, store};
use libfuzzer_sys::fuzz_target;

const METADATA: &str = r#"{"record_size": 4, "metadata": {"a/.zarray":
    {"zarr_format": 2, "shape": [16], "chunks": [4], "dtype": "|u1", "order": "C"}}}"#;

fuzz_target!(|input: &[u8]| {
    let objects = [
        ("set.json", input),
        ("set.parq/.zmetadata", METADATA.as_bytes()),
        ("set.parq/a/refs.0.parq", input),
        ("values", &b"0123456789abcdef"[..]),
    ];
    let set = if input.starts_with(b"PAR1") { "set.parq" } else { "set.json" };
    block_on(async { explore(store(&objects).await.with_option("node", set)).await });
});
