//! Any text, as JSON, as a data type (a type string or a Python literal) and as a selection.
#![no_main]

use std::sync::LazyLock;

use hyperslab::{Array, Attribute, DataType, Selection};
use hyperslab_fuzz::{block_on, store};
use libfuzzer_sys::fuzz_target;

static ARRAY: LazyLock<Array> = LazyLock::new(|| {
    let builder = Array::builder([5, 7, 3], DataType::UInt8).chunks([2, 4, 3]);
    let builder = builder.dimension_names(["t", "y", "x"]);
    block_on(async { builder.create(store(&[]).await).await.unwrap() })
});

fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    json(text);
    if let Ok(data_type) = text.parse::<DataType>() {
        assert_eq!(data_type.to_string().parse::<DataType>().unwrap(), data_type);
    }
    if let Ok(selection) = text.parse::<Selection>()
        && let Ok(shape) = ARRAY.shape_of(&selection)
        && shape.iter().product::<u64>() < 10_000
    {
        assert_eq!(block_on(ARRAY.read(selection)).unwrap().shape(), shape);
    }
});

fn json(text: &str) {
    let parsed = text.parse::<Attribute>();
    if serde_json::from_str::<serde_json::Value>(text).is_ok() {
        parsed.as_ref().unwrap();
    }
    let Ok(value) = parsed else { return };
    for written in [format!("{value}"), format!("{value:#}")] {
        assert_eq!(written.parse::<Attribute>().unwrap(), value);
    }
    _ = value.to_json();
}
