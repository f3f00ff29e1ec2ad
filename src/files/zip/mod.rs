//! Zip archives: a zipped Zarr store, or else an npz.

mod directory;
mod member;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use tokio::sync::OnceCell;

pub(super) use self::member::Member;
pub(super) use self::tally::Tally;
use super::arrays::{Arrays, Source};
use super::blob::Blob;
use super::store::{Contents, GROUP_DOCUMENT, Item, is_regular};
use crate::error::{Error, Result};
use crate::metadata::v2::{ARRAY, CONSOLIDATED, GROUP};
use crate::store::{ancestors, join, split};

type Members = BTreeMap<Arc<str>, Arc<Member>>;

pub(super) async fn read(blob: &Arc<Blob>) -> Result<Contents> {
    let members = directory::read(blob).await?;
    blob.compute(move || classify(members)).await
}

fn classify(members: Members) -> Result<Contents> {
    let holds = |files: &[&str]| members.keys().any(|name| files.contains(&split(name).1));
    if holds(&[ARRAY, GROUP, CONSOLIDATED]) {
        return Ok(Contents::Zarr(ZippedStore::new(members)));
    }
    let arrays: BTreeMap<String, Source> = (members.iter())
        // macOS adds a file of resources for each member, with the same ending.
        .filter(|(name, _)| !name.starts_with("__MACOSX/"))
        .filter_map(|(name, member)| {
            let source = Source::Member(member.clone(), OnceCell::new());
            Some((name.strip_suffix(".npy").filter(|stem| !stem.is_empty())?.to_owned(), source))
        })
        .collect();
    if arrays.is_empty() && holds(&["zarr.json"]) {
        return Err(Error::unsupported("this zip holds Zarr v3; only v2 can be read"));
    }
    if arrays.is_empty() && holds(&["data.pkl"]) {
        let message = "this zip is a PyTorch pickle; convert it to safetensors in Python";
        return Err(Error::unsupported(message));
    }
    Ok(Contents::Arrays(Arrays::new(arrays, None)))
}

pub(super) struct ZippedStore {
    members: Members,
    /// The keys of the `.zgroup`s that the root and the folders above the topmost nodes lack.
    implied: BTreeSet<String>,
}

impl ZippedStore {
    fn new(mut members: Members) -> ZippedStore {
        // No store has such a key, and a copy must not carry it to one.
        members.retain(|name, _| is_regular(name));
        let nodes: BTreeSet<&str> = (members.keys().map(|name| split(name)))
            .filter_map(|(folder, file)| [ARRAY, GROUP].contains(&file).then_some(folder))
            .collect();
        let topmost = nodes.iter().filter(|node| !ancestors(node).any(|up| nodes.contains(up)));
        let folders =
            topmost.flat_map(|node| ancestors(node)).chain((!nodes.contains("")).then_some(""));
        let implied = folders.map(|folder| join(folder, GROUP)).collect();
        ZippedStore { members, implied }
    }

    pub(super) fn find(&self, key: &str) -> Option<Item> {
        match self.members.get(key) {
            Some(member) => Some(Item::Member(member.clone())),
            None => self.implied.contains(key).then(|| Item::Bytes(GROUP_DOCUMENT.into())),
        }
    }

    /// The keys that start with `prefix`, and their sizes.
    pub(super) fn keys(&self, prefix: &str) -> impl Iterator<Item = (String, u64)> {
        let members = self.members.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let members = members.take_while(move |(name, _)| name.starts_with(prefix));
        let implied = self.implied.iter().filter(move |key| key.starts_with(prefix));
        let implied = implied.map(|key| (key.clone(), GROUP_DOCUMENT.len() as u64));
        members.map(|(name, member)| (name.to_string(), member.size())).chain(implied)
    }
}
