//! A [`Store`] on top of an `ObjectStore`: our own for S3, or the caller's.

#[cfg(feature = "object_store-0_14")]
mod foreign;
pub(super) mod s3;
mod upload;

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, GetOptions, GetRange, GetResult, ListResult, ObjectStore,
    ObjectStoreExt, PutMode, PutOptions, UpdateVersion,
};

#[cfg(feature = "object_store-0_14")]
pub use self::foreign::from_object_store_0_14;
use super::contract::*;
use super::key::check_key;
use crate::error::{Error, ErrorKind, Result};

/// The user metadata that holds a put's note. Azure allows no `-` in the name, and proxies no `_`.
const NOTE: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("hyperslab"));

/// The longest key that S3, GCS and Azure take.
const MAX_KEY: usize = 1024;

/// What differs between the services.
pub(super) trait Service: fmt::Debug + Send + Sync + 'static {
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
pub(super) enum Attempts {
    /// The engine repeats it.
    One,
    /// It is a step in a stream, which the engine cannot replay.
    Many,
}

/// A failure, sorted by what an operation may make of it.
pub(super) enum Fault {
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
pub(super) struct Objects<S>(pub Arc<S>);

impl<S: Service> Objects<S> {
    async fn call<T, F: Future<Output = object_store::Result<T>>>(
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

    async fn ask(
        &self,
        path: &Path,
        attempts: Attempts,
        options: &GetOptions,
    ) -> Result<GetResult, Fault> {
        self.call(attempts, |client| async move { client.get_opts(path, options.clone()).await })
            .await
    }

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
        let mut outcome = self.ask(&path, Attempts::One, &options).await;
        if let Err(Fault::MaybeRange(error)) = &outcome
            && options.range.take().is_some()
        {
            // The refusal tells neither size nor version.
            options.head = true;
            outcome = match self.ask(&path, Attempts::One, &options).await {
                Ok(head) if !request.range.within(head.meta.size).is_empty() => {
                    return Err(error.clone());
                }
                head => head,
            };
        }
        match outcome {
            Ok(reply) => self.object(reply, request, options.head).map(Some),
            Err(Fault::Absent(_)) => request.absent(),
            Err(fault) => Err(fault.into()),
        }
    }

    fn object(&self, reply: GetResult, request: &Get, empty: bool) -> Result<Object> {
        let size = reply.meta.size;
        let version = encode_version(reply.meta.e_tag.as_deref(), reply.meta.version.as_deref());
        request.check(version.as_ref())?;
        let note = reply.attributes.get(&NOTE).map(|note| note.to_string());
        let range = if empty { request.range.within(size) } else { reply.range.clone() };
        let service = self.0.clone();
        let body = if empty {
            stream::empty().boxed()
        } else {
            reply.into_stream().map_err(move |error| service.explain(&error).into()).boxed()
        };
        let range = (request.range != ByteRange::All).then_some(range);
        Ok(Object { body, range, size: Some(size), version, note })
    }

    async fn store(&self, key: &str, request: Put) -> Result<()> {
        let mode = match &request.condition {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::At(version) => PutMode::Update(decode_version(version)?),
        };
        let attributes = request.note.map(note_attributes).transpose()?.unwrap_or_default();
        let options = PutOptions { mode, attributes, ..PutOptions::default() };
        let (path, content, options) = (&object_path(key)?, &request.content, &options);
        let put = |client: Arc<dyn ObjectStore>| async move {
            client.put_opts(path, content.clone().into(), options.clone()).await
        };
        match self.call(Attempts::One, put).await {
            Ok(_) => Ok(()),
            Err(Fault::Absent(_)) if matches!(request.condition, Condition::At(_)) => {
                Err(changed())
            }
            Err(fault) => Err(fault.into()),
        }
    }

    async fn remove(&self, key: &str) -> Result<()> {
        let path = &object_path(key)?;
        match self.call(Attempts::One, |client| async move { client.delete(path).await }).await {
            Ok(()) | Err(Fault::Absent(_)) => Ok(()),
            Err(fault) => Err(fault.into()),
        }
    }

    fn entries(&self, folder: Path, recursive: bool) -> BoxStream<'_, Entry> {
        let pages = stream::try_unfold((folder, Some(None)), move |(folder, next)| async move {
            let Some(token) = next else { return Ok::<_, Error>(None) };
            let page = self.call(Attempts::One, |_| self.0.page(&folder, recursive, token.clone()));
            let (entries, token) = page.await?;
            let entries = entries.map_err(|error| Error::from(self.0.explain(&error)));
            Ok(Some((entries, (folder, token.map(Some)))))
        });
        pages.try_flatten().boxed()
    }

    fn placed(&self, key: &str) -> impl Fn(Error) -> Error {
        move |error| error.at(self.0.describe(key))
    }
}

/// The entries of one page of a listing.
pub(super) type Page = stream::BoxStream<'static, object_store::Result<Entry>>;

pub(super) fn page_of(listing: ListResult) -> Page {
    let folders = listing.common_prefixes.into_iter().map(Entry::folder);
    let objects = listing.objects.into_iter().map(|meta| Entry::object(meta.location, meta.size));
    stream::iter(folders.chain(objects).map(Ok)).boxed()
}

impl<S: Service> Store for Objects<S> {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move { self.fetch(key, &request).await.map_err(self.placed(key)) })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.store(key, request).await.map_err(self.placed(key)) })
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.stream_to(key, request).await.map_err(self.placed(key)) })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.remove(key).await.map_err(self.placed(key)) })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let entries = match any_path(folder) {
            Ok(_) if request.leftovers => stream::empty().boxed(),
            Ok(path) => self.entries(path, request.recursive),
            Err(error) => stream::iter([Err(error)]).boxed(),
        };
        // Some tools mark a folder with an empty object, which is listed under the folder's name.
        let inside = move |entry: &Entry| std::future::ready(entry.key != folder);
        entries.try_filter(inside).map_err(self.placed(folder)).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: true }
    }

    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }
}

/// `Path::from` would escape some characters, and so name another object.
fn any_path(key: &str) -> Result<Path> {
    check_key(key)?;
    if key.len() > MAX_KEY {
        return Err(Error::invalid(format_args!("a key has at most {MAX_KEY} bytes")));
    }
    Path::parse(key).map_err(Error::invalid)
}

/// A request for the empty key would act on the bucket itself.
fn object_path(key: &str) -> Result<Path> {
    if key.is_empty() { Err(Error::invalid("an object needs a name")) } else { any_path(key) }
}

/// Whether text can go into a header. `object_store` panics on text that cannot.
pub(super) fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn note_attributes(note: String) -> Result<Attributes> {
    if !is_printable(&note) {
        return Err(Error::invalid("a note must be printable ASCII"));
    }
    Ok(Attributes::from_iter([(NOTE, note)]))
}

/// S3 conditions on the ETag and GCS on the generation, so a version holds both.
fn encode_version(tag: Option<&str>, generation: Option<&str>) -> Option<Version> {
    match (tag, generation) {
        (tag, Some(generation)) => {
            Some(Version::new(format!("{}\n{generation}", tag.unwrap_or(""))))
        }
        (tag, None) => tag.map(Version::new),
    }
}

fn decode_version(version: &Version) -> Result<UpdateVersion> {
    let (tag, generation) = version.as_str().split_once('\n').unwrap_or((version.as_str(), ""));
    if !is_printable(tag) || !is_printable(generation) {
        return Err(Error::new(ErrorKind::Conflict, "the version is not one of this store's"));
    }
    let field = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Ok(UpdateVersion { e_tag: field(tag), version: field(generation) })
}
