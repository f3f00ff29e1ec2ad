//! A `.zarray` or a `.zmetadata`, optionally followed by a zero byte and a first chunk.
#![no_main]

use hyperslab_fuzz::{block_on, explore, store};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let mut pieces = input.splitn(2, |&byte| byte == 0);
    let document = pieces.next().unwrap_or_default();
    let is_group = String::from_utf8_lossy(document).contains("zarr_consolidated_format");
    let mut objects = vec![(if is_group { ".zmetadata" } else { ".zarray" }, document)];
    if let Some(chunk) = pieces.next() {
        objects.extend(["0", "0.0", "0.0.0"].map(|key| (key, chunk)));
    }
    block_on(async { explore(store(&objects).await).await });
});
