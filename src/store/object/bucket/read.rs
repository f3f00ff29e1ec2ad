//! Reads an object, with all the tolerance of the HTTP store.

use std::sync::Arc;

use http::header::{ETAG, RANGE};
use http::{HeaderMap, Method, Response, StatusCode, Uri};

use super::remote::{Remote, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::store::continuation::{continued, missing};
use crate::store::http::{Answer, MAX_REDIRECTS, after_refused_range, interpret, redirect_target};
use crate::store::messages::*;
use crate::store::net;
use crate::store::object::cloud::Cloud;
use crate::store::object::connector::Failure;
use crate::store::object::encoding::{encode_version, object_path};
use crate::store::object::service::Fault;
use crate::store::redirects::{Link, Redirected};

/// How often an object may change its size between the requests for its end.
const RESIZES: usize = 4;

impl<C: Cloud> Remote<C> {
    pub async fn get(self: &Arc<Self>, key: &str, request: &Get) -> Result<Option<Object>> {
        let found = match request.range {
            ByteRange::Suffix(_) if !C::DIALECT.has_suffix_ranges => {
                Box::pin(self.fetch_end(key, request)).await?
            }
            _ => self.fetch(key, request).await?,
        };
        let Some(object) = found else { return Ok(None) };
        let Some(rest) = missing(&object, request) else { return Ok(Some(object)) };
        let shared = (self.clone(), Arc::<str>::from(key));
        Ok(Some(continued(object, rest, request, move |request| {
            let (remote, key) = shared.clone();
            async move { remote.fetch(&key, &request).await }
        })))
    }

    /// Learns the size, and asks for the range that it implies. That reply tells the size again.
    async fn fetch_end(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        let mut asked = 0..1;
        for _ in 0..=RESIZES {
            let bounded = Get { range: ByteRange::Bounded(asked), ..request.clone() };
            let Some(object) = self.fetch(key, &bounded).await? else { return Ok(None) };
            let Some(size) = object.size.filter(|_| object.range.is_some()) else {
                return Ok(Some(object));
            };
            asked = request.range.within(size);
            if asked == bounded.range.within(size) {
                return Ok(Some(object));
            } else if asked.is_empty() {
                asked = 0..1;
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "the object keeps changing its size"))
    }

    /// The reply's version is checked here, and not by `If-Match`, which some services always fail.
    pub async fn fetch(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        if key.is_empty() {
            return request.absent();
        }
        object_path(key)?;
        let mut asked = request.range.clone();
        loop {
            let headers = HeaderMap::from_iter(asked.header().map(|value| (RANGE, value)));
            let ask = Ask { remote: self, key, headers };
            // Others may write here, so only a read that names its version takes an old link.
            let outcome = self.redirects.send(key, &ask, request.version.is_some()).await;
            let mut response = match outcome.map_err(|failure| self.judge(&failure)) {
                Ok(response) if is_directory(response.headers()) => return request.absent(),
                Ok(response) => response,
                Err(Fault::Absent(_)) => return request.absent(),
                Err(Fault::MaybeRange(error)) => {
                    asked = after_refused_range(&asked).ok_or(error)?;
                    continue;
                }
                Err(Fault::Other(error)) => return Err(error),
            };
            let text = |name: &str| response.headers().get(name)?.to_str().ok();
            let note = text(C::DIALECT.note).map(str::to_owned);
            let version = match C::DIALECT.generation.and_then(text) {
                Some(generation) => encode_version(None, Some(generation)),
                None => encode_version(text(ETAG.as_str()), None).filter(|tag| !tag.is_weak()),
            };
            if let Some(version) = version {
                response.extensions_mut().insert(version);
            }
            match interpret(response, &asked, request).await? {
                Answer::Found(object) => return Ok(Some(Object { note, ..object })),
                Answer::Absent => return request.absent(),
                Answer::AskFor(range) => asked = range,
            }
        }
    }
}

/// A request for some bytes of an object.
struct Ask<'a, C> {
    remote: &'a Remote<C>,
    key: &'a str,
    headers: HeaderMap,
}

fn target_of(link: &Link) -> Target {
    Target::Redirect { url: link.url.to_string(), is_signed: link.takes_secrets }
}

impl<C: Cloud> Redirected for Ask<'_, C> {
    type Outcome = Result<Response<net::Body>, Failure>;

    /// Only the bucket's origin gets a signature, and not on a signed link.
    async fn follow(&self) -> (Self::Outcome, Option<Link>) {
        let mut link = None;
        for _ in 0..=MAX_REDIRECTS {
            let target = link.as_ref().map_or_else(|| self.remote.object_url(self.key), target_of);
            let failure = match self.remote.exchange(Method::GET, &target, &self.headers).await {
                Ok(response) => return (Ok(response), link),
                Err(failure) => failure,
            };
            let from = self.remote.url_of(&target).parse::<Uri>().ok();
            let next = |from| Some((redirect_target(&from, failure.location.as_ref())?, from));
            let Some((to, from)) = from.and_then(next) else { return (Err(failure), link) };
            let is_trusted = (to.scheme(), to.authority(), to.query())
                == (from.scheme(), from.authority(), None);
            link = Some(Link::after(link.as_ref(), to, is_trusted, &HeaderMap::new()));
        }
        let problem = format!("more than {MAX_REDIRECTS} redirects");
        (Err(Error::new(ErrorKind::Io, problem).into()), None)
    }

    async fn send_to(&self, link: &Link) -> Self::Outcome {
        self.remote.exchange(Method::GET, &target_of(link), &self.headers).await
    }

    fn status(outcome: &Self::Outcome) -> Result<StatusCode, &Error> {
        outcome
            .as_ref()
            .map(Response::status)
            .or_else(|failure| failure.status.ok_or(&failure.error))
    }
}

/// Azure serves a directory as an empty blob.
fn is_directory(headers: &HeaderMap) -> bool {
    let is = |name, value: &str| {
        headers.get(name).is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
    };
    is("x-ms-resource-type", "directory") || is("x-ms-meta-hdi_isfolder", "true")
}
