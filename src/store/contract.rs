//! The `Store` trait.

use std::fmt;
use std::sync::Arc;

use futures::{future, stream};

use super::direct::{Direct, Private};
use super::messages::*;
use crate::error::Error;

/// A map from keys such as `era5.zarr/t2m/0.0.0` to bytes.
///
/// Each call is one attempt. The engine limits how many run at once, times out those that stall,
/// and repeats those that fail with [`Unavailable`](crate::ErrorKind::Unavailable). A read-only store needs only
/// [`get`](Store::get).
///
/// Later versions may add methods, which have defaults, and fields to the requests. A store may
/// ignore a new field unless it claims the [capability](Capabilities) that comes with it.
///
/// ```
/// use std::collections::HashMap;
///
/// use hyperslab::store::{BoxFuture, Get, Object, Store};
/// use hyperslab::{Array, Location};
///
/// #[derive(Debug)]
/// struct Embedded(HashMap<&'static str, &'static [u8]>);
///
/// impl Store for Embedded {
///     fn get<'a>(&'a self, key: &'a str, _: Get) -> BoxFuture<'a, Option<Object>> {
///         Box::pin(async move { Ok(self.0.get(key).copied().map(Object::from_bytes)) })
///     }
/// }
///
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// let metadata = br#"{"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "|u1", "order": "C"}"#;
/// let store = Embedded([("a/.zarray", &metadata[..]), ("a/0", &[7, 8, 9])].into());
/// let array = Array::open(Location::in_store(store, "a")).await?;
/// assert_eq!(array.read(1..).await?.as_slice::<u8>()?, [8, 9]);
/// # Ok(()) }
/// ```
pub trait Store: fmt::Debug + Send + Sync + 'static {
    /// Fetches an object, or a part of it.
    ///
    /// `None` means that the object does not exist, and reads as fill values, so any doubt must be
    /// an error. A store may answer a request for a part with the whole object. An object that is
    /// not at the version asked for is a [`Conflict`](crate::ErrorKind::Conflict).
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>>;

    /// Stores an object in one step. An unmet condition is a [`Conflict`](crate::ErrorKind::Conflict).
    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        let _ = (key, request);
        Box::pin(future::ready(Err(read_only())))
    }

    /// Stores an object of any size, which appears whole or not at all.
    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        let _ = (key, request);
        Box::pin(future::ready(Err(read_only())))
    }

    /// Removes an object. It is no error if there is none.
    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        let _ = key;
        Box::pin(future::ready(Err(read_only())))
    }

    /// Lists what lies in `folder` (no trailing `/`; empty for the root), in any order.
    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let _ = (folder, request);
        Box::pin(stream::iter([Err(Error::unsupported("this store cannot list its keys"))]))
    }

    /// What the store can do beyond `get`.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Names `key` in messages, such as by its URL. The text must hold no secret.
    fn describe(&self, key: &str) -> String {
        key.to_owned()
    }

    // No part of the API: other crates cannot name `Private`, so they neither call nor write these.
    #[doc(hidden)]
    fn as_direct(&self, _: Private) -> Option<&dyn Direct> {
        None
    }

    #[doc(hidden)]
    fn custom_endpoint(&self, _: Private) -> Option<String> {
        None
    }
}

impl dyn Store {
    /// The blocking path, if the objects are local files.
    pub(crate) fn direct(&self) -> Option<&dyn Direct> {
        self.as_direct(Private)
    }

    /// The URL of its bucket, if that is with a service which only speaks a vendor's protocol.
    pub(crate) fn custom_url(&self) -> Option<String> {
        self.custom_endpoint(Private)
    }
}

/// Lets you keep a store that a [`Location`](crate::Location) uses, or pick one at run time.
impl<S: Store + ?Sized> Store for Arc<S> {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        S::get(self, key, request)
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        S::put(self, key, request)
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        S::upload(self, key, request)
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        S::delete(self, key)
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        S::list(self, folder, request)
    }

    fn capabilities(&self) -> Capabilities {
        S::capabilities(self)
    }

    fn describe(&self, key: &str) -> String {
        S::describe(self, key)
    }

    fn as_direct(&self, private: Private) -> Option<&dyn Direct> {
        S::as_direct(self, private)
    }

    fn custom_endpoint(&self, private: Private) -> Option<String> {
        S::custom_endpoint(self, private)
    }
}

/// What a [`Store`] can do beyond `get`. The default is nothing.
///
/// ```
/// let mut capabilities = hyperslab::store::Capabilities::default();
/// capabilities.list = true;
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It has `put`, `upload` and `delete`.
    pub write: bool,
    /// It has `list`.
    pub list: bool,
    /// `put` honours its [`Condition`] and keeps its note, so that many writers can share it.
    pub compare_and_swap: bool,
}
