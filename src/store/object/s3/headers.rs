//! Sends the options `header.x-amz-…` with the requests that S3 takes them on.
//!
//! `object_store` would put them on gets and parts too, which S3 refuses. So they are added beneath
//! it, and the request is signed again.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, Method};
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::error::{Error, Result};
use crate::store::StoreOptions;
use crate::store::object::connector::Connector;

/// Headers that follow from a request or a key, by how their names go on, with what sets them.
const RESERVED: [(&str, &str); 7] = [
    ("checksum-", "the option `checksum_algorithm`"),
    ("sdk-checksum-", "the option `checksum_algorithm`"),
    ("server-side-encryption-customer-", "the option `sse_customer_key`"),
    ("security-token", "the option `session_token`"),
    ("content-sha256", "the option `sign_payload`"),
    ("date", "hyperslab"),
    ("meta-hyperslab", "hyperslab"),
];

#[derive(Debug)]
pub(super) struct AmzHeaders {
    headers: HeaderMap,
    credentials: Option<AwsCredentialProvider>,
}

impl AmzHeaders {
    /// Other headers are for HTTP hosts, and may be their secrets.
    pub fn new(
        options: &StoreOptions,
        credentials: Option<AwsCredentialProvider>,
    ) -> Result<Option<Arc<AmzHeaders>>> {
        let mut headers = HeaderMap::new();
        for (name, value) in &options.headers {
            let Some(rest) = name.as_str().strip_prefix("x-amz-") else { continue };
            if let Some((_, owner)) = RESERVED.iter().find(|(start, _)| rest.starts_with(start)) {
                return Err(Error::invalid(format_args!("the header `{name}` is set by {owner}")));
            }
            headers.insert(name, value.clone());
        }
        Ok((!headers.is_empty()).then(|| Arc::new(AmzHeaders { headers, credentials })))
    }

    pub fn before(self: &Arc<Self>, next: Connector, region: &str) -> impl HttpConnector + use<> {
        Adding { headers: self.clone(), region: region.into(), next }
    }

    /// The headers that go with a request.
    pub fn due(&self, request: &HttpRequest) -> HeaderMap {
        // A put, or the start of an upload. Its parts and its end name it by `uploadId`.
        let creates = matches!(*request.method(), Method::PUT | Method::POST)
            && !request.uri().query().is_some_and(|query| query.contains("uploadId="));
        let is_general = |name: &HeaderName| {
            matches!(name.as_str(), "x-amz-expected-bucket-owner" | "x-amz-request-payer")
        };
        let due = self.headers.iter().filter(|(name, _)| creates || is_general(name));
        due.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    async fn add(&self, request: &mut HttpRequest, region: &str) -> object_store::Result<()> {
        let due = self.due(request);
        let credentials = self.credentials.as_ref().filter(|_| !due.is_empty());
        request.headers_mut().extend(due);
        let Some(credentials) = credentials else { return Ok(()) };
        let (credential, digest) = (credentials.get_credential().await?, payload_digest(request));
        request.headers_mut().remove(AUTHORIZATION);
        AwsAuthorizer::new(&credential, "s3", region)
            .with_sign_payload(digest.is_some())
            .try_authorize(request, digest.as_deref())
    }
}

/// The SHA-256 of the body, if the first signature covered it.
fn payload_digest(request: &HttpRequest) -> Option<Vec<u8>> {
    let digits = request.headers().get("x-amz-content-sha256")?.as_bytes();
    digits.chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

#[derive(Clone, Debug)]
struct Adding {
    headers: Arc<AmzHeaders>,
    region: Arc<str>,
    next: Connector,
}

impl HttpConnector for Adding {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Adding {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let added = self.headers.add(&mut request, &self.region).await;
        added.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?;
        self.next.call(request).await
    }
}
