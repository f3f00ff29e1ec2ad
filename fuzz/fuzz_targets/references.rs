//! A set of references in JSON, or if it starts with `PAR1` the first record file of one in Parquet.
#![no_main]

use std::sync::Once;
use std::{panic, thread};

use hyperslab_fuzz::{block_on, explore, store};
use libfuzzer_sys::fuzz_target;

const METADATA: &str = r#"{"record_size": 4, "metadata": {"a/.zarray":
    {"zarr_format": 2, "shape": [16], "chunks": [4], "dtype": "|u1", "order": "C"}}}"#;

static HOOK: Once = Once::new();

/// libFuzzer aborts at any panic, even at those of the `parquet` crate, which become errors.
fn let_the_parquet_crate_unwind() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let is_ours = info.location().is_some_and(|place| place.file().contains("references"));
        if is_ours || thread::current().name() != Some("parquet") {
            abort(info);
        }
    }));
}

fuzz_target!(|input: &[u8]| {
    HOOK.call_once(let_the_parquet_crate_unwind);
    let objects = [
        ("set.json", input),
        ("set.parq/.zmetadata", METADATA.as_bytes()),
        ("set.parq/a/refs.0.parq", input),
        ("values", &b"0123456789abcdef"[..]),
    ];
    let set = if input.starts_with(b"PAR1") { "set.parq" } else { "set.json" };
    block_on(async { explore(store(&objects).await.with_option("node", set)).await });
});
