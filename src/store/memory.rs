//! A store in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use parking_lot::RwLock;

use super::contract::*;
use super::key::{beneath, check_key, join};
use super::messages::*;
use crate::error::Result;

/// A [`Store`] in memory, for tests and scratch data. Clones share the content.
///
/// ```
/// use hyperslab::store::{Get, MemoryStore, Put, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> hyperslab::Result<()> {
/// let store = MemoryStore::new();
/// store.put("notes/today", Put::new("sunny")).await?;
/// let object = store.get("notes/today", Get::default()).await?;
/// assert_eq!(object.and_then(|object| object.size), Some(5));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<RwLock<BTreeMap<String, Stored>>>);

#[derive(Clone)]
struct Stored {
    content: Bytes,
    version: Version,
    note: Option<String>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> MemoryStore {
        MemoryStore::default()
    }

    fn fetch(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        check_key(key)?;
        let Some(Stored { content, version, note }) = self.0.read().get(key).cloned() else {
            return request.absent();
        };
        request.check(Some(&version))?;
        let size = content.len() as u64;
        let range = request.range.within(size);
        let part = Object::from_bytes(content.slice(range.start as usize..range.end as usize));
        let range = (request.range != ByteRange::All).then_some(range);
        Ok(Some(Object { range, size: Some(size), version: Some(version), note, ..part }))
    }

    fn insert(&self, key: &str, Put { content, condition, note }: Put) -> Result<()> {
        check_key(key)?;
        let version = Version::of_content(&content);
        let mut objects = self.0.write();
        match (condition, objects.get(key).map(|old| &old.version)) {
            (Condition::Absent, Some(_)) => return Err(occupied()),
            (Condition::At(wanted), found) if Some(&wanted) != found => return Err(changed()),
            _ => objects.insert(key.to_owned(), Stored { content, version, note }),
        };
        Ok(())
    }

    fn entries(&self, folder: &str, request: &List) -> Vec<Entry> {
        let objects = self.0.read();
        let mut entries: Vec<Entry> = objects
            .range(format!("{folder}{}", if folder.is_empty() { "" } else { "/" })..)
            .map_while(|(key, stored)| match beneath(folder, key)?.split_once('/') {
                Some((name, _)) if !request.recursive => Some(Entry::folder(join(folder, name))),
                _ => Some(Entry::object(key, stored.content.len() as u64)),
            })
            .collect();
        entries.dedup();
        entries
    }
}

impl Store for MemoryStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move { self.fetch(key, &request).map_err(|error| error.at(key)) })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.insert(key, request).map_err(|error| error.at(key)) })
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let pieces: Vec<Bytes> = request.body.try_collect().await?;
            self.put(key, Put::new(pieces.concat())).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move { check_key(key).map(|()| _ = self.0.write().remove(key)) })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let entries = if request.leftovers { Vec::new() } else { self.entries(folder, &request) };
        Box::pin(stream::iter(entries.into_iter().map(Ok)))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: true }
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("objects", &self.0.read().len()).finish()
    }
}
