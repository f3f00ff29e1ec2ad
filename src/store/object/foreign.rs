//! The caller's own `ObjectStore`.

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::encoding::{NOTE, any_path, decode_version, encode_version, object_path};
use super::service::{Attempts, Fault, Service, deleted, put};
use super::upload::upload;
use crate::error::{Error, ErrorKind, Result};
use crate::store::messages::*;
use crate::store::{Capabilities, Store, net};

/// Makes a [`Store`] of an `ObjectStore` from version 0.14 of the `object_store` crate.
///
/// The store keeps its own credentials, timeouts and retries. Many writers can share it if it has
/// conditional puts and user metadata; if it lacks them, the writes that need them fail.
///
/// ```
/// use std::sync::Arc;
///
/// use hyperslab::store::{Store, from_object_store_0_14};
///
/// let store = from_object_store_0_14(Arc::new(object_store::memory::InMemory::new()));
/// assert!(store.capabilities().write);
/// ```
pub fn from_object_store_0_14(store: Arc<dyn ObjectStore>) -> impl Store {
    Foreign(store)
}

struct Foreign(Arc<dyn ObjectStore>);

impl Foreign {
    async fn fetch(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        if key.is_empty() {
            return request.absent();
        }
        let path = object_path(key)?;
        let range = match &request.range {
            ByteRange::All => None,
            ByteRange::Bounded(range) => Some(GetRange::Bounded(range.clone())),
            ByteRange::Suffix(len) => Some(GetRange::Suffix(*len)),
        };
        let pinned = request.version.as_ref().filter(|version| !version.is_weak());
        let if_match = pinned.map(decode_version).transpose()?.and_then(|version| version.e_tag);
        let mut options = GetOptions { range, if_match, ..GetOptions::default() };
        let ask = async |options| self.0.get_opts(&path, options).await.map_err(|e| explain(&e));
        let mut outcome = ask(options.clone()).await;
        if let Err(Fault::MaybeRange(error)) = &outcome
            && options.range.take().is_some()
        {
            // The refusal tells neither size nor version.
            options.head = true;
            outcome = match ask(options.clone()).await {
                Ok(head) if !request.range.within(head.meta.size).is_empty() => {
                    return Err(error.clone());
                }
                head => head,
            };
        }
        match outcome {
            Ok(reply) => object(reply, request, options.head).map(Some),
            Err(Fault::Absent(_)) => request.absent(),
            Err(fault) => Err(fault.into()),
        }
    }

    async fn entries(&self, folder: &str, request: List) -> Result<BoxStream<'static, Entry>> {
        let path = any_path(folder)?;
        let object = |meta: ObjectMeta| Entry::object(meta.location, meta.size);
        let failed = |error| Error::from(explain(&error));
        Ok(if request.leftovers {
            stream::empty().boxed()
        } else if request.recursive {
            self.0.list(Some(&path)).map_ok(object).map_err(failed).boxed()
        } else {
            let level = self.0.list_with_delimiter(Some(&path)).await.map_err(failed)?;
            let folders = level.common_prefixes.into_iter().map(Entry::folder);
            stream::iter(folders.chain(level.objects.into_iter().map(object)).map(Ok)).boxed()
        })
    }
}

fn object(reply: GetResult, request: &Get, empty: bool) -> Result<Object> {
    let size = reply.meta.size;
    let version = encode_version(reply.meta.e_tag.as_deref(), reply.meta.version.as_deref());
    request.check(version.as_ref())?;
    let note = reply.attributes.get(&NOTE).map(|note| note.to_string());
    let range = if empty { request.range.within(size) } else { reply.range.clone() };
    let body = if empty {
        stream::empty().boxed()
    } else {
        reply.into_stream().map_err(|error| explain(&error).into()).boxed()
    };
    let range = (request.range != ByteRange::All).then_some(range);
    Ok(Object { body, range, size: Some(size), version, note })
}

impl Store for Foreign {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move { self.fetch(key, &request).await.map_err(|error| error.at(key)) })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(put(self, key, request).map_err(move |error| error.at(key)))
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(upload(self, key, request).map_err(move |error| error.at(key)))
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        let delete = async move {
            deleted(self.0.delete(&object_path(key)?).await.map_err(|error| explain(&error)))
        };
        Box::pin(delete.map_err(move |error| error.at(key)))
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        // Some tools mark a folder with an empty object, which is listed under the folder's name.
        let inside = move |entry: &Entry| std::future::ready(entry.key != folder);
        let entries = self.entries(folder, request).try_flatten_stream();
        entries.try_filter(inside).map_err(move |error| error.at(folder)).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: true }
    }
}

impl Service for Foreign {
    const KEEPS_NOTES: bool = false;

    fn client(&self, _: Attempts) -> Arc<dyn ObjectStore> {
        self.0.clone()
    }

    fn explain(&self, error: &object_store::Error) -> Fault {
        explain(error)
    }
}

fn explain(error: &object_store::Error) -> Fault {
    use object_store::Error::*;
    let cause = net::root_cause(error);
    let of_kind = |kind| Error::new(kind, &cause);
    // The status is private, so only the message tells it.
    let status =
        cause.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    let status = status.map(net::status_error);
    Fault::Other(match error {
        NotFound { .. } => return Fault::Absent(of_kind(ErrorKind::Io)),
        AlreadyExists { .. } | Precondition { .. } => of_kind(ErrorKind::Conflict),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            status.unwrap_or_else(|| of_kind(ErrorKind::PermissionDenied))
        }
        NotImplemented { .. } | NotSupported { .. } => of_kind(ErrorKind::Unsupported),
        _ if net::find::<HttpError>(error)
            .is_some_and(|cause| cause.kind() == HttpErrorKind::Connect) =>
        {
            net::connect_error(error)
        }
        _ if net::find::<HttpError>(error).is_some() => net::transport_error(error),
        _ => return Fault::MaybeRange(status.unwrap_or_else(|| of_kind(ErrorKind::Io))),
    })
}

// The store's own `Debug` and `Display` may show credentials.
impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectStore").finish_non_exhaustive()
    }
}
