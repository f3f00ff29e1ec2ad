//! What differs between S3, GCS and Azure.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::client::HttpRequest;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use url::Url;

use super::connector::{Connector, Failure};
use super::service::{Attempts, Fault};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{StoreOptions, check_key, net};

/// One bucket of a cloud: where it is, how requests to it are signed, and what its refusals mean.
pub(super) trait Cloud: Send + Sync + 'static {
    const DIALECT: Dialect;

    /// The client that writes.
    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore>;

    /// The URL that keys are appended to. It has no trailing `/` and no secret.
    fn url(&self) -> String;

    fn sign(
        &self,
        request: &mut HttpRequest,
    ) -> impl Future<Output = object_store::Result<()>> + Send;

    /// Learns from a failure, and says whether the request should be made again.
    fn adapt(&self, failure: &Failure) -> bool;

    fn judge(&self, failure: &Failure) -> Fault;
}

/// The facts of a cloud's protocol.
pub(super) struct Dialect {
    /// The header that holds a put's note.
    pub note: &'static str,
    /// The header that holds an object's version, where that is not its ETag.
    pub generation: Option<&'static str>,
    pub has_suffix_ranges: bool,
    /// The query of every listing.
    pub listing: &'static [(&'static str, &'static str)],
    /// The parameter that continues a listing.
    pub page_token: &'static str,
    /// The vendor's own domains, where the conditions of writes are known to hold.
    pub domains: &'static [&'static str],
}

/// How a bucket is reached.
#[derive(Clone)]
pub(super) struct Access {
    /// The bucket in messages, as in `s3://bucket`.
    pub name: String,
    /// `None` stands for the vendor's own.
    pub endpoint: Option<Url>,
    pub connector: Connector,
    /// How long a step in a stream is tried again.
    pub patience: Duration,
}

impl Access {
    /// A `ca_bundle` replaces the system's roots of trust.
    pub fn new(
        name: String,
        endpoint: Option<Url>,
        options: &StoreOptions,
        ca_bundle: Option<PathBuf>,
    ) -> Access {
        let client = net::HttpClient::new(!endpoint.as_ref().is_some_and(net::is_loopback));
        let connector = Connector::new(client.trusting(ca_bundle)).with_patience(options.retry);
        let patience = options.retry.unwrap_or(Duration::from_secs(60));
        Access { name, endpoint, connector, patience }
    }

    /// How often a part of an upload, or a later page of a listing, is tried again.
    pub fn retries(&self) -> usize {
        // A wait lasts about four seconds.
        self.patience.as_secs().div_ceil(4) as usize
    }
}

/// The pauses between the attempts at a step in a stream.
pub(super) const BACKOFF: BackoffConfig = BackoffConfig {
    init_backoff: Duration::from_millis(100),
    max_backoff: Duration::from_secs(8),
    base: 5.0,
};

/// A client of `object_store` for each number of [`Attempts`].
pub(super) struct Clients<T> {
    once: Arc<T>,
    retrying: Arc<T>,
}

impl<T> Clients<T> {
    pub fn new(
        access: &Access,
        build: impl Fn(RetryConfig, Connector) -> object_store::Result<T>,
    ) -> Result<Clients<T>> {
        let build = |attempts, max_retries| {
            // The count ends the retries, since a time limit would include a slow first attempt.
            let retry_timeout = Duration::from_secs(1800);
            let retry = RetryConfig { max_retries, retry_timeout, backoff: BACKOFF };
            let client = build(retry, access.connector.with(attempts));
            client.map(Arc::new).map_err(|cause| Error::invalid(net::root_cause(&cause)))
        };
        Ok(Clients {
            once: build(Attempts::One, 0)?,
            retrying: build(Attempts::Many, access.retries())?,
        })
    }

    pub fn get(&self, attempts: Attempts) -> Arc<T> {
        Arc::clone(if attempts == Attempts::One { &self.once } else { &self.retrying })
    }
}

/// Splits `bucket/key`. The key is literal: `%20` is three characters.
pub(super) fn split_bucket(location: &str) -> Result<(&str, String)> {
    let (bucket, key) = location.split_once('/').unwrap_or((location, ""));
    let key = key.trim_end_matches('/');
    check_key(key).map(|()| (bucket, key.to_owned()))
}

pub(super) fn no_such(what: &str, name: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format_args!("the {what} `{name}` does not exist"))
}
