//! A [`Store`] on one bucket of a cloud.
//!
//! `object_store` makes the writes, and signs the rest. Its reads are stricter than services are,
//! and its paths cannot name every key, so reads, listings and deletes are our own requests.

mod listing;
mod page;
mod read;
mod remote;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, Method};
use url::Url;

use self::remote::Remote;
use super::cloud::{Access, Cloud};
use super::service::{deleted, put};
use super::upload::upload;
use crate::error::{Error, ErrorKind, Result};
use crate::store::contract::*;
use crate::store::direct::Private;
use crate::store::messages::*;

/// Parts of the host names that AWS gives to its customers' own servers.
const RENTED: [&str; 4] = [".compute.", ".compute-1.", ".elb.", ".execute-api."];

pub(super) struct Bucket<C> {
    remote: Arc<Remote<C>>,
    /// The service only speaks the vendor's protocol.
    is_custom: bool,
    /// Whether the ETag in a put's condition keeps its quotes, once a put has shown it.
    quotes_tags: OnceLock<bool>,
}

impl<C: Cloud> Bucket<C> {
    pub fn new(cloud: C, access: Access) -> Bucket<C> {
        let host = access.endpoint.as_ref().and_then(Url::host_str);
        let is_vendors = |host: &str| {
            C::DIALECT.domains.iter().any(|own| host.ends_with(own))
                && !RENTED.iter().any(|part| host.contains(*part))
        };
        let is_custom = !host.is_none_or(is_vendors);
        let quotes_tags = if is_custom { OnceLock::new() } else { OnceLock::from(true) };
        let remote = Arc::new(Remote { cloud, access, redirects: Default::default() });
        Bucket { remote, is_custom, quotes_tags }
    }

    /// Some versions of Ceph refuse every quoted ETag, and take it bare.
    async fn store(&self, key: &str, request: Put) -> Result<()> {
        let remote = self.for_write();
        let Condition::At(version) = &request.condition else {
            return put(remote, key, request).await;
        };
        let bare = version.as_str().strip_prefix('"').and_then(|tag| tag.strip_suffix('"'));
        let Some(bare) = bare.filter(|_| self.quotes_tags.get() != Some(&true)) else {
            return put(remote, key, request).await;
        };
        if self.quotes_tags.get().is_none() {
            match put(remote, key, request.clone()).await {
                // Another service might ignore a bare ETag, so only one that refuses the version
                // which it still gives is sent one.
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    let first_byte = Get { range: ByteRange::Bounded(0..1), ..Get::default() };
                    let current = remote.fetch(key, &first_byte).await?;
                    if current.and_then(|object| object.version).as_ref() != Some(version) {
                        return Err(error);
                    }
                }
                outcome => return outcome.inspect(|()| _ = self.quotes_tags.set(true)),
            }
        }
        let condition = Condition::At(Version::new(bare));
        put(remote, key, Put { condition, ..request.clone() }).await?;
        _ = self.quotes_tags.set(false);
        Ok(())
    }

    /// It takes the keys of a listing for removal too, such as `a/0/` and `g//readme`.
    async fn remove(&self, key: &str) -> Result<()> {
        listing::check_deletable(key)?;
        let url = self.remote.object_url(key);
        deleted(self.for_write().send(Method::DELETE, &url, &HeaderMap::new()).await)
    }

    fn for_write(&self) -> &Remote<C> {
        self.remote.redirects.turn_off();
        &self.remote
    }

    fn error_at_key(&self, key: &str) -> impl Fn(Error) -> Error {
        move |error| error.at(self.describe(key))
    }
}

impl<C: Cloud> Store for Bucket<C> {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(
            async move { self.remote.get(key, &request).await.map_err(self.error_at_key(key)) },
        )
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.store(key, request).await.map_err(self.error_at_key(key)) })
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        let sent = upload(self.for_write(), key, request);
        Box::pin(async move { sent.await.map_err(self.error_at_key(key)) })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.remove(key).await.map_err(self.error_at_key(key)) })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        self.remote.list(folder, request).map_err(self.error_at_key(folder)).boxed()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: true }
    }

    fn describe(&self, key: &str) -> String {
        format!("{}/{key}", self.remote.access.name)
    }

    fn custom_endpoint(&self, _: Private) -> Option<String> {
        self.is_custom.then(|| self.remote.cloud.url())
    }
}

impl<C> fmt::Debug for Bucket<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bucket").field(&self.remote.access.name).finish()
    }
}
