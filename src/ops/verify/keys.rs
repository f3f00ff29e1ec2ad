//! Sorts the keys of a listing into chunks, and those that should not be there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report::ReportBuilder;
use crate::catalog::Survey;
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::{Cells, Coords};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::metadata::ZarrFormat;
use crate::store::{List, ancestors, relative, split};

/// How many keys a finding names.
const MAX_KEYS_SHOWN: usize = 5;

/// The stored chunks of each array, where the store can list them.
pub(super) fn sort(
    client: &StoreClient,
    survey: &Survey,
    arrays: &[Arc<ArraySnapshot>],
    log: &ReportBuilder,
) -> Vec<Option<Vec<Coords>>> {
    let Some(keys) = &survey.keys else { return vec![None; arrays.len()] };
    let mut by_node = BTreeMap::<&str, Vec<&str>>::new();
    for key in keys.iter().filter(|key| is_chunk_key(split(key).1)) {
        if let Some(node) = ancestors(key).find(|folder| survey.nodes.contains_key(*folder)) {
            by_node.entry(node).or_default().extend(relative(node, key));
        }
    }
    let mut chunks_of = |array: &ArraySnapshot| {
        let mut names = by_node.remove(array.folder.as_str()).unwrap_or_default();
        // The others may be those of the node in the other format.
        if survey.in_both_formats.contains(&array.folder) {
            names.retain(|name| {
                array.metadata.key_encoding.coords(name, array.metadata.shape.len()).is_some()
            });
        }
        sort_array(array, names, survey.ledgers.include(&array.folder), log)
    };
    let stored = arrays.iter().map(|array| Some(chunks_of(array))).collect();
    for (folder, mut names) in by_node {
        names.retain(|name| split(name).1 != "c");
        let own = survey.nodes.get(folder).and_then(Option::as_ref);
        if own.is_some_and(|own| own.array.is_none()) && !names.is_empty() {
            let problem = "no metadata can reach these chunks, as they are in no array";
            log.fault(finding_for_keys(problem, names).at(client.describe(folder)));
        }
    }
    stored
}

/// Whether it could be the key of a chunk or a shard in some array, such as `1.2` or `c/1/2`.
fn is_chunk_key(name: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    name.split(['.', '/']).enumerate().all(|(at, part)| is_number(part) || (at == 0 && part == "c"))
}

fn sort_array(
    array: &ArraySnapshot,
    names: Vec<&str>,
    is_pending: bool,
    log: &ReportBuilder,
) -> Vec<Coords> {
    let grid = Cells::of(&array.metadata);
    let (mut inside, mut outside, mut unreachable_keys) = (Vec::new(), Vec::new(), Vec::new());
    for name in names.into_iter().filter(|name| is_chunk_key(name)) {
        match array.metadata.key_encoding.coords(name, array.metadata.shape.len()) {
            Some(coords) if grid.contains(&coords) => inside.push(coords),
            Some(_) => outside.push(name),
            None => unreachable_keys.push(name),
        }
    }
    if !outside.is_empty() && !is_pending {
        let problem = "chunks lie outside the shape, and their values come back if the array grows";
        log.warn(finding_for_keys(problem, outside).at(array.url()));
    }
    if !unreachable_keys.is_empty() {
        log.fault(unreachable(array, unreachable_keys));
    }
    inside.sort_unstable();
    inside
}

pub(super) fn unreachable(array: &ArraySnapshot, names: Vec<&str>) -> Error {
    let (rank, separator) = (array.metadata.shape.len(), array.metadata.key_encoding.separator);
    let problem = format!(
        "the metadata, with rank {rank} and the separator {separator:?}, cannot reach these chunks"
    );
    let member = match array.metadata.format {
        ZarrFormat::V2 => "dimension_separator",
        ZarrFormat::V3 => "chunk_key_encoding",
    };
    finding_for_keys(&problem, names)
        .advise(format_args!("check the array's `{member}`"))
        .at(array.url())
}

/// One finding for many keys, since a wrong separator strands every chunk.
fn finding_for_keys(problem: &str, mut names: Vec<&str>) -> Error {
    names.sort_unstable();
    let (shown, rest) = names.split_at(names.len().min(MAX_KEYS_SHOWN));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    Error::corrupt(format_args!("{problem}: {}{more}", shown.join(", ")))
}

pub(super) async fn find_leftovers(
    client: &StoreClient,
    folder: &str,
    log: &ReportBuilder,
) -> Result<()> {
    // Only local disk has them, and a caller's own store would not understand the request.
    if client.store.direct().is_none() {
        return Ok(());
    }
    let request = List { recursive: true, leftovers: true, ..List::default() };
    for entry in client.list(folder, request).await? {
        let problem = "a leftover temporary file; delete it unless a writer is at work";
        log.warn(Error::corrupt(problem).at(client.describe(&entry.key)));
    }
    Ok(())
}
