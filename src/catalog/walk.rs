//! Finds nodes by listing the store.

use futures::{StreamExt, TryStreamExt, stream};

use super::documents;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Documents, NodeKind, ZarrFormat};
use crate::remedy;
use crate::store::{Entry, List, relative, split};

/// Groups nested deeper than this are taken for a loop of links.
const MAX_DEPTH: usize = 32;
/// Links between groups can multiply them at each level, long before that depth.
const MAX_DEEP_GROUPS: usize = 10_000;
/// Many such links multiply them sooner still.
const MAX_FOLDERS: usize = 1_000_000;

/// How many nodes are read or changed at once.
const AT_ONCE: usize = 32;

/// Does the work of many nodes, and gives the outcomes in order.
pub(crate) async fn concurrently<T>(work: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(work).buffered(AT_ONCE).try_collect().await
}

/// The children of the group in `folder`, or all its descendants, by their paths from it.
pub(super) async fn walk(
    client: &StoreClient,
    folder: &str,
    format: ZarrFormat,
    deep: bool,
) -> Result<Vec<(String, Documents)>> {
    let found = walk_past_damage(client, folder, format, deep).await?;
    found.into_iter().map(|(path, documents)| Ok((path, documents?))).collect()
}

/// The same, where a node with a damaged document has its error.
pub(super) async fn walk_past_damage(
    client: &StoreClient,
    folder: &str,
    format: ZarrFormat,
    deep: bool,
) -> Result<Vec<(String, Result<Documents>)>> {
    if !client.store.capabilities().list {
        let problem = "cannot list this group: its store has no listings, and no consolidated metadata is in use";
        let advice =
            format!("open a child by its name, or {} where the data is kept", remedy::CONSOLIDATE);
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
            use ErrorKind::{Corrupt, TooLarge, Unsupported};
            match documents::fetch(client, &entry.key, format, None).await {
                Err(error) if !matches!(error.kind(), Corrupt | TooLarge | Unsupported) => {
                    Err(error)
                }
                found => Ok(found.transpose().map(|node| (entry.key, node))),
            }
        };
        let level: Vec<_> =
            stream::iter(folders).map(fetch).buffer_unordered(width).try_collect().await?;
        groups = Vec::new();
        for (key, documents) in level.into_iter().flatten() {
            if documents.as_ref().is_ok_and(|node| node.kind == NodeKind::Group) {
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
    Ok(nodes)
}

fn endless(problem: String) -> Error {
    Error::too_large(problem).advise("is there a loop of links?")
}

/// What lies directly in `folder`, but for hidden files, as far as the store can tell.
pub(super) async fn contents(client: &StoreClient, folder: &str) -> Result<Vec<Entry>> {
    let mut entries =
        client.if_listable(client.list(folder, List::default())).await?.unwrap_or_default();
    entries.retain(|entry| entry.size.is_none() || !split(&entry.key).1.starts_with('.'));
    Ok(entries)
}
