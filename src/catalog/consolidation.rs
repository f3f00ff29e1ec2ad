//! Reads `.zmetadata`, and keeps it true.
//!
//! A writer reads `.zmetadata`, then the documents, swaps, and repeats until both agree. Whoever
//! swaps last has so seen every document at least as new as any that was acknowledged before.

use futures::future::try_join_all;

use super::documents::get;
use super::remove::contents;
use super::{Documents, absent, exists_if_permitted, walk};
use crate::engine::{StoreClient, Update};
use crate::error::{Error, Result};
use crate::files;
use crate::metadata::{Consolidated, Document, NodeKind, v2};
use crate::store::{join, relative, split};

const REMEDY: &str =
    "set the option `consolidated=false` to ignore it, and run `hyperslab consolidate` to mend it";

/// The consolidated metadata of the group in `folder`, if it has any and may use it.
pub(crate) async fn read_consolidated(
    client: &StoreClient,
    folder: &str,
) -> Result<Option<Consolidated>> {
    // A layout may have no other way to name its nodes.
    if !client.policy.consolidated && !client.is_layout {
        return Ok(None);
    }
    let key = join(folder, v2::CONSOLIDATED);
    let Some(fetched) = get(client, &key).await? else { return Ok(None) };
    let parse = if client.is_layout { files::parse_consolidated } else { Consolidated::parse };
    parse(&fetched.content).map(Some).map_err(|error| damaged(client, &key, error))
}

fn damaged(client: &StoreClient, key: &str, error: Error) -> Error {
    error.advise(REMEDY).at(client.describe(key))
}

/// Writes the `.zmetadata` of the group in `folder` from a listing.
pub(crate) async fn consolidate(client: &StoreClient, folder: &str) -> Result<Consolidated> {
    let key = join(folder, v2::CONSOLIDATED);
    let (mut update, mut first) = (Update::new(client, &key, v2::MAX_DOCUMENT)?, None);
    loop {
        let current =
            update.read().await?.and_then(|current| Consolidated::parse(&current.content).ok());
        let (own, mut fresh) = (Documents::fetch(client, folder, None).await?, Consolidated::new());
        if own.kind() != Some(NodeKind::Group) {
            return Err(absent(client, folder));
        }
        own.enter(&mut fresh, "");
        for (path, documents) in walk(client, folder, true).await? {
            documents.enter(&mut fresh, &path);
        }
        if let Some(current) = &current {
            check_nothing_is_lost(client, folder, current, &fresh).await?;
        }
        // Taken as a reader would take it, so that nothing unreadable is stored.
        let content = fresh.to_bytes();
        let fresh =
            Consolidated::parse(&content).map_err(|error| error.at(client.describe(&key)))?;
        // Writers publish only to a `.zmetadata` that exists, so an earlier look does not count.
        if let Some(current) = current
            && agrees(&current, first.get_or_insert_with(|| fresh.clone()), &fresh)
        {
            return Ok(fresh);
        }
        update.put(content, None).await?;
    }
}

/// Some stores are published with chunks and `.zmetadata` alone, which is then the only copy.
async fn check_nothing_is_lost(
    client: &StoreClient,
    folder: &str,
    old: &Consolidated,
    new: &Consolidated,
) -> Result<()> {
    let is_dropped = |(path, kind): &(&str, _)| {
        *kind == NodeKind::Array && Documents::listed(new, path).kind().is_none()
    };
    let dropped: Vec<String> =
        old.nodes().filter(is_dropped).map(|(path, _)| join(folder, path)).collect();
    for array in dropped {
        if !client.exists(&join(&array, v2::ARRAY)).await?
            && !contents(client, &array).await?.is_empty()
        {
            let problem = "this array has chunks, but its only metadata is in .zmetadata, which would be replaced";
            let advice = "make a whole store with `hyperslab copy`, or delete these chunks";
            return Err(Error::corrupt(problem).advise(advice).at(client.describe(&array)));
        }
    }
    Ok(())
}

/// Brings the node in `folder` up to date in every `.zmetadata` that covers it.
pub(crate) async fn republish(
    client: &StoreClient,
    folder: &str,
    kind: Option<NodeKind>,
) -> Result<()> {
    let all = async {
        if kind == Some(NodeKind::Group) {
            republish_in(client, folder, folder, kind).await?;
        }
        let mut group = folder;
        while !group.is_empty() {
            group = split(group).0;
            if !exists_if_permitted(client, &join(group, v2::GROUP)).await? {
                break;
            }
            republish_in(client, group, folder, kind).await?;
        }
        Ok::<_, Error>(())
    };
    all.await.map_err(|error| error.context("the change was made, but .zmetadata was not updated"))
}

async fn republish_in(
    client: &StoreClient,
    group: &str,
    folder: &str,
    kind: Option<NodeKind>,
) -> Result<()> {
    let (key, path) = (join(group, v2::CONSOLIDATED), relative(group, folder).unwrap_or_default());
    let (mut update, mut first) = (Update::new(client, &key, v2::MAX_DOCUMENT)?, None);
    let mut nodes = vec![(path, kind)];
    while let Some(stored) = update.read().await? {
        let current = match Consolidated::parse(&stored.content) {
            Err(_) if !client.policy.consolidated => break,
            parsed => parsed.map_err(|error| damaged(client, &key, error))?,
        };
        for (end, _) in path.match_indices('/') {
            let parent = (&path[..end], Some(NodeKind::Group));
            if !nodes.contains(&parent) && Documents::listed(&current, parent.0).kind().is_none() {
                nodes.insert(0, parent);
            }
        }
        let fetch = |&(path, kind): &(&str, _)| {
            let folder = join(group, path);
            async move { Documents::fetch(client, &folder, kind).await }
        };
        let fetches: Vec<_> = nodes.iter().map(fetch).collect();
        let mut fresh = current.clone();
        for ((path, _), documents) in nodes.iter().zip(try_join_all(fetches).await?) {
            documents.enter(&mut fresh, path);
        }
        if agrees(&current, first.get_or_insert_with(|| fresh.clone()), &fresh) {
            break;
        }
        // An entry may read back otherwise than its document, and then they never agree.
        let content = fresh.to_bytes();
        if content == stored.content {
            break;
        }
        update.put(content, None).await?;
    }
    Ok(())
}

/// Whether `current` says all that this writer must have it say.
///
/// An array may be shorter in it than in `fresh`, if it is as long as in the writer's `first` look.
/// Those who grew it since will publish that, and waiting for them to pause could take for ever.
fn agrees(current: &Consolidated, first: &Consolidated, fresh: &Consolidated) -> bool {
    let entry_agrees = |(key, now): (&str, &Document)| {
        current.get(key).is_some_and(|entry| entry == now || is_between(first.get(key), entry, now))
    };
    current.iter().count() == fresh.iter().count() && fresh.iter().all(entry_agrees)
}

fn is_between(first: Option<&Document>, entry: &Document, now: &Document) -> bool {
    let shape = |document| v2::parse_array(document).ok().map(|metadata| metadata.shape);
    let (Some(least), Some(listed), Some(most)) = (first.and_then(shape), shape(entry), shape(now))
    else {
        return false;
    };
    let within = |a: &[u64], b: &[u64]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a <= b);
    within(&least, &listed) && within(&listed, &most) && v2::with_shape(entry, &most) == *now
}
