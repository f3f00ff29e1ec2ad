//! Google Cloud Storage, through its XML API.

mod credentials;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::{CredentialProvider, ObjectStore};
use url::Url;

use super::bucket::Bucket;
use super::cloud::{Access, Clients, Cloud, Dialect, no_such, split_bucket};
use super::configuration::{Environment, is_plain_name, parse_endpoint, variable};
use super::connector::{Connector, Failure};
use super::oauth::Tokens;
use super::service::{Attempts, Fault};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;
use crate::store::token::secret_header;
use crate::store::{Store, StoreOptions};

const GOOGLE: &str = "https://storage.googleapis.com";

/// The store for `bucket/key`, and that key.
pub(in crate::store) fn at(
    location: &str,
    options: &StoreOptions,
    environment: Environment<'_>,
) -> Result<(impl Store + use<>, String)> {
    let (bucket, key) = split_bucket(location)?;
    if !is_plain_name(bucket) {
        return Err(Error::invalid(
            "a GCS URL is gs://BUCKET/KEY, and a bucket's name has only letters, digits, `.`, `-` and `_`",
        ));
    }
    let emulator = variable(environment, &["STORAGE_EMULATOR_HOST"])
        .filter(|_| options.endpoint.is_none())
        .map(|host| if host.contains("://") { host } else { format!("http://{host}") });
    let tokens = credentials::choose(options, environment, emulator.is_some())?;
    let endpoint = options.endpoint.clone().or(emulator);
    let endpoint = endpoint.map(|text| parse_endpoint(&text, "the GCS endpoint")).transpose()?;
    let base = endpoint.as_ref().map_or(GOOGLE, Url::as_str).trim_end_matches('/').to_owned();
    let mut access = Access::new(format!("gs://{bucket}"), endpoint, options, None);
    access.connector = finishing(access.connector, options)?;

    let authorizer = Arc::new(Authorizer(tokens));
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(bucket)
        .with_base_url(&base)
        .with_credentials(authorizer.clone());
    let clients = Clients::new(&access, |retry, connector| {
        builder.clone().with_retry(retry).with_http_connector(connector).build()
    })?;
    let cloud = Gcs { url: format!("{base}/{bucket}"), bucket: bucket.into(), authorizer, clients };
    Ok((Bucket::new(cloud, access), key))
}

/// Gives each request what `object_store` has no setting for.
fn finishing(connector: Connector, options: &StoreOptions) -> Result<Connector> {
    let project = options.user_project.as_deref();
    let project =
        project.map(|name| secret_header(name, "the option `user_project`")).transpose()?;
    Ok(connector.finishing(move |headers| {
        // An anonymous put comes with an empty token.
        if headers.get(AUTHORIZATION).is_some_and(|value| value == "Bearer ") {
            headers.remove(AUTHORIZATION);
        }
        if let Some(project) = project.clone().filter(|_| headers.contains_key(AUTHORIZATION)) {
            headers.insert("x-goog-user-project", project);
        }
    }))
}

struct Gcs {
    url: String,
    bucket: String,
    authorizer: Arc<Authorizer>,
    clients: Clients<GoogleCloudStorage>,
}

/// Without tokens, requests are anonymous.
#[derive(Debug)]
struct Authorizer(Option<Arc<Tokens>>);

#[async_trait]
impl CredentialProvider for Authorizer {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let bearer = match &self.0 {
            Some(tokens) => tokens.secret().await?,
            None => String::new(),
        };
        Ok(Arc::new(GcpCredential { bearer }))
    }
}

impl Cloud for Gcs {
    const DIALECT: Dialect = Dialect {
        note: "x-goog-meta-hyperslab",
        generation: Some("x-goog-generation"),
        has_suffix_ranges: true,
        listing: &[("list-type", "2")],
        page_token: "continuation-token",
        domains: &[".googleapis.com"],
    };

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore> {
        self.clients.get(attempts)
    }

    fn url(&self) -> String {
        self.url.clone()
    }

    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if let Some(tokens) = &self.authorizer.0 {
            let header = secret_header(&format!("Bearer {}", tokens.secret().await?), "the token");
            request.headers_mut().insert(AUTHORIZATION, header.map_err(Failure::from)?);
        }
        Ok(())
    }

    fn adapt(&self, failure: &Failure) -> bool {
        self.authorizer.0.as_ref().is_some_and(|tokens| tokens.renew_after(failure))
    }

    fn judge(&self, failure: &Failure) -> Fault {
        let error = failure.error.clone();
        Fault::Other(match failure.status_and_code() {
            (_, Some("NoSuchBucket")) => no_such("bucket", &self.bucket),
            (404, None | Some("NoSuchKey" | "NotFound")) => return Fault::Absent(error),
            (_, Some("UserProjectMissing")) => error.with_kind(ErrorKind::PermissionDenied).advise(
                format_args!("the requester pays here; set {}", remedy::option("user_project")),
            ),
            (401 | 403, _) if self.authorizer.0.is_none() => {
                error.advise("the request was anonymous")
            }
            (403, None | Some("AccessDenied")) => error.advise(format_args!(
                "GCS also answers so for an absent key unless you have the permission \
                 storage.objects.list, in which case set {}",
                remedy::switch("forbidden_as_absent"),
            )),
            (401 | 403, _) => error.advise("check the credentials"),
            (429, _) => {
                error.marked(Mark::KeyRate).advise("GCS takes about one write a second to a key")
            }
            _ => error,
        })
    }
}
