//! S3, and the services that speak its protocol.

mod credentials;
mod endpoints;
mod headers;
mod ini;
mod protection;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::HttpError;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use parking_lot::RwLock;
use url::Url;

use self::endpoints::Address;
use self::headers::AmzHeaders;
use self::settings::Settings;
use super::configuration::{Environment, is_plain_name};
use super::connector::{Connector, Failure};
use super::service::{Attempts, Fault, Objects, Page, Service, page_of};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;
use crate::store::{Store, StoreOptions, check_key, net};

/// The store for `bucket/key`, and that key. The key is literal: `%20` is three characters.
pub(in crate::store) fn at(
    location: &str,
    options: &StoreOptions,
    environment: Environment<'_>,
) -> Result<(impl Store + use<>, String)> {
    let (bucket, key) = location.split_once('/').unwrap_or((location, ""));
    if !is_plain_name(bucket) {
        return Err(Error::invalid(
            "an S3 URL is s3://BUCKET/KEY, and a bucket's name has only letters, digits, `.`, `-` and `_`",
        ));
    }
    let key = key.trim_end_matches('/');
    check_key(key)?;
    let service = S3::new(bucket, &Settings::new(options, environment))?;
    Ok((Objects(Arc::new(service)), key.to_owned()))
}

struct S3 {
    bucket: String,
    endpoint: Option<Url>,
    anonymous: bool,
    template: Template,
    clients: RwLock<Clients>,
}

/// Everything but the region, which a reply may correct.
struct Template {
    builder: AmazonS3Builder,
    address: Address,
    connector: Connector,
    headers: Option<Arc<AmzHeaders>>,
    /// How often a part of an upload, or a later page of a listing, is tried again.
    retries: usize,
}

struct Clients {
    region: String,
    once: Arc<AmazonS3>,
    retrying: Arc<AmazonS3>,
}

impl Template {
    fn clients(&self, region: String) -> Result<Clients> {
        let url = self.address.bucket_url(&region)?;
        let build = |attempts, max_retries| {
            // The count ends the retries, since a time limit would include a slow first attempt.
            let backoff = BackoffConfig {
                base: 5.0,
                max_backoff: Duration::from_secs(8),
                ..Default::default()
            };
            let retry =
                RetryConfig { max_retries, retry_timeout: Duration::from_secs(1800), backoff };
            let builder = self.builder.clone().with_region(&region).with_endpoint(&url);
            let connector = self.connector.with(attempts).with_bucket(&url);
            let builder = match &self.headers {
                Some(headers) => builder.with_http_connector(headers.before(connector, &region)),
                None => builder.with_http_connector(connector),
            };
            let client = builder.with_retry(retry).build();
            client.map(Arc::new).map_err(|cause| Error::invalid(net::root_cause(&cause)))
        };
        Ok(Clients {
            once: build(Attempts::One, 0)?,
            retrying: build(Attempts::Many, self.retries)?,
            region,
        })
    }
}

impl S3 {
    fn new(bucket: &str, settings: &Settings<'_>) -> Result<S3> {
        let options = settings.options;
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            // This makes the endpoint the bucket's own URL, of whichever style.
            .with_virtual_hosted_style_request(true)
            .with_unsigned_payload(!options.sign_payload)
            .with_request_payer(options.requester_pays)
            .with_disable_bulk_delete(true);
        builder = protection::configure(builder, options)?;
        let endpoint = settings.s3_endpoint()?;
        let address = Address::new(bucket, endpoint.clone(), settings)?;
        let credentials = credentials::choose(settings)?;
        let headers = AmzHeaders::new(options, credentials.clone())?;
        builder = match credentials {
            Some(provider) => builder.with_credentials(provider),
            None => builder.with_skip_signature(true),
        };
        let client = net::HttpClient::new(!endpoint.as_ref().is_some_and(net::is_loopback));
        let connector =
            Connector::new(client.trusting(settings.ca_bundle())).with_patience(options.retry);
        // A wait lasts about four seconds.
        let retries = options.retry.map_or(15, |time| time.as_secs().div_ceil(4) as usize);
        let template = Template { builder, address, connector, headers, retries };
        let clients = RwLock::new(template.clients(settings.region()?)?);
        Ok(S3 {
            bucket: bucket.to_owned(),
            endpoint,
            anonymous: options.anonymous,
            template,
            clients,
        })
    }

    fn s3_client(&self, attempts: Attempts) -> Arc<AmazonS3> {
        let clients = self.clients.read();
        Arc::clone(if attempts == Attempts::One { &clients.once } else { &clients.retrying })
    }

    fn judge(&self, failure: &Failure) -> Fault {
        let error = failure.error.clone();
        let status = failure.status.map_or(0, |status| status.as_u16());
        Fault::Other(match (status, failure.code.as_deref()) {
            (_, Some("NoSuchBucket")) => Error::new(
                ErrorKind::InvalidInput,
                format_args!("the bucket `{}` does not exist", self.bucket),
            ),
            (_, Some("RequestTimeTooSkewed")) => error.advise(
                "this machine's clock is too far from the service's; set it right, as with NTP",
            ),
            (_, Some("InvalidObjectState")) => error.advise(
                "the object is archived, as in Glacier; restore it with `aws s3api restore-object`",
            ),
            (404, None | Some("NoSuchKey" | "NotFound")) => return Fault::Absent(error),
            (416, _) => return Fault::MaybeRange(error),
            (403, None | Some("AccessDenied")) => error.advise(format_args!(
                "{}S3 also answers so for an absent key unless you have the permission \
                 s3:ListBucket, in which case set {}",
                if self.anonymous { "the request was anonymous; " } else { "" },
                remedy::switch("forbidden_as_absent"),
            )),
            (401 | 403, _) => error.advise("check the credentials"),
            (301 | 307, _) | (_, Some("IllegalLocationConstraintException")) => {
                error.advise(format_args!(
                    "check {} and {}",
                    remedy::option("region"),
                    remedy::option("endpoint")
                ))
            }
            _ => match &self.endpoint {
                Some(url) if error.is(Mark::Unreachable) => {
                    error.advise(format_args!("the endpoint is {url}"))
                }
                _ => error,
            },
        })
    }
}

impl Service for S3 {
    const KEEPS_NOTES: bool = true;

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore> {
        self.s3_client(attempts)
    }

    async fn page(
        &self,
        folder: &Path,
        recursive: bool,
        page_token: Option<String>,
    ) -> object_store::Result<(Page, Option<String>)> {
        let client =
            self.s3_client(if page_token.is_some() { Attempts::Many } else { Attempts::One });
        let prefix = (!folder.as_ref().is_empty()).then(|| format!("{folder}/"));
        let delimiter = (!recursive).then(|| "/".into());
        let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
        let page = client.list_paginated(prefix.as_deref(), options).await?;
        Ok((page_of(page.result), page.page_token.filter(|token| !token.is_empty())))
    }

    fn adapt(&self, error: &object_store::Error) -> bool {
        let Some(Failure { region: Some(region), .. }) = net::find(error) else { return false };
        let mut clients = self.clients.write();
        clients.region == *region
            || self.template.clients(region.clone()).map(|moved| *clients = moved).is_ok()
    }

    fn explain(&self, error: &object_store::Error) -> Fault {
        if let Some(failure) = net::find(error) {
            self.judge(failure)
        } else if net::find::<HttpError>(error).is_some() {
            Fault::Other(net::transport_error(error))
        } else {
            let cause = net::root_cause(error);
            Fault::MaybeRange(Error::new(ErrorKind::Io, cause).context("unexpected reply"))
        }
    }

    fn describe(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }
}

impl fmt::Debug for S3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3").field("bucket", &self.bucket).finish_non_exhaustive()
    }
}
