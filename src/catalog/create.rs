//! Creates a node, also when many workers try at once.

use super::documents::{document_of, parse};
use super::exists_if_permitted;
use super::remove::{clear, contents, is_chunk_name};
use crate::engine::{StoreClient, Update};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Document, NodeKind, v2};
use crate::store::{check_key, join, split};

/// What to do about a node that is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existing {
    Refuse,
    Open,
    Replace,
}

/// Refuses a path that cannot name a new node, here or in other programs.
pub(crate) fn check_name(path: &str) -> Result<()> {
    check_key(path)?;
    match path.split('/').find(|name| v2::DOCUMENTS.contains(name) || name.contains('\\')) {
        Some(name) => {
            Err(Error::invalid(format_args!("{name:?} cannot be the name of an array or a group")))
        }
        None => Ok(()),
    }
}

/// Puts a node's `.zarray` or `.zgroup`, and gives the one that is there afterwards.
pub(crate) async fn create(
    client: &StoreClient,
    folder: &str,
    kind: NodeKind,
    document: Document,
    existing: Existing,
) -> Result<Document> {
    let key = join(folder, document_of(kind));
    let mut update = Update::new(client, &key, v2::MAX_DOCUMENT)?;
    check_outside_arrays(client, folder).await?;
    if existing == Existing::Replace {
        clear(client, folder).await?;
    }
    let occupied = |what: &str| {
        let problem = format!(
            "{what} already exists here; choose another place, or overwrite it if it is Zarr data"
        );
        Error::new(ErrorKind::AlreadyExists, problem).at(client.describe(folder))
    };
    let mut obstacle = None;
    loop {
        if let Some(found) = parse(client, &key, update.read().await?.as_ref())? {
            let is_ours = update.was_unclear() && found == document;
            return if existing == Existing::Open || is_ours {
                Ok(found)
            } else {
                Err(occupied(a(kind)))
            };
        }
        if let Some(what) = obstacle {
            return Err(occupied(what));
        }
        // Chunks may be those of a worker that has just created the array, so look once more.
        obstacle = find_obstacle(client, folder, kind).await?;
        if obstacle.is_none() && update.put(document.to_bytes(), None).await? {
            return Ok(document);
        }
    }
}

/// Refuses a folder whose name is that of a chunk of an array above it, or of a folder of chunks.
async fn check_outside_arrays(client: &StoreClient, folder: &str) -> Result<()> {
    let mut key = folder;
    while is_chunk_name(split(key).1) {
        key = split(key).0;
        if exists_if_permitted(client, &join(key, v2::ARRAY)).await? {
            let problem =
                format!("this is a place for chunks of the array {}", client.describe(key));
            return Err(Error::new(ErrorKind::AlreadyExists, problem).at(client.describe(folder)));
        }
    }
    Ok(())
}

pub(crate) fn a(kind: NodeKind) -> &'static str {
    match kind {
        NodeKind::Array => "an array",
        NodeKind::Group => "a group",
    }
}

async fn find_obstacle(
    client: &StoreClient,
    folder: &str,
    kind: NodeKind,
) -> Result<Option<&'static str>> {
    let other = if kind == NodeKind::Array { NodeKind::Group } else { NodeKind::Array };
    let has = |name| async move { client.exists(&join(folder, name)).await };
    let has_files = async {
        // Old chunks would read as the array's values, and other files would be deleted with it.
        Ok(kind == NodeKind::Array && !contents(client, folder).await?.is_empty())
    };
    Ok(match tokio::try_join!(has(document_of(other)), has("zarr.json"), has_files)? {
        (true, _, _) => Some(a(other)),
        (_, true, _) => Some("a Zarr v3 node"),
        (_, _, true) => Some("a folder of other files, or of chunks without .zarray,"),
        _ => None,
    })
}
