//! A [`Store`] on top of an `ObjectStore`: our own for S3, or the caller's.

mod configuration;
mod connector;
mod encoding;
#[cfg(feature = "object_store-0_14")]
mod foreign;
pub(super) mod s3;
mod service;
mod upload;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, GetResult, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
};

use self::encoding::*;
#[cfg(feature = "object_store-0_14")]
pub use self::foreign::from_object_store_0_14;
use self::service::{Attempts, Fault, Objects, Service};
use super::contract::*;
use super::messages::*;
use crate::error::{Error, Result};

impl<S: Service> Objects<S> {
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

    fn error_at_key(&self, key: &str) -> impl Fn(Error) -> Error {
        move |error| error.at(self.0.describe(key))
    }
}

impl<S: Service> Store for Objects<S> {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move { self.fetch(key, &request).await.map_err(self.error_at_key(key)) })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.store(key, request).await.map_err(self.error_at_key(key)) })
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.stream_to(key, request).await.map_err(self.error_at_key(key)) })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.remove(key).await.map_err(self.error_at_key(key)) })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let entries = match any_path(folder) {
            Ok(_) if request.leftovers => stream::empty().boxed(),
            Ok(path) => self.entries(path, request.recursive),
            Err(error) => stream::iter([Err(error)]).boxed(),
        };
        // Some tools mark a folder with an empty object, which is listed under the folder's name.
        let inside = move |entry: &Entry| std::future::ready(entry.key != folder);
        entries.try_filter(inside).map_err(self.error_at_key(folder)).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: true }
    }

    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }
}
