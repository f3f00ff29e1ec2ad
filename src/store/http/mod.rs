//! Any static HTTP host, for reading.

mod address;
mod body;
mod reply;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, IF_MATCH, LOCATION, RANGE};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use object_store::client::HttpRequestBody;
use percent_encoding::percent_decode_str;
use url::Url;

use self::address::Address;
use self::reply::Response;
pub(super) use self::reply::{Answer, after_refused_range, interpret};
use super::continuation::{continued, missing};
use super::contract::*;
use super::key::check_key;
use super::messages::*;
use super::redirects::{Link, Redirected, Redirects};
use super::token::{TokenCache, secret_header};
use super::{StoreOptions, net};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;

pub(super) const MAX_REDIRECTS: usize = 10;
/// The pauses in which a file that has just changed comes to rest.
const SETTLING_PAUSES: [Duration; 2] = [Duration::from_secs(1); 2];

pub(super) struct HttpStore(Arc<Site>);

/// A body that is continued outlives the call for it, and so shares this.
struct Site {
    client: net::HttpClient,
    address: Address,
    /// The caller's headers. Like the tokens, they go to the first origin only.
    headers: HeaderMap,
    tokens: Option<TokenCache>,
    redirects: Redirects,
}

impl HttpStore {
    /// The store that holds `url`, and its key there.
    pub fn at(url: Url, options: &StoreOptions) -> Result<(HttpStore, String)> {
        let mut headers = options.headers.clone();
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or(""));
            let pair = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
            let basic = secret_header(&format!("Basic {pair}"), "the password")?;
            headers.entry(AUTHORIZATION).or_insert(basic);
        }
        let client = net::HttpClient::new(!net::is_loopback(&url));
        let tokens = options.tokens.clone().map(TokenCache::new);
        let address = Address::new(url);
        let key = address.home.clone();
        let site = Site { client, address, headers, tokens, redirects: Redirects::default() };
        Ok((HttpStore(Arc::new(site)), key))
    }

    async fn fetch_all(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        let Some(object) = self.0.fetch(key, request).await? else { return Ok(None) };
        let Some(rest) = missing(&object, request) else { return Ok(Some(object)) };
        let shared = (self.0.clone(), Arc::<str>::from(key));
        Ok(Some(continued(object, rest, request, move |request| {
            let (site, key) = shared.clone();
            async move { site.fetch(&key, &request).await }
        })))
    }
}

impl Site {
    async fn fetch(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        check_key(key)?;
        // An answer that cannot be used leads to a plainer question, and at last to one for the
        // whole object, which is never put off.
        let (mut asked, mut pauses) = (request.range.clone(), SETTLING_PAUSES.into_iter());
        loop {
            let url = parse(self.address.url(key))?;
            if url.path() == "/" {
                return request.absent();
            }
            let ask = Ask { site: self, url, range: &asked, version: request.version.as_ref() };
            // A whole object costs one redirect either way, and the first byte is asked for to learn
            // the version, so both get the newest.
            let wants_newest = asked == ByteRange::All
                || (asked == reply::FIRST_BYTE && request.version.is_none());
            let Some(response) = self.redirects.send(key, &ask, !wants_newest).await? else {
                return request.absent();
            };
            // A single file is too large to fetch whole, so its ranges wait until they cannot mix.
            if reply::is_settling(&response, request)
                && let Some(pause) = pauses.next()
            {
                drop(response);
                Box::pin(tokio::time::sleep(pause)).await;
                continue;
            }
            match interpret(response, &asked, request).await? {
                Answer::Found(object) => return Ok(Some(object)),
                Answer::Absent => return request.absent(),
                Answer::AskFor(range) => asked = range,
            }
        }
    }

    async fn send_with_token(
        &self,
        url: &Uri,
        mut headers: HeaderMap,
        tokens: &TokenCache,
    ) -> Result<Response> {
        let bearer = tokens.get(None).await?;
        headers.insert(AUTHORIZATION, bearer.header.clone());
        let response = self.execute(url, headers.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        reply::discard(response).await;
        headers.insert(AUTHORIZATION, tokens.get(Some(&bearer)).await?.header.clone());
        self.execute(url, headers).await
    }

    fn execute(&self, url: &Uri, headers: HeaderMap) -> impl Future<Output = Result<Response>> {
        let mut request = Request::new(HttpRequestBody::empty());
        (*request.uri_mut(), *request.headers_mut()) = (url.clone(), headers);
        self.client.send(request)
    }
}

fn parse(url: String) -> Result<Uri> {
    Uri::try_from(url).map_err(|cause| Error::invalid(cause).context("invalid URL"))
}

/// A request for some bytes of some version.
struct Ask<'a> {
    site: &'a Site,
    url: Uri,
    range: &'a ByteRange,
    version: Option<&'a Version>,
}

impl Redirected for Ask<'_> {
    /// `None` means that the URL names a folder.
    type Outcome = Result<Option<Response>>;

    async fn follow(&self) -> (Self::Outcome, Option<Link>) {
        let mut link = None;
        (self.walk(&mut link).await, link)
    }

    async fn send_to(&self, link: &Link) -> Self::Outcome {
        self.send(&link.url, link.takes_secrets).await.map(Some)
    }

    fn status(outcome: &Self::Outcome) -> Result<StatusCode, &Error> {
        Ok(outcome.as_ref()?.as_ref().map_or(StatusCode::NOT_FOUND, Response::status))
    }
}

impl Ask<'_> {
    /// Follows redirects to a final reply, and keeps `link` at the latest.
    async fn walk(&self, link: &mut Option<Link>) -> Result<Option<Response>> {
        for _ in 0..=MAX_REDIRECTS {
            let (url, takes_secrets) =
                link.as_ref().map_or((&self.url, true), |link| (&link.url, link.takes_secrets));
            let response = self.send(url, takes_secrets).await?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(Some(response));
            }
            let next = redirect_target(url, response.headers().get(LOCATION)).ok_or_else(|| {
                net::status_error(response.status())
                    .advise("the redirect names no http or https URL")
            })?;
            // Behind a proxy, such a redirect may well name another scheme or port.
            let is_folder = next.path().strip_suffix('/') == Some(url.path());
            let is_trusted = (next.scheme(), next.authority()) == (url.scheme(), url.authority());
            *link = (!is_folder)
                .then(|| Link::after(link.as_ref(), next, is_trusted, response.headers()));
            Box::pin(reply::discard(response)).await;
            if is_folder {
                return Ok(None);
            }
        }
        Err(Error::new(ErrorKind::Io, format_args!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn send(&self, url: &Uri, takes_secrets: bool) -> Result<Response> {
        let (site, mut headers) = (self.site, self.headers()?);
        if takes_secrets && !site.headers.is_empty() {
            headers.extend(site.headers.clone());
        }
        match site.tokens.as_ref().filter(|_| takes_secrets) {
            Some(tokens) => Box::pin(site.send_with_token(url, headers, tokens)).await,
            None => site.execute(url, headers).await,
        }
    }

    fn headers(&self) -> Result<HeaderMap> {
        let value = |text: &str| HeaderValue::from_str(text).map_err(Error::invalid);
        let mut headers = HeaderMap::with_capacity(4);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(self.range.header().map(|range| (RANGE, range)));
        if let Some(version) = self.version.filter(|version| !version.is_weak()) {
            headers.insert(IF_MATCH, value(version.as_str())?);
        }
        Ok(headers)
    }
}

/// Where a redirect from `url` leads, if that is an http or https URL.
pub(super) fn redirect_target(url: &Uri, location: Option<&HeaderValue>) -> Option<Uri> {
    let location = str::from_utf8(location?.as_bytes()).ok()?;
    let target = Url::parse(&url.to_string()).ok()?.join(location).ok()?;
    let is_http = matches!(target.scheme(), "http" | "https");
    parse(address::bare(target).into()).ok().filter(|_| is_http)
}

impl Store for HttpStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let explain = |error: Error| match error.is(Mark::Forbidden) {
                true => error.advise(format_args!(
                    "if the host answers so for absent keys, set {}",
                    remedy::switch("forbidden_as_absent")
                )),
                false => error,
            };
            self.fetch_all(key, &request)
                .await
                .map_err(|error| explain(error).at(self.describe(key)))
        })
    }

    fn describe(&self, key: &str) -> String {
        self.0.address.describe(key)
    }
}

impl fmt::Debug for HttpStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpStore").field(&self.describe("")).finish()
    }
}
