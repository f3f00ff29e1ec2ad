//! The caller's own `ObjectStore`.

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path;

use super::service::{Attempts, Fault, Objects, Page, Service, page_of};
use crate::error::{Error, ErrorKind};
use crate::store::{Entry, Store, net};

/// Makes a [`Store`] of an `ObjectStore` from version 0.14 of the `object_store` crate, which
/// reaches Google Cloud Storage and Azure.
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
    Objects(Arc::new(Foreign(store)))
}

struct Foreign(Arc<dyn ObjectStore>);

impl Service for Foreign {
    const KEEPS_NOTES: bool = false;

    fn client(&self, _: Attempts) -> Arc<dyn ObjectStore> {
        self.0.clone()
    }

    async fn page(
        &self,
        folder: &Path,
        recursive: bool,
        _: Option<String>,
    ) -> object_store::Result<(Page, Option<String>)> {
        let all = if recursive {
            self.0.list(Some(folder)).map_ok(|meta| Entry::object(meta.location, meta.size)).boxed()
        } else {
            page_of(self.0.list_with_delimiter(Some(folder)).await?)
        };
        Ok((all, None))
    }

    fn explain(&self, error: &object_store::Error) -> Fault {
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

    fn describe(&self, key: &str) -> String {
        key.to_owned()
    }
}

// The store's own `Debug` and `Display` may show credentials.
impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectStore").finish_non_exhaustive()
    }
}
