//! Reads the documents in one folder.

use bytes::Bytes;
use tokio::try_join;

use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Consolidated, Document, Documents, NodeKind, v2};
use crate::store::{Get, join};

/// Past this much JSON, the work on it would stall the caller's runtime for about a millisecond.
const INLINE_BYTES: usize = 64 << 10;
/// About what a node takes in consolidated metadata.
pub(super) const NODE_BYTES: usize = 512;

/// Does the work on this many bytes of JSON, on one of the engine's threads if they are many.
pub(super) async fn offload<T: Send + 'static>(
    client: &StoreClient,
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES { work() } else { client.engine()?.compute(work).await }
}

pub(super) async fn get(client: &StoreClient, key: &str) -> Result<Option<Bytes>> {
    Ok(client.get(key, Get::default(), v2::MAX_DOCUMENT).await?.map(|fetched| fetched.content))
}

/// Parses the content of `key`, if it has any.
pub(super) async fn parse<T: Send + 'static>(
    client: &StoreClient,
    key: &str,
    content: Option<Bytes>,
    parser: fn(&[u8]) -> Result<T>,
) -> Result<Option<T>> {
    let Some(content) = content else { return Ok(None) };
    let parsed = offload(client, content.len(), move || parser(&content)).await;
    parsed.map(Some).map_err(|error| error.at(client.describe(key)))
}

/// The node in `folder`. The other kind's document is fetched only if the `likely` one is absent.
pub(super) async fn fetch(
    client: &StoreClient,
    folder: &str,
    likely: Option<NodeKind>,
) -> Result<Option<Documents>> {
    let own = |kind: NodeKind, wanted: bool| async move {
        let key = join(folder, kind.document());
        let content = if wanted { get(client, &key).await? } else { None };
        Ok(parse(client, &key, content, Document::parse).await?.map(|own| (kind, own)))
    };
    let key = join(folder, v2::ATTRIBUTES);
    let (array, group, attributes) = try_join!(
        own(NodeKind::Array, likely != Some(NodeKind::Group)),
        own(NodeKind::Group, likely != Some(NodeKind::Array)),
        get(client, &key),
    )?;
    // A folder with both is an array.
    let found = match (array.or(group), likely) {
        (None, Some(likely)) => own(likely.other(), true).await?,
        (found, _) => found,
    };
    // In a folder that is no node, attributes are a stray file, whatever they hold.
    let Some((kind, own)) = found else { return Ok(None) };
    let attributes = parse(client, &key, attributes, Document::parse).await?;
    Ok(Some(Documents { kind, own, attributes }))
}

pub(super) async fn fetch_consolidated(
    client: &StoreClient,
    folder: &str,
) -> Result<Option<Consolidated>> {
    let key = join(folder, v2::CONSOLIDATED);
    let content = get(client, &key).await?;
    parse(client, &key, content, v2::parse_consolidated).await.map_err(advise_mending)
}

/// Adds the remedy for damaged consolidated metadata.
pub(super) fn advise_mending(error: Error) -> Error {
    error.advise(
        "set the option `consolidated=false` to ignore it, and run `hyperslab consolidate` to mend it",
    )
}

/// Whether `folder` is an array or a group.
pub(crate) async fn holds_node(client: &StoreClient, folder: &str) -> Result<bool> {
    let has = |name| async move { client.exists(&join(folder, name)).await };
    let found = try_join!(has(v2::ARRAY), has(v2::GROUP), has(v2::CONSOLIDATED), has("zarr.json"))?;
    Ok(found != (false, false, false, false))
}

/// Whether there is an object that may be read. Some stores refuse a request for an absent one.
pub(super) async fn exists_if_permitted(client: &StoreClient, key: &str) -> Result<bool> {
    match client.exists(key).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        found => found,
    }
}

/// The error for a folder that holds no node.
pub(super) fn absent(client: &StoreClient, folder: &str) -> Error {
    not_found("there is neither .zarray nor .zgroup").at(client.describe(folder))
}

pub(super) fn not_found(cause: &str) -> Error {
    Error::new(ErrorKind::NotFound, cause).context("no array or group was found")
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::location::Location;
    use crate::store::MemoryStore;

    #[tokio::test]
    async fn only_a_small_document_is_parsed_on_the_callers_thread() {
        let client = Location::in_store(MemoryStore::new(), "").resolve().await.unwrap().client;
        for (len, is_inline) in [(INLINE_BYTES, true), (INLINE_BYTES + 1, false)] {
            let content = Some(vec![b' '; len].into());
            let parsed_on = parse(&client, "a", content, |_| Ok(thread::current().id())).await;
            assert_eq!(parsed_on.unwrap() == Some(thread::current().id()), is_inline);
        }
    }
}
