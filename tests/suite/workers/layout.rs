//! Runs a test of Zarr v2 again in v3, and with shards. Tests spell keys as v2 does.

use std::cell::Cell;

use hyperslab::{ArrayBuilder, Location};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    V2,
    V3,
    Shards,
}

thread_local! {
    pub static LAYOUT: Cell<Layout> = const { Cell::new(Layout::V2) };
}

pub fn is_v2() -> bool {
    LAYOUT.get() == Layout::V2
}

/// Repeats these tests in the modules named after the other layouts.
macro_rules! repeat {
    ($($module:ident in $layout:ident),+: $tests:tt) => {
        $(mod $module { crate::workers::layout::repeat!(@ $layout $tests); })+
    };
    (@ $layout:ident [$($test:ident),+ $(,)?]) => {$(
        #[test]
        fn $test() {
            crate::workers::layout::LAYOUT.set(crate::workers::layout::Layout::$layout);
            super::$test();
        }
    )+};
}

pub(super) use repeat;

/// A location at which new roots get the layout's format.
pub fn formatted(location: impl Into<Location>) -> Location {
    if is_v2() { location.into() } else { location.into().with_option("zarr_format", 3) }
}

/// An array whose stored objects have this shape: its chunks, or its shards of smaller ones.
pub fn in_objects(builder: ArrayBuilder, shape: &[u64]) -> ArrayBuilder {
    let inner = shape.iter().map(|&len| if len % 2 == 0 { len / 2 } else { 1 });
    match LAYOUT.get() {
        Layout::Shards => builder.shards(shape).chunks(Vec::from_iter(inner)),
        _ => builder.chunks(shape),
    }
}

/// A key, a call or a message, as it is in the layout.
pub fn spelled(text: &str) -> String {
    if is_v2() {
        return text.to_owned();
    }
    let mut text = text.replace("but .zmetadata", "but consolidated metadata");
    let is_chunk = |at: &usize| text[at + 1..].starts_with(|first: char| first.is_ascii_digit());
    let chunk = text.match_indices('/').map(|(at, _)| at).find(is_chunk);
    if let Some(at) = chunk.filter(|_| !text.ends_with("zarr.json")) {
        text.insert_str(at, "/c");
    }
    let names = [".zarray", ".zgroup", ".zattrs", ".zmetadata"];
    names.iter().fold(text, |text, name| text.replace(name, "zarr.json"))
}

/// The sorted keys of a store that has these in Zarr v2.
pub fn spelled_keys(keys: &[&str]) -> Vec<String> {
    let keys: std::collections::BTreeSet<String> = keys.iter().map(|key| spelled(key)).collect();
    keys.into_iter().collect()
}
