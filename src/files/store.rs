//! The `Store` that every format is presented through.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, future, stream};

use super::arrays::Arrays;
use super::blob::{Blob, cut, drive};
use super::tensor::Tensor;
use super::window::Window;
use super::zip::{Member, ZippedStore};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::v2::ARRAY;
use crate::store::{
    BoxFuture, BoxStream, ByteRange, Capabilities, Direct, Entry, Get, List, Object, Private, Put,
    ReadAt, Store, Upload, Version, check_key, join,
};

pub(super) const GROUP_DOCUMENT: &str = r#"{"zarr_format":2}"#;

pub(super) enum Contents {
    Array(Tensor),
    Arrays(Arrays),
    Zarr(ZippedStore),
}

/// What a key stands for.
pub(super) enum Item {
    Bytes(Bytes),
    Window(Window),
    Member(Arc<Member>),
}

impl Contents {
    async fn find(&self, key: &str) -> Result<Option<Item>> {
        match self {
            Contents::Array(tensor) if key == ARRAY => {
                Ok(Some(Item::Bytes(tensor.document()?.to_string().into())))
            }
            Contents::Array(tensor) => {
                Ok((key == tensor.chunk_key()).then(|| Item::Window(tensor.chunk.clone())))
            }
            Contents::Arrays(arrays) => arrays.find(key).await,
            Contents::Zarr(store) => Ok(store.find(key)),
        }
    }

    /// The keys that start with `prefix`, and their sizes. Of an array that is not Zarr's, only the
    /// document is listed, and as empty, since more would take its header.
    fn keys<'a>(&'a self, prefix: &'a str) -> Box<dyn Iterator<Item = (String, u64)> + 'a> {
        match self {
            Contents::Array(_) => {
                Box::new(prefix.is_empty().then(|| (ARRAY.to_owned(), 0)).into_iter())
            }
            Contents::Arrays(arrays) => Box::new(
                arrays.keys().filter(move |key| key.starts_with(prefix)).map(|key| (key, 0)),
            ),
            Contents::Zarr(store) => Box::new(store.keys(prefix)),
        }
    }
}

pub(super) struct Layout {
    blob: Arc<Blob>,
    contents: Arc<Contents>,
    /// Of every object: the blob is pinned, so none ever changes. It is new for each opening, so
    /// that nothing cached from another one matches.
    version: Version,
}

impl Layout {
    pub(super) fn new(blob: Arc<Blob>, contents: Contents) -> Layout {
        let version = Version::new(format!("{:032x}", fastrand::u128(..)));
        Layout { blob, contents: Arc::new(contents), version }
    }

    async fn reply(&self, key: &str, part: &ByteRange) -> Result<Option<Object>> {
        let (contents, key) = (self.contents.clone(), key.to_owned());
        let found = drive(self.blob.blocks(), async move { contents.find(&key).await });
        let Some(item) = found.await? else { return Ok(None) };
        let size = match &item {
            Item::Bytes(content) => content.len() as u64,
            Item::Window(window) => window.len(),
            Item::Member(member) => member.size(),
        };
        let part = match &item {
            // Any part of it costs as much as all of it.
            Item::Member(member) if !member.is_stored() => &ByteRange::All,
            _ => part,
        };
        let range = part.within(size);
        let body = match item {
            Item::Bytes(content) => stream::iter([Ok(cut(&content, range.clone()))]).boxed(),
            Item::Window(window) => {
                window.part(range.start, range.end - range.start, "the read")?.into_stream()
            }
            Item::Member(member) => member.into_stream(range.clone()),
        };
        Ok(Some(Object {
            range: (*part != ByteRange::All).then_some(range),
            size: Some(size),
            version: Some(self.version.clone()),
            ..Object::from_stream(body)
        }))
    }

    fn read_only<T>(&self) -> Result<T> {
        let message = "a single file is read-only; use `hyperslab copy` to convert it to Zarr, \
                       or to write a new file";
        Err(Error::new(ErrorKind::ReadOnly, message).at(self.blob.url()))
    }
}

impl Store for Layout {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let reply = match request.version {
                Some(version) if version != self.version => {
                    Err(Error::new(ErrorKind::Conflict, "it is not at the version asked for"))
                }
                _ => self.reply(key, &request.range).await,
            };
            reply.map_err(|error| error.at(self.describe(key)))
        })
    }

    fn put<'a>(&'a self, _: &'a str, _: Put) -> BoxFuture<'a, ()> {
        Box::pin(future::ready(self.read_only()))
    }

    fn upload<'a>(&'a self, _: &'a str, _: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(future::ready(self.read_only()))
    }

    fn delete<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(future::ready(self.read_only()))
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut entries = BTreeMap::new();
        for (key, size) in self.contents.keys(&prefix).filter(|_| !request.leftovers) {
            match key[prefix.len()..].split_once('/') {
                Some((child, _)) if !request.recursive => entries.insert(join(folder, child), None),
                _ => entries.insert(key, Some(size)),
            };
        }
        stream::iter(entries).map(|(key, size)| Ok(Entry { key, size })).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { list: true, ..Capabilities::default() }
    }

    fn describe(&self, key: &str) -> String {
        let (member, file) = match &*self.contents {
            Contents::Array(_) => ("", None),
            Contents::Arrays(arrays) => arrays.describe(key).unwrap_or((key, None)),
            Contents::Zarr(_) => (key, None),
        };
        let file = file.as_deref().unwrap_or(self.blob.url());
        if member.is_empty() { file.to_owned() } else { format!("{file} ({member})") }
    }

    fn as_direct(&self, _: Private) -> Option<&dyn Direct> {
        self.blob.is_at_hand().then_some(self)
    }
}

impl Direct for Layout {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn ReadAt>>> {
        let opened = pollster::block_on(async {
            Ok(match self.contents.find(key).await? {
                None => None,
                Some(Item::Bytes(content)) => Some(Arc::new(content) as Arc<dyn ReadAt>),
                Some(Item::Window(window)) => Some(Arc::new(window) as _),
                Some(Item::Member(member)) => Some(member.open().await?),
            })
        });
        opened.map_err(|error: Error| error.at(self.describe(key)))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Layout").field(&self.blob.url()).finish()
    }
}

/// Whether a name from a file can serve as a path. The bounds keep its parents few and short.
pub(super) fn is_regular(name: &str) -> bool {
    let modest = (1..=1024).contains(&name.len()) && name.split('/').count() <= 64;
    // A backslash separates too, on Windows.
    modest && check_key(&name.replace('\\', "/")).is_ok()
}
