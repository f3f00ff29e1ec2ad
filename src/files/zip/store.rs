//! A zipped Zarr store.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::directory::Members;
use crate::error::{Error, ErrorKind, Result};
use crate::files::blob::{Blob, describe};
use crate::metadata::v2::{ARRAY, CONSOLIDATED, GROUP};
use crate::metadata::v3;
use crate::store::{
    BoxFuture, BoxStream, ByteRange, Capabilities, Direct, Entry, Get, List, Object, Private,
    ReadAt, Store, Version, ancestors, check_key, join, split,
};

const V2_GROUP: &str = r#"{"zarr_format":2}"#;
const V3_GROUP: &str = r#"{"zarr_format":3,"node_type":"group"}"#;

/// These keep a name's parents few and short.
const MAX_NAME_BYTES: usize = 1024;
const MAX_SEGMENTS: usize = 64;

pub(in crate::files) struct ZipStore {
    blob: Arc<Blob>,
    members: Members,
    /// The documents of the groups that the root and the folders above the topmost nodes lack.
    implied: BTreeMap<String, Bytes>,
    /// The folder of the one store that the zip only wraps, as a zipped folder does.
    pub wrapped: Option<String>,
}

impl ZipStore {
    pub fn recognises(members: &Members) -> bool {
        members
            .keys()
            .any(|name| [ARRAY, GROUP, CONSOLIDATED, v3::DOCUMENT].contains(&split(name).1))
    }

    pub fn new(blob: Arc<Blob>, mut members: Members) -> Result<ZipStore> {
        // Left out, such a member would read as an absent chunk.
        if let Some(name) = members.keys().find(|name| !is_modest(name)) {
            let problem = Error::too_large(format_args!(
                "the name of the member `{name:.60}…` has over {MAX_NAME_BYTES} bytes or \
                 {MAX_SEGMENTS} segments"
            ));
            return Err(problem.advise("unpack the zip, and open the folder"));
        }
        // No store has such a key, and a copy must not carry it to one.
        members.retain(|name, _| is_key(name));
        let topmost = topmost_nodes(&members);
        let only = topmost
            .first()
            .map(|&(folder, _)| folder)
            .filter(|first| !first.is_empty() && topmost.iter().all(|(folder, _)| folder == first));
        let wrapped = only.filter(|_| !members.contains_key(CONSOLIDATED)).map(str::to_owned);
        Ok(ZipStore { blob, implied: implied_groups(&members, &topmost), wrapped, members })
    }

    /// The blob is pinned, so no object ever changes. A deflated member's version is weak all the
    /// same: a reader would pin many ranges to a strong one, and each would inflate the member.
    fn version(&self, key: &str) -> Version {
        let is_deflated = self.members.get(key).is_some_and(|member| !member.is_stored());
        Version::new(format!("{}{}", if is_deflated { "W/" } else { "" }, self.blob.id()))
    }

    fn object(&self, key: &str, wanted: &ByteRange) -> Option<Object> {
        let Some(member) = self.members.get(key) else {
            return self.implied.get(key).cloned().map(Object::from_bytes);
        };
        // Any part of a deflated member costs as much as all of it.
        let wanted = if member.is_stored() { wanted } else { &ByteRange::All };
        let range = wanted.within(member.size());
        Some(Object {
            range: (*wanted != ByteRange::All).then_some(range.clone()),
            size: Some(member.size()),
            ..Object::from_stream(member.clone().into_stream(range))
        })
    }

    /// The keys that start with `prefix`, and their sizes.
    fn keys(&self, prefix: &str) -> impl Iterator<Item = (&str, u64)> {
        let members = self.members.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let members = members.take_while(move |(name, _)| name.starts_with(prefix));
        let implied = self.implied.iter().filter(move |(key, _)| key.starts_with(prefix));
        let implied = implied.map(|(key, document)| (&**key, document.len() as u64));
        members.map(|(name, member)| (&**name, member.size())).chain(implied)
    }
}

/// A node's folder, with the name and the content of a group's document in its format.
type Topmost<'a> = (&'a str, (&'static str, &'static str));

/// The nodes that lie in no other.
fn topmost_nodes(members: &Members) -> Vec<Topmost<'_>> {
    let mut nodes: Vec<Topmost<'_>> = (members.keys().map(|name| split(name)))
        .filter_map(|(folder, file)| match file {
            ARRAY | GROUP => Some((folder, (GROUP, V2_GROUP))),
            v3::DOCUMENT => Some((folder, (v3::DOCUMENT, V3_GROUP))),
            _ => None,
        })
        .collect();
    let folders: BTreeSet<&str> = nodes.iter().map(|&(folder, _)| folder).collect();
    nodes.retain(|(node, _)| !ancestors(node).any(|up| folders.contains(up)));
    nodes
}

/// Each group has the format of the topmost nodes beneath it, or both if they differ.
fn implied_groups(members: &Members, topmost: &[Topmost<'_>]) -> BTreeMap<String, Bytes> {
    // Some stores are published with nothing but their consolidated metadata, which has the root.
    if topmost.is_empty() && !members.contains_key(CONSOLIDATED) {
        return BTreeMap::from([(GROUP.to_owned(), V2_GROUP.into())]);
    }
    let groups = topmost.iter().flat_map(|&(node, (name, document))| {
        ancestors(node).map(move |folder| (join(folder, name), document.into()))
    });
    groups.collect()
}

impl Store for ZipStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let version = Some(self.version(key));
            if request.version.is_some() && request.version != version {
                let problem = "it is not at the version asked for";
                return Err(Error::new(ErrorKind::Conflict, problem).at(self.describe(key)));
            }
            Ok(self.object(key, &request.range).map(|object| Object { version, ..object }))
        })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let mut entries = BTreeMap::new();
        for (key, size) in self.keys(&prefix).filter(|_| !request.leftovers) {
            match key[prefix.len()..].split_once('/') {
                Some((child, _)) if !request.recursive => entries.insert(join(folder, child), None),
                _ => entries.insert(key.to_owned(), Some(size)),
            };
        }
        stream::iter(entries).map(|(key, size)| Ok(Entry { key, size })).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { list: true, ..Capabilities::default() }
    }

    fn describe(&self, key: &str) -> String {
        describe(self.blob.url(), key)
    }

    fn as_direct(&self, _: Private) -> Option<&dyn Direct> {
        self.blob.is_local().then_some(self)
    }
}

impl Direct for ZipStore {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn ReadAt>>> {
        let Some(member) = self.members.get(key) else {
            return Ok(self.implied.get(key).map(|document| Arc::new(document.clone()) as _));
        };
        let opened = pollster::block_on(member.clone().open());
        opened.map(Some).map_err(|error| error.at(self.describe(key)))
    }
}

impl fmt::Debug for ZipStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZipStore").field(&self.blob.url()).finish()
    }
}

/// Whether a name from a file can serve as a key.
pub(in crate::files) fn is_key(name: &str) -> bool {
    // A backslash separates too, on Windows.
    !name.is_empty() && is_modest(name) && check_key(&name.replace('\\', "/")).is_ok()
}

fn is_modest(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES && name.split('/').count() <= MAX_SEGMENTS
}
