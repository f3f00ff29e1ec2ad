//! Six bytes that choose a layout and a part, then a Blosc frame.
#![no_main]

use hyperslab_fuzz::{block_on, read_chunk};
use libfuzzer_sys::fuzz_target;
use serde_json::json;

fuzz_target!(|input: &[u8]| {
    let Some((&[size, rows, low, high, step, count], frame)) = input.split_first_chunk() else {
        return;
    };
    // The array follows the frame's length, or nearly every input would be refused for that.
    let len = frame.get(4..8).map_or(1, |word| u32::from_le_bytes(word.try_into().unwrap()));
    if !(1..=1 << 17).contains(&len) {
        return;
    }
    let dividing = |len: u32, most: u32| (1..=most).rfind(|&n| len.is_multiple_of(n)).unwrap();
    let size = dividing(len, u32::from(size % 32) + 1);
    let order = if rows < 128 { "C" } else { "F" };
    let rows = dividing(len / size, u32::from(rows % 128) + 1);
    let shape = [rows, len / size / rows];
    let document = json!({
        "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": format!("|V{size}"),
        "order": order, "compressor": {"id": "blosc"},
    });
    let part = [u16::from_le_bytes([low, high]).into(), u64::from(step) + 1, u64::from(count) + 1];
    block_on(read_chunk(document, "0.0", frame, &[part]));
});
