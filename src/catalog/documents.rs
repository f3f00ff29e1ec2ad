//! Reads the documents in one folder.

use bytes::Bytes;
use futures::future::try_join_all;
use tokio::try_join;

use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{DOCUMENTS, Document, Documents, Listing, NodeKind, ZarrFormat, v2};
use crate::remedy;
use crate::store::{Get, join, split};

/// Past this much JSON, the work on it would stall the caller's runtime for about a millisecond.
const INLINE_BYTES: usize = 64 << 10;
/// What is larger is not fetched to see whether it is only a host's front page.
const MAX_PAGE_BYTES: u64 = 1 << 20;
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

/// The content of a document, unless it is absent.
pub(super) async fn get(client: &StoreClient, key: &str) -> Result<Option<Bytes>> {
    get_within(client, key, v2::MAX_DOCUMENT).await
}

/// The same, of at most `limit` bytes.
pub(super) async fn get_within(
    client: &StoreClient,
    key: &str,
    limit: u64,
) -> Result<Option<Bytes>> {
    let Some(fetched) = client.get(key, Get::default(), limit).await? else { return Ok(None) };
    Ok((!is_stand_in(client, key, &fetched.content).await?).then_some(fetched.content))
}

/// Whether `content` is the page that the host sends for any absent key. A page that says anything
/// else, such as to sign in or to come back later, must stay an error.
async fn is_stand_in(client: &StoreClient, key: &str, content: &[u8]) -> Result<bool> {
    let text = content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content).trim_ascii_start();
    if !text.starts_with(b"<") || client.store.capabilities().list {
        return Ok(false);
    }
    let absent = join(split(key).0, &format!("{:032x}", fastrand::u128(..)));
    match client.get(&absent, Get::default(), content.len() as u64).await {
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
        reply => Ok(reply.ok().flatten().is_some_and(|page| page.content == content)),
    }
}

/// Whether there is a document at `key`.
pub(super) async fn exists(client: &StoreClient, key: &str) -> Result<bool> {
    let may_be_page = |size| size <= MAX_PAGE_BYTES && !client.store.capabilities().list;
    match client.size(key).await? {
        Some(size) if may_be_page(size) => Ok(get(client, key).await?.is_some()),
        size => Ok(size.is_some()),
    }
}

/// Parses the content of `key`, if it has any.
pub(super) async fn parse<T: Send + 'static>(
    client: &StoreClient,
    key: &str,
    content: Option<Bytes>,
    parser: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let Some(content) = content else { return Ok(None) };
    let parsed = offload(client, content.len(), move || parser(&content)).await;
    parsed.map(Some).map_err(|error| error.at(client.describe(key)))
}

/// The node whose own document in `folder` has this content. In Zarr v2 it has no attributes yet.
pub(super) async fn parse_own(
    client: &StoreClient,
    folder: &str,
    (format, kind): (ZarrFormat, NodeKind),
    content: Option<Bytes>,
) -> Result<Option<Documents>> {
    let key = join(folder, format.node_document(kind));
    parse(client, &key, content, move |bytes| Documents::from_bytes(format, kind, bytes)).await
}

pub(super) async fn fetch_own(
    client: &StoreClient,
    folder: &str,
    (format, kind): (ZarrFormat, NodeKind),
) -> Result<Option<Documents>> {
    let content = get(client, &join(folder, format.node_document(kind))).await?;
    parse_own(client, folder, (format, kind), content).await
}

/// The node in `folder`. The other kind's document is fetched only if the `likely` one is absent.
pub(super) async fn fetch(
    client: &StoreClient,
    folder: &str,
    format: ZarrFormat,
    likely: Option<NodeKind>,
) -> Result<Option<Documents>> {
    if format == ZarrFormat::V3 {
        return fetch_own(client, folder, (format, NodeKind::Group)).await;
    }
    match (fetch_v2(client, folder, likely).await?, likely) {
        (None, Some(likely)) => fetch_v2(client, folder, Some(likely.other())).await,
        (found, _) => Ok(found),
    }
}

/// A Zarr v2 node of one kind or of either, in one round trip.
pub(super) async fn fetch_v2(
    client: &StoreClient,
    folder: &str,
    only: Option<NodeKind>,
) -> Result<Option<Documents>> {
    let own = |kind: NodeKind| async move {
        let is_wanted = only != Some(kind.other());
        if is_wanted { fetch_own(client, folder, (ZarrFormat::V2, kind)).await } else { Ok(None) }
    };
    let key = join(folder, v2::ATTRIBUTES);
    let (array, group, attributes) =
        try_join!(own(NodeKind::Array), own(NodeKind::Group), get(client, &key))?;
    // A folder with both is an array. In one with neither, attributes are a stray file.
    let Some(node) = array.or(group) else { return Ok(None) };
    let attributes = parse(client, &key, attributes, Document::parse).await?;
    Ok(Some(Documents { attributes, ..node }))
}

/// What the document at `key` holds, if it has this content.
pub(super) async fn parse_listing(
    client: &StoreClient,
    key: &str,
    format: ZarrFormat,
    content: Option<Bytes>,
) -> Result<Listing> {
    let parsed = parse(client, key, content, move |bytes| Listing::parse(format, bytes)).await?;
    let Listing { node, entries } = parsed.unwrap_or_else(Listing::none);
    let entries = entries.map_err(|error| advise_mending(error).at(client.describe(key)));
    Ok(Listing { node, entries })
}

pub(super) async fn fetch_listing(
    client: &StoreClient,
    folder: &str,
    format: ZarrFormat,
) -> Result<Listing> {
    let key = join(folder, Listing::name(format));
    parse_listing(client, &key, format, get(client, &key).await?).await
}

/// Adds the remedy for damaged consolidated metadata.
fn advise_mending(error: Error) -> Error {
    error.advise(format_args!(
        "set {} to ignore it, and {} to mend it",
        remedy::option("consolidated=false"),
        remedy::CONSOLIDATE
    ))
}

/// Whether `folder` is an array or a group.
pub(crate) async fn holds_node(client: &StoreClient, folder: &str) -> Result<bool> {
    let names = DOCUMENTS.into_iter().filter(|&name| name != v2::ATTRIBUTES);
    let has = |name| async move { client.exists(&join(folder, name)).await };
    Ok(try_join_all(names.map(has).collect::<Vec<_>>()).await?.contains(&true))
}

/// The format in which `folder` is a node of this kind, as far as that can be read. Zarr v2 wins,
/// unless v3 is `preferred`.
pub(super) async fn format_of(
    client: &StoreClient,
    folder: &str,
    kind: NodeKind,
    preferred: Option<ZarrFormat>,
) -> Result<Option<ZarrFormat>> {
    let in_v3 = async {
        use ErrorKind::{Corrupt, PermissionDenied, TooLarge, Unsupported};
        match fetch(client, folder, ZarrFormat::V3, None).await {
            Err(error)
                if matches!(error.kind(), Corrupt | PermissionDenied | TooLarge | Unsupported) =>
            {
                Ok(false)
            }
            found => Ok(found?.is_some_and(|node| node.kind == kind)),
        }
    };
    let key = join(folder, ZarrFormat::V2.node_document(kind));
    let (in_v2, in_v3) = try_join!(exists_if_permitted(client, &key), in_v3)?;
    let is_v3 = in_v3 && (!in_v2 || preferred == Some(ZarrFormat::V3));
    Ok(if is_v3 { Some(ZarrFormat::V3) } else { in_v2.then_some(ZarrFormat::V2) })
}

/// Whether there is an object that may be read. Some stores refuse a request for an absent one.
pub(super) async fn exists_if_permitted(client: &StoreClient, key: &str) -> Result<bool> {
    match exists(client, key).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        found => found,
    }
}

/// The error for a folder that holds no node of this format, or of any.
pub(super) fn absent(client: &StoreClient, folder: &str, format: Option<ZarrFormat>) -> Error {
    let cause = match format {
        Some(ZarrFormat::V2) => "there is neither .zarray nor .zgroup",
        Some(ZarrFormat::V3) => "there is no zarr.json",
        None => "there is neither .zarray nor .zgroup, nor zarr.json",
    };
    not_found(cause).at(client.describe(folder))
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
