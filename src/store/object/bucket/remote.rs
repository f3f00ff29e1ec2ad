//! Sends requests to a bucket, and explains their failures.

use std::sync::Arc;

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use object_store::ObjectStore;
use object_store::client::{HttpError, HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, ErrorKind, Mark, Result};
use crate::store::net;
use crate::store::object::cloud::{Access, Cloud};
use crate::store::object::connector::Failure;
use crate::store::object::service::{Attempts, Fault, Service};
use crate::store::redirects::Redirects;

/// Signatures cover a URL in which all else is escaped.
pub(super) const IN_QUERY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(super) struct Remote<C> {
    pub cloud: C,
    pub access: Access,
    pub redirects: Redirects,
}

/// A URL, or what follows the bucket's own. That one may change with the region.
pub(super) enum Target {
    InBucket(String),
    Redirect { url: String, is_signed: bool },
}

impl<C: Cloud> Remote<C> {
    pub fn object_url(&self, key: &str) -> Target {
        Target::InBucket(format!("/{}", utf8_percent_encode(key, IN_PATH)))
    }

    pub fn url_of(&self, target: &Target) -> String {
        match target {
            Target::InBucket(rest) => self.cloud.url() + rest,
            Target::Redirect { url, .. } => url.clone(),
        }
    }

    /// Gives the reply to a request with no body, if it is a success.
    pub async fn send(
        &self,
        method: Method,
        target: &Target,
        headers: &HeaderMap,
    ) -> Result<Response<net::Body>, Fault> {
        self.exchange(method, target, headers).await.map_err(|failure| self.judge(&failure))
    }

    pub async fn exchange(
        &self,
        method: Method,
        target: &Target,
        headers: &HeaderMap,
    ) -> Result<Response<net::Body>, Failure> {
        let mut may_adapt = true;
        loop {
            let request = self.request(method.clone(), target, headers.clone()).await?;
            match self.access.connector.exchange(request).await {
                Err(failure) if may_adapt && self.cloud.adapt(&failure) => may_adapt = false,
                outcome => return outcome,
            }
        }
    }

    async fn request(
        &self,
        method: Method,
        target: &Target,
        headers: HeaderMap,
    ) -> Result<HttpRequest> {
        let request = Request::builder().method(method).uri(self.url_of(target));
        let mut request = request.body(HttpRequestBody::empty()).map_err(Error::invalid)?;
        *request.headers_mut() = headers;
        if !matches!(target, Target::Redirect { is_signed: false, .. }) {
            self.cloud.sign(&mut request).await.map_err(|error| self.explain(&error))?;
        }
        // Proxies rewrite this header, so it is not signed.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(request)
    }

    pub fn judge(&self, failure: &Failure) -> Fault {
        let error = failure.error.clone();
        match (failure.status.map(|status| status.as_u16()), &self.access.endpoint) {
            (Some(410), _) => Fault::Absent(error),
            (Some(416), _) => Fault::MaybeRange(error),
            (Some(_), _) => self.cloud.judge(failure),
            (None, Some(url)) if error.is(Mark::Unreachable) => {
                Fault::Other(error.advise(format_args!("the endpoint is {url}")))
            }
            (None, _) => Fault::Other(error),
        }
    }
}

impl<C: Cloud> Service for Remote<C> {
    const KEEPS_NOTES: bool = true;

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore> {
        self.cloud.client(attempts)
    }

    fn adapt(&self, error: &object_store::Error) -> bool {
        net::find(error).is_some_and(|failure| self.cloud.adapt(failure))
    }

    fn explain(&self, error: &object_store::Error) -> Fault {
        if let Some(failure) = net::find(error) {
            self.judge(failure)
        } else if net::find::<HttpError>(error).is_some() {
            Fault::Other(net::transport_error(error))
        } else {
            let cause = net::root_cause(error);
            Fault::Other(Error::new(ErrorKind::Io, cause).context("unexpected reply"))
        }
    }
}
