//! S3, and the services that speak its protocol.

mod credentials;
mod endpoints;
mod headers;
mod ini;
mod protection;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http::{HeaderMap, Method};
use object_store::ObjectStore;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer};
use object_store::client::HttpRequest;
use parking_lot::RwLock;

use self::endpoints::Address;
use self::headers::AmzHeaders;
use self::settings::Settings;
use super::bucket::Bucket;
use super::cloud::{Access, Clients, Cloud, Dialect, no_such, split_bucket};
use super::configuration::{Environment, is_plain_name};
use super::connector::Failure;
use super::service::{Attempts, Fault};
use crate::error::{Error, Result};
use crate::remedy;
use crate::store::{Store, StoreOptions};

/// The store for `bucket/key`, and that key.
pub(in crate::store) fn at(
    location: &str,
    options: &StoreOptions,
    environment: Environment<'_>,
) -> Result<(impl Store + use<>, String)> {
    let (bucket, key) = split_bucket(location)?;
    // Ceph's `tenant:bucket` must not be `host:port`, nor the start of `user:pass/word@bucket`.
    let is_tenants = bucket.split_once(':').is_some_and(|(tenant, name)| {
        [tenant, name].into_iter().all(is_plain_name)
            && name.parse::<u16>().is_err()
            && !key.contains('@')
    });
    if !is_tenants && !is_plain_name(bucket) {
        return Err(Error::invalid(
            "an S3 URL is s3://BUCKET/KEY, and a bucket's name has only letters, digits, `.`, `-` and `_`",
        )
        .advise(format_args!("a host goes in {}", remedy::option("endpoint"))));
    }
    let cloud = S3::new(bucket, &Settings::new(options, environment))?;
    let access = cloud.template.access.clone();
    Ok((Bucket::new(cloud, access), key))
}

struct S3 {
    bucket: String,
    options: StoreOptions,
    /// What a read needs of the customer's encryption key.
    key_headers: HeaderMap,
    template: Template,
    regional: RwLock<Arc<Regional>>,
}

/// Everything but the region, which a reply may correct.
struct Template {
    builder: AmazonS3Builder,
    address: Address,
    access: Access,
    headers: Option<Arc<AmzHeaders>>,
}

struct Regional {
    region: String,
    /// The bucket's URL.
    url: String,
    clients: Clients<AmazonS3>,
}

impl Template {
    fn in_region(&self, region: String) -> Result<Arc<Regional>> {
        let url = self.address.bucket_url(&region)?;
        let clients = Clients::new(&self.access, |retry, connector| {
            let builder = self.builder.clone().with_region(&region).with_endpoint(&url);
            let builder = match &self.headers {
                Some(headers) => builder.with_http_connector(headers.before(connector, &region)),
                None => builder.with_http_connector(connector),
            };
            builder.with_retry(retry).build()
        })?;
        Ok(Arc::new(Regional { region, url, clients }))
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
            .with_request_payer(options.requester_pays);
        builder = protection::configure(builder, options)?;
        let endpoint = settings.s3_endpoint()?;
        let address = Address::new(bucket, endpoint.clone(), settings)?;
        let credentials = credentials::choose(settings)?;
        let headers = AmzHeaders::new(options, credentials.clone())?;
        builder = match credentials {
            Some(provider) => builder.with_credentials(provider),
            None => builder.with_skip_signature(true),
        };
        let name = format!("s3://{bucket}");
        let mut access = Access::new(name, endpoint, options, settings.ca_bundle());
        let region = settings.region()?;
        access.connector = access.connector.with_bucket(&address.bucket_url(&region)?);
        let template = Template { builder, address, access, headers };
        let regional = RwLock::new(template.in_region(region)?);
        let key_headers = protection::key_headers(options)?;
        Ok(S3 {
            bucket: bucket.to_owned(),
            options: options.clone(),
            key_headers,
            template,
            regional,
        })
    }
}

impl Cloud for S3 {
    const DIALECT: Dialect = Dialect {
        note: "x-amz-meta-hyperslab",
        generation: None,
        has_suffix_ranges: true,
        listing: &[("list-type", "2")],
        page_token: "continuation-token",
        domains: &[".amazonaws.com", ".amazonaws.com.cn"],
    };

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore> {
        self.regional.read().clients.get(attempts)
    }

    fn url(&self) -> String {
        self.regional.read().url.clone()
    }

    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        let due = self.template.headers.as_ref().map(|headers| headers.due(request));
        request.headers_mut().extend(due.unwrap_or_default());
        if request.method() == Method::GET && request.uri().query().is_none() {
            request.headers_mut().extend(self.key_headers.clone());
        }
        if self.options.anonymous {
            return Ok(());
        }
        let regional = self.regional.read().clone();
        let credential = regional.clients.get(Attempts::One).credentials().get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &regional.region)
            .with_sign_payload(self.options.sign_payload)
            .with_request_payer(self.options.requester_pays)
            .try_authorize(request, None)
    }

    fn adapt(&self, failure: &Failure) -> bool {
        let Some(region) = &failure.region else { return false };
        let mut regional = self.regional.write();
        regional.region == *region
            || self.template.in_region(region.clone()).map(|moved| *regional = moved).is_ok()
    }

    fn judge(&self, failure: &Failure) -> Fault {
        let error = failure.error.clone();
        Fault::Other(match failure.status_and_code() {
            (_, Some("NoSuchBucket")) => no_such("bucket", &self.bucket),
            (_, Some("RequestTimeTooSkewed")) => error.advise(
                "this machine's clock is too far from the service's; set it right, as with NTP",
            ),
            (_, Some("InvalidObjectState")) => error.advise(
                "the object is archived, as in Glacier; restore it with `aws s3api restore-object`",
            ),
            (404, None | Some("NoSuchKey" | "NotFound")) => return Fault::Absent(error),
            (403, None | Some("AccessDenied")) => error.advise(format_args!(
                "{}S3 also answers so for an absent key unless you have the permission \
                 s3:ListBucket, in which case set {}",
                if self.options.anonymous { "the request was anonymous; " } else { "" },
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
            _ => error,
        })
    }
}
