//! Keeps a copy from harming its own source.

use std::iter;
use std::path::{Path, PathBuf};

use crate::catalog::holds_node;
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
    let (client, folder) = inventory::home(root);
    let mut places: Vec<String> = nodes.iter().map(place_of).collect();
    places.dedup();
    let overlaps =
        if on_disk(&client, &places, dest) || (deletes && links_into(nodes, dest).await?) {
            true
        } else if is_in_file(root) {
            holds_file(dest, &places).await?
        } else {
            // Stores of the same name may differ, and those of different names may be the same.
            let is_namesake = dest.client.describe(&folder) == client.describe(&folder)
                && (lies_in(&dest.key, &folder) || lies_in(&folder, &dest.key));
            (deletes || is_namesake) && shows_marks(&client, &folder, dest, is_namesake).await?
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

/// The name of the folder or the file that holds a node. Links and shards may lead anywhere.
fn place_of(node: &Node) -> String {
    let (catalog, path) = (node.catalog(), node.path());
    catalog.file_url(path).unwrap_or_else(|| catalog.url(path))
}

fn is_in_file(node: &Node) -> bool {
    node.catalog().file_url(node.path()).is_some()
}

fn lies_in(folder: &str, key: &str) -> bool {
    folder == key || relative(folder, key).is_some()
}

fn on_disk(client: &StoreClient, places: &[String], dest: &ResolvedLocation) -> bool {
    // A link is lost if either it or what it leads to is deleted.
    let paths = |client: &StoreClient, place: &str| -> Vec<PathBuf> {
        let path = Path::new(place);
        match client.store.direct().is_some() && path.is_absolute() {
            true => iter::once(path.to_owned()).chain(path.canonicalize()).collect(),
            false => Vec::new(),
        }
    };
    let targets = paths(&dest.client, &dest.client.describe(&dest.key));
    let overlaps = |path: PathBuf| {
        targets.iter().any(|target| target.starts_with(&path) || path.starts_with(target))
    };
    places.iter().flat_map(|place| paths(client, place)).any(overlaps)
}

/// Whether a chunk of a local source is reached through a link into the destination.
async fn links_into(nodes: &[Node], dest: &ResolvedLocation) -> Result<bool> {
    for array in nodes.iter().filter(|node| matches!(node, Node::Array(_))) {
        let (client, folder) = inventory::home(array);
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
        if is_near && check_key(key).is_ok() && dest.client.exists(key).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a mark that is put in the destination shows in the source. That finds a source behind
/// another name for the same store, such as a web server's or a second mount.
async fn shows_marks(
    client: &StoreClient,
    folder: &str,
    dest: &ResolvedLocation,
    is_namesake: bool,
) -> Result<bool> {
    let mut trials = Vec::new();
    for tail in tails(folder) {
        let twin = join(&dest.key, tail);
        if holds_node(&dest.client, &twin).await? {
            trials.push((twin, vec![folder.to_owned()]));
        }
    }
    if is_namesake || holds_node(&dest.client, &dest.key).await? {
        trials.push((dest.key.clone(), tails(&dest.key).map(|tail| join(folder, tail)).collect()));
    }
    let name = format!(".hyperslab-{:032x}", fastrand::u128(..));
    for (marked, suspects) in trials {
        let (key, mut seen) = (join(&marked, &name), false);
        dest.client.put(&key, name.clone().into()).await?;
        for suspect in suspects {
            // Servers answer for an absent key in many ways, and none of them is the mark.
            let reply = client.get(&join(&suspect, &name), Get::default(), name.len() as u64).await;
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
fn tails(path: &str) -> impl Iterator<Item = &str> {
    let shorter = |path: &&str| !path.is_empty();
    iter::successors(Some(path), move |&path| {
        Some(path).filter(shorter).map(|path| path.split_once('/').map_or("", |(_, tail)| tail))
    })
}
