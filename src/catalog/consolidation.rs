//! Keeps consolidated metadata true.
//!
//! A writer reads it, then the documents, swaps, and repeats until both agree. Whoever changes an
//! entry last has so seen its node at least as new as any change that was acknowledged before. An
//! append to a dataset is the exception: it raises lengths, and leaves the rest as it finds it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bytes::Bytes;
use tokio::sync::{Mutex, OnceCell};

use super::Catalog;
use super::documents::{self, NODE_BYTES, exists_if_permitted, offload, parse_listing};
use super::pending::{hold_lengths, named_shape, with_length};
use super::swap::{Current, Step, swap};
use super::walk::{concurrently, contents, walk};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Consolidated, Documents, Listing, NodeKind, ZarrFormat, v2};
use crate::remedy;
use crate::store::{ancestors, join, relative, split};

/// A node that was changed, and its kind unless it was deleted.
pub(super) type Changed<'a> = (&'a str, Option<NodeKind>);

impl Catalog {
    /// Brings these nodes up to date in all consolidated metadata that covers them, also above the
    /// catalog's folder. Each is rewritten once for all of them.
    pub async fn publish(&self, nodes: &[Changed<'_>]) -> Result<()> {
        let keys: Vec<String> = nodes.iter().map(|(path, _)| self.key(path)).collect();
        let depth = |key| ancestors(key).count();
        // By the depth and the key of the next group that must learn of them.
        let mut waiting = BTreeMap::<(usize, &str), Vec<Changed>>::new();
        for (key, &(_, kind)) in keys.iter().zip(nodes) {
            // In Zarr v3 a group is no entry of its own, since both are in one document.
            let lists_itself = kind == Some(NodeKind::Group) && self.format == ZarrFormat::V2;
            let itself = lists_itself.then_some(key.as_str());
            if let Some(group) = itself.or_else(|| ancestors(key).next()) {
                waiting.entry((depth(group), group)).or_default().push((key, kind));
            }
        }
        while let Some(&(deepest, _)) = waiting.keys().next_back() {
            let level = waiting.split_off(&(deepest, ""));
            let each = level.iter().map(|((_, group), nodes)| self.publish_in(group, nodes));
            let are_groups = concurrently(each.collect()).await.map_err(|error| {
                let name = match self.format {
                    ZarrFormat::V2 => v2::CONSOLIDATED,
                    ZarrFormat::V3 => "consolidated metadata",
                };
                error.context(format_args!("the change was made, but {name} was not updated"))
            })?;
            for (((_, group), nodes), is_group) in level.into_iter().zip(are_groups) {
                if is_group && !group.is_empty() {
                    waiting.entry((deepest - 1, split(group).0)).or_default().extend(nodes);
                }
            }
        }
        Ok(())
    }

    /// Raises the length of these children of the catalog's folder, each along one axis, with one swap
    /// of each consolidated document that covers them.
    pub async fn publish_length(&self, arrays: &[(&str, usize)], len: u64) -> Result<()> {
        for group in [self.folder.as_str()].into_iter().chain(ancestors(&self.folder)) {
            let raise = |key: String, listed: Consolidated| async move {
                let mut raised = listed.clone();
                for &(name, axis) in arrays {
                    let array = self.key(name);
                    let path = relative(group, &array).unwrap_or_default();
                    if let Some(entry) = listed.get(path) {
                        raised.insert(path, with_length(entry, axis, |own| own.max(len)));
                    }
                }
                if raised == listed {
                    return Ok(None);
                }
                spell(&self.client, &key, raised, false).await.map(Some)
            };
            if !self.swap_listing(group, group == self.folder, raise).await? {
                break;
            }
        }
        Ok(())
    }

    /// Writes a group's consolidated metadata from a listing.
    pub async fn consolidate(&self, path: &str) -> Result<()> {
        let (client, group, format) = (&*self.client, &self.key(path), self.format);
        let key = &join(group, Listing::name(format));
        let (first_scan, reconciler) = (&OnceCell::new(), &OnceCell::new());
        let consolidated = swap(client, key, |Current { content, .. }| async move {
            let Listing { node, entries } =
                parse_listing(client, key, format, content.clone()).await?;
            // Writers publish only where there is consolidated metadata, so it is listed again then.
            let Ok(Some(listed)) = entries else {
                let mut all = first_scan.get_or_try_init(|| self.scan(path)).await?.clone();
                hold_lengths(client, group, None, all.iter_mut().collect()).await?;
                if format == ZarrFormat::V3 {
                    let own = node.filter(|own| own.kind == NodeKind::Group);
                    all.insert("", own.ok_or_else(|| self.absent(path))?);
                }
                return Ok(Step::PutAndRecheck(spell(client, key, all, true).await?));
            };
            let compare = || async {
                let stored = self.scan(path).await?;
                check_nothing_is_lost(client, group, &listed, &stored).await?;
                Ok::<_, Error>(Mutex::new(Reconciler::of_all(client, group, &listed, &stored)))
            };
            let mended =
                reconciler.get_or_try_init(compare).await?.lock().await.mend(key, &listed).await?;
            Ok(step(mended, content, listed))
        })
        .await?;
        if path.is_empty() && client.policy.consolidated {
            *self.consolidated.write() = Some(consolidated);
        }
        Ok(())
    }

    async fn scan(&self, path: &str) -> Result<Consolidated> {
        let own = documents::fetch(&self.client, &self.key(path), self.format, None).await?;
        let own = own.filter(|own| own.kind == NodeKind::Group);
        let mut all = Consolidated::new(own.ok_or_else(|| self.absent(path))?);
        for (path, node) in walk(&self.client, &self.key(path), self.format, true).await? {
            all.insert(path, node);
        }
        Ok(all)
    }

    /// Publishes nodes in the folder with this key, and says whether that is a group.
    async fn publish_in(&self, group: &str, nodes: &[Changed<'_>]) -> Result<bool> {
        let reconciler = &Mutex::new(Reconciler::of(&self.client, group, nodes));
        let mend = |key: String, listed: Consolidated| async move {
            reconciler.lock().await.mend(&key, &listed).await
        };
        self.swap_listing(group, nodes.contains(&(group, Some(NodeKind::Group))), mend).await
    }

    /// Replaces the consolidated metadata in a folder, if there is any, until `mend` has no more to
    /// change. Says whether the folder is a group, which may be known.
    async fn swap_listing<F: Future<Output = Result<Option<Bytes>>>>(
        &self,
        group: &str,
        is_known: bool,
        mend: impl Fn(String, Consolidated) -> F,
    ) -> Result<bool> {
        let (client, format, mend) = (&*self.client, self.format, &mend);
        let is_group = &OnceLock::new();
        if format == ZarrFormat::V2 {
            if !is_known && !exists_if_permitted(client, &join(group, v2::GROUP)).await? {
                return Ok(false);
            }
            is_group.get_or_init(|| true);
        }
        let key = &join(group, Listing::name(format));
        let published = swap(client, key, |Current { content, .. }| async move {
            let Listing { node, entries } =
                parse_listing(client, key, format, content.clone()).await?;
            is_group.get_or_init(|| node.is_some_and(|node| node.kind == NodeKind::Group));
            let listed = match entries {
                Err(_) if !client.policy.consolidated => None,
                entries => entries?,
            };
            let Some(listed) = listed else { return Ok(Step::Done(())) };
            Ok(step(mend(key.clone(), listed).await?, content, ()))
        });
        match (published.await, is_group.get()) {
            // A folder whose document may not be read counts as no group.
            (Err(error), None) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            (published, is_group) => published.map(|()| is_group == Some(&true)),
        }
    }
}

fn step<T>(new: Option<Bytes>, old: Option<Bytes>, outcome: T) -> Step<T> {
    // An entry may read back otherwise than its document, and then they never agree.
    let new = new.filter(|new| Some(new) != old.as_ref());
    new.map_or(Step::Done(outcome), Step::PutAndRecheck)
}

/// With `checks` it is taken as a reader would take it, so that nothing unreadable is stored.
async fn spell(client: &StoreClient, key: &str, all: Consolidated, checks: bool) -> Result<Bytes> {
    let bytes = all.iter().len() * NODE_BYTES;
    let content = offload(client, bytes, move || {
        let content = Listing::spell(&all);
        if checks {
            Listing::parse(all.root().format, &content)?.entries.map(|_| content)
        } else {
            Ok(content)
        }
    });
    content.await.map_err(|error| error.at(client.describe(key)))
}

/// Some stores are published with chunks and consolidated metadata alone.
async fn check_nothing_is_lost(
    client: &StoreClient,
    group: &str,
    listed: &Consolidated,
    stored: &Consolidated,
) -> Result<()> {
    let is_dropped = |(path, node): &(&str, &Documents)| {
        node.kind == NodeKind::Array && stored.get(path).is_none()
    };
    let dropped: Vec<String> =
        listed.iter().filter(is_dropped).map(|(path, _)| join(group, path)).collect();
    let format = listed.root().format;
    for array in dropped {
        if !client.exists(&join(&array, format.node_document(NodeKind::Array))).await?
            && !contents(client, &array).await?.is_empty()
        {
            let problem = "this array has chunks, but its only metadata is the consolidated, which would be replaced";
            let advice =
                format!("make a whole store with {}, or delete these chunks", remedy::COPY);
            return Err(Error::corrupt(problem).advise(advice).at(client.describe(&array)));
        }
    }
    Ok(())
}

/// The nodes of one group whose entries have not yet been seen to be true, by their paths from it.
///
/// Each round reads only those, so it gets shorter however long other writers go on.
struct Reconciler<'a> {
    client: &'a StoreClient,
    group: &'a str,
    pending: BTreeMap<String, Pending>,
}

#[derive(Default)]
struct Pending {
    likely: Option<NodeKind>,
    /// Each entry that it was seen to have, with the node as it was stored after that.
    looks: Vec<Look>,
}

struct Look {
    listed: Option<Documents>,
    stored: Option<Documents>,
}

impl<'a> Reconciler<'a> {
    fn of(client: &'a StoreClient, group: &'a str, nodes: &[Changed]) -> Reconciler<'a> {
        let pending = nodes.iter().map(|&(key, likely)| {
            let path = relative(group, key).unwrap_or_default().to_owned();
            (path, Pending { likely, looks: Vec::new() })
        });
        Reconciler { client, group, pending: pending.collect() }
    }

    /// `stored` must have been read after `listed`.
    fn of_all(
        client: &'a StoreClient,
        group: &'a str,
        listed: &Consolidated,
        stored: &Consolidated,
    ) -> Reconciler<'a> {
        // In Zarr v3 the root's entry is its own document, which only its own edits may change.
        let is_entry =
            |(path, node): &(&str, &Documents)| !path.is_empty() || node.format == ZarrFormat::V2;
        let pending = listed.iter().chain(stored.iter()).filter(is_entry).map(|(path, node)| {
            let look =
                Look { listed: listed.get(path).cloned(), stored: stored.get(path).cloned() };
            (path.to_owned(), Pending { likely: Some(node.kind), looks: vec![look] })
        });
        Reconciler { client, group, pending: pending.collect() }
    }

    /// What must take the place of `listed`, unless that says all that this writer must have it say.
    async fn mend(&mut self, key: &str, listed: &Consolidated) -> Result<Option<Bytes>> {
        let Reconciler { client, group, pending } = self;
        let parents = pending.keys().flat_map(|path| ancestors(path));
        let unlisted = parents.filter(|parent| !listed.has_group(parent)).map(str::to_owned);
        for parent in unlisted.collect::<Vec<_>>() {
            pending.entry(parent).or_default();
        }
        let looks = pending.iter_mut().map(|(path, node)| {
            node.look(client, join(group, path), listed.root().format, listed.get(path))
        });
        concurrently(looks.collect()).await?;
        let stored = pending.iter_mut().filter_map(|(path, node)| {
            Some((path.as_str(), node.looks.last_mut()?.stored.as_mut()?))
        });
        hold_lengths(client, group, Some(listed), stored.collect()).await?;
        // Some list a group's members and leave the group out.
        let is_implied =
            |path: &str| listed.get(path).is_none() && listed.beneath(path).next().is_some();
        pending.retain(|path, node| !node.is_settled() || is_implied(path));
        if pending.is_empty() {
            return Ok(None);
        }
        let mut fresh = listed.clone();
        for (path, node) in &*pending {
            match node.looks.last().and_then(|look| look.stored.clone()) {
                Some(stored) if path.is_empty() || fresh.has_group(split(path).0) => {
                    fresh.insert(path, stored)
                }
                None if path.is_empty() => {}
                _ => fresh.remove(path),
            }
        }
        let has_new_names = pending.keys().any(|path| listed.get(path).is_none());
        spell(client, key, fresh, has_new_names).await.map(Some)
    }
}

impl Pending {
    /// Reads the node, unless a swap was lost only to a change of other entries.
    async fn look(
        &mut self,
        client: &StoreClient,
        folder: String,
        format: ZarrFormat,
        listed: Option<&Documents>,
    ) -> Result<()> {
        if self.looks.last().is_none_or(|last| last.listed.as_ref() != listed) {
            let stored = documents::fetch(client, &folder, format, self.likely).await?;
            self.looks.push(Look { listed: listed.cloned(), stored });
        }
        Ok(())
    }

    /// A steady writer may never let entry and node agree, so the rest is left to a later writer.
    fn is_settled(&self) -> bool {
        let (Some(first), Some(last)) = (self.looks.first(), self.looks.last()) else {
            return false;
        };
        let has_later_writer = !is_alike(&last.stored, &first.stored);
        // An entry that changed twice since the first look was last made from a newer node.
        let is_remade = |pair: &[Look]| !is_alike(&pair[0].listed, &pair[1].listed);
        let has_own_change =
            last.listed == first.stored || self.looks[1..].windows(2).any(is_remade);
        // That writer may have found its entry true, and gone, before this one's swap replaced it.
        let may_be_undone = self.looks.iter().any(|look| is_alike(&look.listed, &last.stored));
        last.listed == last.stored
            || (has_later_writer && has_own_change && !may_be_undone)
            || only_grew_since(first, last).unwrap_or(false)
    }
}

/// Whether an array is listed with all the rows that it had at first, and has only grown since.
/// Those who grew it will publish that.
fn only_grew_since(first: &Look, last: &Look) -> Option<bool> {
    let shape = |node: &Option<Documents>| Some(node.as_ref()?.parse().ok()??.shape);
    let (least, listed, most) = (shape(&first.stored)?, shape(&last.listed)?, shape(&last.stored)?);
    let within = |a: &[u64], b: &[u64]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a <= b);
    let regrown = last.listed.as_ref().map(|listed| listed.with_shape(&most));
    Some(within(&least, &listed) && within(&listed, &most) && regrown == last.stored)
}

/// Whether they differ at most in lengths. An append changes those alone, and publishes nothing else.
fn is_alike(old: &Option<Documents>, new: &Option<Documents>) -> bool {
    let shape = new.as_ref().and_then(named_shape).map(|(shape, _)| shape);
    old == new
        || old.as_ref().zip(shape).is_some_and(|(old, shape)| Some(old.with_shape(&shape)) == *new)
}
