//! Keys: names joined by `/`, with the empty key as the root.

use std::iter;

use crate::error::{Error, Result};

const SCRATCH: &str = ".hyperslab-probe-";

/// The key of `name` inside `folder`. Either may be empty.
pub(crate) fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

/// Splits a key into its folder and its last name.
pub(crate) fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// Refuses a key that could reach outside its store, or that stores would read differently.
/// The empty key, which is the root, passes.
pub(crate) fn check_key(key: &str) -> Result<()> {
    let fault = if key.contains('\0') {
        "a NUL character"
    } else if key.split('/').any(|name| matches!(name, "." | "..")) {
        "`.` or `..` as a segment"
    } else if !key.is_empty() && key.split('/').any(str::is_empty) {
        "an empty segment"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format_args!("the path `{key}` is invalid: it has {fault}")))
}

/// What is left of `key` beneath `folder`, if it lies there.
pub(crate) fn beneath<'a>(folder: &str, key: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(key) } else { key.strip_prefix(folder)?.strip_prefix('/') }
}

/// The path of `key` from `folder`, if it lies beneath it. The root is not beneath itself.
pub(crate) fn relative<'a>(folder: &str, key: &'a str) -> Option<&'a str> {
    beneath(folder, key).filter(|path| !path.is_empty())
}

/// The folders above `path`, from the nearest to the root.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0)).skip(1)
}

/// A key in `folder` that nobody else uses, and that a bucket's listings pass over.
pub(crate) fn scratch_key(folder: &str) -> String {
    // A forked child has its parent's random numbers.
    join(folder, &format!("{SCRATCH}{:016x}-{}", fastrand::u64(..), std::process::id()))
}

pub(super) fn is_scratch(key: &str) -> bool {
    split(key).1.starts_with(SCRATCH)
}

/// Splits a SAS token off the end of an Azure location. Any other `?` is part of the key.
pub(super) fn split_sas_token(location: &str) -> (&str, Option<&str>) {
    match location.split_once('?') {
        Some((key, query)) if query.split('&').any(|pair| pair.starts_with("sig=")) => {
            (key, Some(query))
        }
        _ => (location, None),
    }
}
