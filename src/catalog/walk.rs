//! Finds nodes and chunks by listing the store.

use futures::{StreamExt, TryStreamExt, stream};

use super::Documents;
use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::NodeKind;
use crate::store::{Entry, List, relative};

/// Groups nested deeper than this are taken for a loop of links.
const MAX_DEPTH: usize = 32;
/// Links between groups can multiply them at each level, long before that depth.
const MAX_DEEP_GROUPS: usize = 10_000;
/// Many such links multiply them sooner still.
const MAX_FOLDERS: usize = 1_000_000;

/// The children of the group in `folder`, or all its descendants, sorted by their paths from it.
pub(crate) async fn walk(
    client: &StoreClient,
    folder: &str,
    deep: bool,
) -> Result<Vec<(String, Documents)>> {
    if !client.store.capabilities().list {
        let problem =
            "cannot list this group: its store has no listings, and no .zmetadata is in use";
        let advice =
            "open a child by its name, or run `hyperslab consolidate` where the data is kept";
        return Err(Error::unsupported(problem).advise(advice).at(client.describe(folder)));
    }
    let width = client.engine()?.max_requests();
    let (mut nodes, mut groups) = (Vec::new(), vec![folder.to_owned()]);
    for depth in 0..if deep { MAX_DEPTH } else { 1 } {
        if depth > 8 && groups.len() > MAX_DEEP_GROUPS {
            break;
        }
        let list = |group: String| async move { client.list(&group, List::default()).await };
        let (mut listings, mut folders) =
            (stream::iter(groups).map(list).buffer_unordered(width), Vec::new());
        while let Some(entries) = listings.try_next().await? {
            folders.extend(entries.into_iter().filter(|entry| entry.size.is_none()));
            if deep && nodes.len() + folders.len() > MAX_FOLDERS {
                let problem = format!("the group holds more than {MAX_FOLDERS} folders");
                return Err(endless(problem).at(client.describe(folder)));
            }
        }
        let fetch = |entry: Entry| async move {
            Documents::fetch(client, &entry.key, None).await.map(|documents| (entry.key, documents))
        };
        let level: Vec<_> =
            stream::iter(folders).map(fetch).buffer_unordered(width).try_collect().await?;
        groups = Vec::new();
        for (key, documents) in
            level.into_iter().filter(|(_, documents)| documents.kind().is_some())
        {
            if documents.kind() == Some(NodeKind::Group) {
                groups.push(key.clone());
            }
            nodes.extend(relative(folder, &key).map(|path| (path.to_owned(), documents)));
        }
    }
    if let Some(group) = groups.first().filter(|_| deep) {
        let problem = format!(
            "groups are nested past the limits of {MAX_DEPTH} levels, and of {MAX_DEEP_GROUPS} groups on a level past the 8th"
        );
        return Err(endless(problem).at(client.describe(group)));
    }
    nodes.sort_unstable_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
    Ok(nodes)
}

fn endless(problem: String) -> Error {
    Error::too_large(problem).advise("is there a loop of links?")
}

/// `None` if the store has no listings, or gives none to this reader.
pub(crate) async fn if_listable<T>(
    client: &StoreClient,
    listing: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    if !client.store.capabilities().list {
        return Ok(None);
    }
    match listing.await {
        Err(error)
            if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) =>
        {
            Ok(None)
        }
        listing => listing.map(Some),
    }
}

/// The coordinates and sizes of an array's stored chunks, sorted. Some may lie outside its shape.
pub(crate) async fn stored_chunks(chunks: &ArraySnapshot) -> Result<Vec<(Vec<u64>, u64)>> {
    let ArraySnapshot { client, folder, metadata, .. } = chunks;
    if chunks.is_whole_file() {
        let coords = vec![0; metadata.shape.len()];
        let size = client.size(&chunks.key(&coords)).await?;
        return Ok(size.map(|size| (coords, size)).into_iter().collect());
    }
    let parse =
        |entry: Entry| Some((metadata.chunk_coords(relative(folder, &entry.key)?)?, entry.size?));
    let mut stored: Vec<_> = client.list_all(folder).await?.into_iter().filter_map(parse).collect();
    stored.sort_unstable();
    Ok(stored)
}
