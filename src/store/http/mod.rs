//! Any static HTTP host, for reading.

mod address;
mod body;
mod redirects;
mod reply;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::ControlFlow;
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
use self::redirects::{Redirects, Route, Target};
use self::reply::Response;
pub(super) use self::reply::{Answer, after_refused_range, interpret};
use super::continuation::{continued, missing};
use super::contract::*;
use super::key::check_key;
use super::messages::*;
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
            let ask = Ask { range: &asked, version: request.version.as_ref() };
            let Some(response) = self.send(key, url, ask).await? else {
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

    /// The final reply for a key. `None` means that its URL names a folder.
    async fn send(&self, key: &str, url: Uri, ask: Ask<'_>) -> Result<Option<Response>> {
        // A whole object costs one redirect either way, and so always gets the newest.
        if *ask.range != ByteRange::All {
            // The second route is that of whichever request first found the other one expired.
            for _ in 0..2 {
                let Some(route) = self.redirects.route(key) else { break };
                match Box::pin(self.send_by(&route, &url, ask)).await {
                    Ok(ControlFlow::Break(response)) => return Ok(response),
                    Ok(ControlFlow::Continue(())) => self.redirects.forget(key, &route),
                    Err(error) if error.wait().is_some() => return Err(error),
                    Err(error) => {
                        self.redirects.forget(key, &route);
                        return Err(error);
                    }
                }
            }
        }
        let (response, target) = self.follow(url, ask).await?;
        self.redirects.remember(key, target, status_of(&response));
        Ok(response)
    }

    /// Asks at the end of a route, or finds that end. It continues if the route leads nowhere now.
    async fn send_by(
        &self,
        route: &Route,
        url: &Uri,
        ask: Ask<'_>,
    ) -> Result<ControlFlow<Option<Response>>> {
        let mut own = None;
        let find = async {
            let (response, target) = self.follow(url.clone(), ask).await?;
            Ok::<_, Error>((target, status_of(own.insert(response))))
        };
        let (target, first_status) = route.get_or_try_init(|| find).await?;
        if let Some(response) = own {
            return Ok(ControlFlow::Break(response));
        }
        let response = self.send_to(target, ask).await?;
        let stands = match response.status().as_u16() {
            206 | 416 | 429 | 503 => true,
            _ if !target.is_redirected() => !is_redirect(&response),
            // An expired link may get any refusal, or a page to log in, and says nothing of the file.
            status => status == 200 && *first_status == StatusCode::OK,
        };
        if stands {
            return Ok(ControlFlow::Break(Some(response)));
        }
        reply::discard(response).await;
        Ok(ControlFlow::Continue(()))
    }

    /// Follows redirects to a final reply, and says where that came from.
    async fn follow(&self, url: Uri, ask: Ask<'_>) -> Result<(Option<Response>, Target)> {
        let mut target = Target::new(url);
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_to(&target, ask).await?;
            if !is_redirect(&response) {
                return Ok((Some(response), target));
            }
            let next = redirect_target(&target.url, response.headers().get(LOCATION));
            let next = next.ok_or_else(|| {
                net::status_error(response.status())
                    .advise("the redirect names no http or https URL")
            })?;
            // Behind a proxy, such a redirect may well name another scheme or port.
            let is_folder = next.path().strip_suffix('/') == Some(target.url.path());
            if !is_folder {
                target.move_to(next, response.headers());
            }
            Box::pin(reply::discard(response)).await;
            if is_folder {
                return Ok((None, target));
            }
        }
        Err(Error::new(ErrorKind::Io, format_args!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn send_to(&self, target: &Target, ask: Ask<'_>) -> Result<Response> {
        let mut headers = ask.headers()?;
        if target.at_first_origin && !self.headers.is_empty() {
            headers.extend(self.headers.clone());
        }
        match self.tokens.as_ref().filter(|_| target.at_first_origin) {
            Some(tokens) => Box::pin(self.send_with_token(&target.url, headers, tokens)).await,
            None => self.execute(&target.url, headers).await,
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

/// Which bytes are wanted, of which version.
#[derive(Clone, Copy)]
struct Ask<'a> {
    range: &'a ByteRange,
    version: Option<&'a Version>,
}

impl Ask<'_> {
    fn headers(self) -> Result<HeaderMap> {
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

fn is_redirect(response: &Response) -> bool {
    matches!(response.status().as_u16(), 301..=303 | 307 | 308)
}

fn status_of(response: &Option<Response>) -> StatusCode {
    response.as_ref().map_or(StatusCode::NOT_FOUND, Response::status)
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
