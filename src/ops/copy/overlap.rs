//! Keeps a copy from harming its own source.

use std::collections::BTreeSet;
use std::iter;
use std::path::{Path, PathBuf};

use crate::catalog::holds_node;
use crate::chunks::Reference;
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::handles::Node;
use crate::location::ResolvedLocation;
use crate::ops::inventory;
use crate::store::{Get, check_key, join, relative};

/// Refuses a destination that is the source, holds it or lies in it. `deletes` says that what is at
/// the destination will be deleted, which is worth a closer look.
pub(super) async fn check(
    root: &Node,
    nodes: &[Node],
    dest: &ResolvedLocation,
    deletes: bool,
) -> Result<()> {
    let (client, folder) = inventory::store_and_folder(root);
    let mut urls: Vec<String> = nodes.iter().map(url_of).collect();
    urls.dedup();
    if deletes {
        urls.extend(targets(nodes).await?);
    }
    let overlaps = if on_disk(&client, &urls, dest) || (deletes && links_into(nodes, dest).await?) {
        true
    } else if is_in_file(root) {
        holds_file(dest, &urls).await?
    } else {
        // Stores of the same name may differ, and those of different names may be the same.
        let has_same_name = dest.client.describe(&folder) == client.describe(&folder)
            && (lies_in(&dest.key, &folder) || lies_in(&folder, &dest.key));
        (deletes || has_same_name)
            && source_sees_probe(&client, &folder, dest, has_same_name).await?
    };
    if !overlaps {
        return Ok(());
    }
    let problem = format!(
        "the destination is the source ({}), holds it or lies inside it",
        root.catalog().url(root.path())
    );
    Err(Error::invalid(problem).advise("copy to another place"))
}

/// The name of the folder or the file that holds a node. Links and checkpoints may lead anywhere.
fn url_of(node: &Node) -> String {
    let (catalog, path) = (node.catalog(), node.path());
    catalog.file_url(path).unwrap_or_else(|| catalog.url(path))
}

/// The files that the references of these nodes point into.
async fn targets(nodes: &[Node]) -> Result<BTreeSet<String>> {
    let mut urls = BTreeSet::new();
    for array in nodes.iter().filter_map(|node| node.clone().into_array().ok()) {
        let array = array.current();
        let Some(table) = array.table() else { continue };
        let named = table.list().await?.into_iter().filter_map(|(_, reference)| match reference {
            Reference::At(target, _) => Some(target),
            Reference::Inline(_) => None,
        });
        for target in named.collect::<BTreeSet<_>>() {
            urls.insert(table.resolve(&target).await.map_err(|error| error.at(array.url()))?.url());
        }
    }
    Ok(urls)
}

fn is_in_file(node: &Node) -> bool {
    node.catalog().file_url(node.path()).is_some()
}

fn lies_in(folder: &str, key: &str) -> bool {
    folder == key || relative(folder, key).is_some()
}

fn on_disk(client: &StoreClient, urls: &[String], dest: &ResolvedLocation) -> bool {
    // A link is lost if either it or what it leads to is deleted.
    let paths = |client: &StoreClient, url: &str| -> Vec<PathBuf> {
        let path = Path::new(url);
        match client.store.direct().is_some() && path.is_absolute() {
            true => iter::once(path.to_owned()).chain(path.canonicalize()).collect(),
            false => Vec::new(),
        }
    };
    let targets = paths(&dest.client, &dest.client.describe(&dest.key));
    let overlaps = |path: PathBuf| {
        targets.iter().any(|target| target.starts_with(&path) || path.starts_with(target))
    };
    urls.iter().flat_map(|url| paths(client, url)).any(overlaps)
}

/// Whether a chunk of a local source is reached through a link into the destination.
async fn links_into(nodes: &[Node], dest: &ResolvedLocation) -> Result<bool> {
    for array in nodes.iter().filter(|node| matches!(node, Node::Array(_))) {
        let (client, folder) = inventory::store_and_folder(array);
        if is_in_file(array) || client.store.direct().and(dest.client.store.direct()).is_none() {
            break;
        }
        let entries = client.list_all(&folder).await?;
        let files: Vec<String> = entries.iter().map(|entry| client.describe(&entry.key)).collect();
        let (source, dest) = (
            client.clone(),
            ResolvedLocation { client: dest.client.clone(), key: dest.key.clone() },
        );
        if client.engine()?.compute(move || Ok(on_disk(&source, &files, &dest))).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether one of these files has a name in the destination's store that is in its way.
async fn holds_file(dest: &ResolvedLocation, files: &[String]) -> Result<bool> {
    let root = dest.client.describe("");
    for key in files.iter().filter_map(|file| file.strip_prefix(&root)) {
        let is_near = lies_in(&dest.key, key) || lies_in(key, &dest.key);
        // References in Parquet are a folder, which looks like a group.
        if is_near
            && check_key(key).is_ok()
            && (dest.client.exists(key).await? || holds_node(&dest.client, key).await?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a probe object that is put in the destination shows in the source. That finds a source
/// behind another name for the same store, such as a web server's or a second mount.
async fn source_sees_probe(
    client: &StoreClient,
    folder: &str,
    dest: &ResolvedLocation,
    has_same_name: bool,
) -> Result<bool> {
    let mut probes = Vec::new();
    for suffix in path_suffixes(folder) {
        let counterpart = join(&dest.key, suffix);
        if holds_node(&dest.client, &counterpart).await? {
            probes.push((counterpart, vec![folder.to_owned()]));
        }
    }
    if has_same_name || holds_node(&dest.client, &dest.key).await? {
        probes.push((
            dest.key.clone(),
            path_suffixes(&dest.key).map(|suffix| join(folder, suffix)).collect(),
        ));
    }
    let name = format!(".hyperslab-{:032x}", fastrand::u128(..));
    for (probed, candidates) in probes {
        let (key, mut seen) = (join(&probed, &name), false);
        dest.client.put(&key, None, name.clone().into()).await?;
        for candidate in candidates {
            // Servers answer for an absent key in many ways, and none of them is the probe.
            let reply =
                client.get(&join(&candidate, &name), Get::default(), name.len() as u64).await;
            seen |= reply.ok().flatten().is_some_and(|reply| reply.content == name);
        }
        dest.client.delete(&key).await?;
        if seen {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A path's last name, its last two and so on, and the empty path.
fn path_suffixes(path: &str) -> impl Iterator<Item = &str> {
    let shorter = |path: &&str| !path.is_empty();
    iter::successors(Some(path), move |&path| {
        Some(path).filter(shorter).map(|path| path.split_once('/').map_or("", |(_, suffix)| suffix))
    })
}
