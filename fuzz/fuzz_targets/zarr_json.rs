//! A `zarr.json`, optionally followed by a zero byte and a first chunk or shard.
#![no_main]

use hyperslab_fuzz::{block_on, explore, store};
use libfuzzer_sys::fuzz_target;

const KEYS: [&str; 7] = ["c", "c/0", "c/0/0", "c/0/0/0", "c.0.0", "0", "0.0"];

fuzz_target!(|input: &[u8]| {
    let mut pieces = input.splitn(2, |&byte| byte == 0);
    let mut objects = vec![("zarr.json", pieces.next().unwrap_or_default())];
    if let Some(chunk) = pieces.next() {
        objects.extend(KEYS.map(|key| (key, chunk)));
    }
    block_on(async { explore(store(&objects).await).await });
});
