//! Lists the public API from rustdoc's JSON, and fails if it shows a type that it must not.
//! `.ci/api` runs it.

use std::process::ExitCode;

/// What any signature may name: the standard library, crates past 1.0, and `Stream`.
const STABLE: [&str; 8] = [
    "hyperslab::",
    "core::",
    "alloc::",
    "std::",
    "bytes::",
    "half::",
    "serde_json::",
    "futures_core::stream::Stream::",
];

/// Crates before 1.0, and what an item that shows them must have in its name.
const VERSIONED: [(&str, &str); 2] =
    [("ndarray::", "ndarray_0_17"), ("object_store::", "object_store_0_14")];

/// What the compiler adds, and stable Rust cannot name.
const UNSTABLE: [&str; 5] = [
    "::Freeze",
    "::UnsafeUnpin",
    "::StructuralPartialEq",
    "::TrivialClone",
    "::assert_fields_are_eq",
];

/// Whether a path that starts so is a crate's, unlike `Self::Item`, `T::Item` and `u8::DATA_TYPE`.
fn is_crate(name: &str) -> bool {
    let is_bits = |bits: &str| bits == "size" || bits.parse::<u8>().is_ok();
    let is_primitive = name == "bool" || name.strip_prefix(['i', 'u', 'f']).is_some_and(is_bits);
    name.starts_with(char::is_lowercase) && !is_primitive
}

/// The first path in an item that belongs to a crate which it must not show.
fn leak(item: &str) -> Option<&str> {
    let is_allowed = |path: &str| {
        let path = format!("{path}::");
        STABLE.iter().any(|start| path.starts_with(start))
            || VERSIONED.iter().any(|(start, name)| path.starts_with(start) && item.contains(name))
    };
    item.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c))
        .filter(|word| word.split_once("::").is_some_and(|(first, _)| is_crate(first)))
        .find(|path| !is_allowed(path))
}

fn list() -> Result<(), String> {
    let json = std::env::args_os().nth(1).ok_or("usage: list-api RUSTDOC.json")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.map_err(|cause| {
        format!("cannot read rustdoc's JSON: {cause}; `public-api` must match the toolchain")
    })?;
    for item in api.items().map(ToString::to_string) {
        if let Some(path) = leak(&item) {
            return Err(format!("`{path}` of another crate leaks into the public API:\n{item}"));
        }
        if !UNSTABLE.iter().any(|name| item.contains(name)) {
            println!("{item}");
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    list()
        .map_err(|problem| eprintln!("{problem}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[test]
fn a_crate_before_its_first_major_version_is_a_leak() {
    let cases = [
        ("pub fn hyperslab::f() -> impl futures_core::stream::Stream<Item = T::Item>", None),
        ("pub fn hyperslab::as_ndarray_0_17() -> ndarray::ArrayD<half::f16>", None),
        ("pub const u8::DATA_TYPE: hyperslab::DataType", None),
        ("pub fn hyperslab::view() -> ndarray::ArrayD<u8>", Some("ndarray::ArrayD")),
        ("impl bytemuck::pod::Pod for hyperslab::Complex", Some("bytemuck::pod::Pod")),
        ("f(&futures_core::stream::StreamLike)", Some("futures_core::stream::StreamLike")),
    ];
    for (item, path) in cases {
        assert_eq!(leak(item), path, "{item}");
    }
}
