//! What a [`Store`](crate::store::Store) needs from an object service, and the calls to it.

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ListResult, ObjectStore};

use crate::error::{Error, Result};
use crate::store::messages::Entry;

/// What differs between the services.
pub(in crate::store) trait Service: fmt::Debug + Send + Sync + 'static {
    /// Whether objects are sure to keep user metadata.
    const KEEPS_NOTES: bool;

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore>;

    /// One page of a listing, and the token of the next.
    fn page(
        &self,
        folder: &Path,
        recursive: bool,
        token: Option<String>,
    ) -> impl Future<Output = object_store::Result<(Page, Option<String>)>> + Send;

    /// Learns from a failure, and says whether the request should be made again.
    fn adapt(&self, _error: &object_store::Error) -> bool {
        false
    }

    fn explain(&self, error: &object_store::Error) -> Fault;

    fn describe(&self, key: &str) -> String;
}

/// How often a request is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Attempts {
    /// The engine repeats it.
    One,
    /// It is a step in a stream, which the engine cannot replay.
    Many,
}

/// A failure, sorted by what an operation may make of it.
pub(in crate::store) enum Fault {
    /// The key names no object.
    Absent(Error),
    /// A range past the object's end would fail like this.
    MaybeRange(Error),
    Other(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        let (Fault::Absent(error) | Fault::MaybeRange(error) | Fault::Other(error)) = fault;
        error
    }
}

#[derive(Debug)]
pub(in crate::store) struct Objects<S>(pub Arc<S>);

impl<S: Service> Objects<S> {
    pub(super) async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        attempts: Attempts,
        request: impl Fn(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T, Fault> {
        let outcome = match request(self.0.client(attempts)).await {
            Err(error) if self.0.adapt(&error) => request(self.0.client(attempts)).await,
            outcome => outcome,
        };
        outcome.map_err(|error| self.0.explain(&error))
    }

    pub(super) async fn ask(
        &self,
        path: &Path,
        attempts: Attempts,
        options: &GetOptions,
    ) -> Result<GetResult, Fault> {
        self.call(attempts, |client| async move { client.get_opts(path, options.clone()).await })
            .await
    }
}

/// The entries of one page of a listing.
pub(in crate::store) type Page = stream::BoxStream<'static, object_store::Result<Entry>>;

pub(in crate::store) fn page_of(listing: ListResult) -> Page {
    let folders = listing.common_prefixes.into_iter().map(Entry::folder);
    let objects = listing.objects.into_iter().map(|meta| Entry::object(meta.location, meta.size));
    stream::iter(folders.chain(objects).map(Ok)).boxed()
}
