//! The requests to a store, and its replies.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};

use crate::error::{Error, ErrorKind, Result};

/// What a [`Store`](super::Store)'s methods return: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// A body or a listing, piece by piece.
pub type BoxStream<'a, T> = std::pin::Pin<Box<dyn Stream<Item = Result<T>> + Send + 'a>>;

/// Tells one content of an object from another. Only the store that gave it looks inside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(Arc<str>);

impl Version {
    /// Starts the weak version that stands for an ETag which has not settled.
    pub(in crate::store) const UNSETTLED: &str = "W/unsettled ";

    /// Wraps a store's own token, such as an ETag. As in HTTP, one that starts with `W/` is weak:
    /// two contents may share it.
    pub fn new(token: impl Into<Arc<str>>) -> Version {
        Version(token.into())
    }

    /// The token.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn of_content(content: &[u8]) -> Version {
        Version::of_hash(xxhash_rust::xxh3::xxh3_128(content))
    }

    pub(super) fn of_hash(hash: u128) -> Version {
        Version::new(format!("{hash:032x}"))
    }

    /// A version that rests on size and time of change, marked as HTTP marks a weak ETag.
    pub(super) fn weak(size: u64, modified: &str) -> Version {
        Version::new(format!("W/{size} {modified}"))
    }

    /// Whether the object is so new that its next content may well get this version too.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.0.starts_with(Version::UNSETTLED)
    }

    /// Whether two contents may share this version, so that their parts could be mixed up.
    pub(crate) fn is_weak(&self) -> bool {
        self.0.starts_with("W/")
    }
}

/// The part of an object that a [`Get`] asks for. It is cut to the object's size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteRange {
    /// The whole object.
    #[default]
    All,
    /// These bytes. The range is not empty.
    Bounded(Range<u64>),
    /// This many bytes at the end, at least one.
    Suffix(u64),
}

impl ByteRange {
    /// The bytes that it means in an object of `size` bytes.
    pub fn within(&self, size: u64) -> Range<u64> {
        match self {
            ByteRange::All => 0..size,
            ByteRange::Bounded(range) => range.start.min(size)..range.end.min(size),
            ByteRange::Suffix(len) => size.saturating_sub(*len)..size,
        }
    }

    /// The value of HTTP's `Range`, if it takes one.
    pub(super) fn header(&self) -> Option<http::HeaderValue> {
        let text = match self {
            ByteRange::All => return None,
            ByteRange::Bounded(Range { start, end }) => {
                format!("bytes={start}-{}", end.saturating_sub(1))
            }
            ByteRange::Suffix(len) => format!("bytes=-{len}"),
        };
        text.try_into().ok()
    }
}

/// A request to [`Store::get`](super::Store::get).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Get {
    /// The part that is wanted.
    pub range: ByteRange,
    /// Fail unless the object is at this version.
    pub version: Option<Version>,
    /// The reply's version will guard a `put`, so it must differ whenever the content does.
    pub for_update: bool,
}

impl Get {
    /// Fails if the request names another version than the one `found`.
    pub(super) fn check(&self, found: Option<&Version>) -> Result<()> {
        match &self.version {
            Some(wanted) if Some(wanted) != found => Err(changed()),
            _ => Ok(()),
        }
    }

    /// The reply when there is no object. One that was deleted midway must not read as fill values.
    pub(super) fn absent(&self) -> Result<Option<Object>> {
        self.check(None).map(|()| None)
    }
}

pub(super) fn changed() -> Error {
    Error::new(ErrorKind::Conflict, "the object has changed since it was first read")
}

pub(super) fn occupied() -> Error {
    Error::new(ErrorKind::Conflict, "an object is there already")
}

/// The reply to [`Store::get`](super::Store::get).
#[non_exhaustive]
pub struct Object {
    /// The bytes.
    pub body: BoxStream<'static, Bytes>,
    /// The part that `body` holds, or `None` for the whole object.
    pub range: Option<Range<u64>>,
    /// The size of the whole object. A reply with a `range` must give it.
    pub size: Option<u64>,
    /// The object's version. Without one, chunks are fetched whole and never updated in part.
    pub version: Option<Version>,
    /// The note that was put with this version.
    pub note: Option<String>,
}

impl Object {
    /// A whole object of unknown size and version. Set the fields that you know.
    pub fn from_stream(body: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Object {
        Object { body: body.boxed(), range: None, size: None, version: None, note: None }
    }

    /// A whole object that is in memory.
    pub fn from_bytes(content: impl Into<Bytes>) -> Object {
        let content = content.into();
        Object {
            size: Some(content.len() as u64),
            ..Object::from_stream(stream::iter([Ok(content)]))
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("range", &self.range)
            .field("size", &self.size)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

/// What must be at a key for a write to go ahead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// Anything or nothing.
    #[default]
    Always,
    /// Nothing.
    Absent,
    /// An object at this version, which a [`Get`] with `for_update` gave.
    At(Version),
}

/// A request to [`Store::put`](super::Store::put).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Put {
    /// The object's new content.
    pub content: Bytes,
    /// What must be there now.
    pub condition: Condition,
    /// Up to 1,900 printable ASCII characters, which `get` returns with this version. A store whose
    /// failed puts are never applied may drop it.
    pub note: Option<String>,
}

impl Put {
    /// An unconditional put with no note.
    pub fn new(content: impl Into<Bytes>) -> Put {
        Put { content: content.into(), condition: Condition::Always, note: None }
    }
}

/// A request to [`Store::upload`](super::Store::upload).
#[non_exhaustive]
pub struct Upload<'a> {
    /// The content. If it yields an error, nothing is stored and the upload fails with that error.
    pub body: BoxStream<'a, Bytes>,
    /// The content's size, where it is known or can be estimated.
    pub size_hint: Option<u64>,
}

impl<'a> Upload<'a> {
    /// An upload of unknown size.
    pub fn new(body: impl Stream<Item = Result<Bytes>> + Send + 'a) -> Upload<'a> {
        Upload { body: body.boxed(), size_hint: None }
    }
}

impl fmt::Debug for Upload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("size_hint", &self.size_hint).finish_non_exhaustive()
    }
}

/// A request to [`Store::list`](super::Store::list).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct List {
    /// List the objects at every depth, and no folders. Otherwise list one level of both.
    pub recursive: bool,
    /// List the temporary files that killed writers left, in place of objects.
    pub(crate) leftovers: bool,
    /// With `recursive`, list as objects all that must be deleted for the folder to be gone:
    /// leftovers and empty folders too, and symbolic links in place of what they lead to.
    pub(crate) for_removal: bool,
    /// The listing is dropped once it has given more entries than this.
    pub(crate) stop_after: Option<usize>,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The full key, from the store's root.
    pub key: String,
    /// The object's size, or `None` for a folder.
    pub size: Option<u64>,
}

impl Entry {
    /// An object.
    pub fn object(key: impl Into<String>, size: u64) -> Entry {
        Entry { key: key.into(), size: Some(size) }
    }

    /// A folder, named without a trailing `/`.
    pub fn folder(key: impl Into<String>) -> Entry {
        Entry { key: key.into(), size: None }
    }
}

pub(super) fn read_only() -> Error {
    Error::new(ErrorKind::ReadOnly, "this store is read-only")
}
