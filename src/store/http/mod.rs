//! Any static HTTP host, for reading.

mod address;
mod body;
mod reply;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, IF_MATCH, LOCATION, RANGE};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use object_store::client::HttpRequestBody;
use percent_encoding::percent_decode_str;
use url::Url;

use self::address::Address;
use self::reply::{Answer, Response};
use super::contract::*;
use super::key::check_key;
use super::messages::*;
use super::token::{TokenCache, secret_header};
use super::{StoreOptions, net};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;

const MAX_REDIRECTS: usize = 10;
/// The pauses in which a file that has just changed comes to rest.
const SETTLING_PAUSES: [Duration; 2] = [Duration::from_secs(1); 2];

pub(super) struct HttpStore {
    client: net::HttpClient,
    address: Address,
    /// The caller's headers. Like the tokens, they go to the first origin only.
    headers: HeaderMap,
    tokens: Option<TokenCache>,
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
        Ok((HttpStore { client, address, headers, tokens }, key))
    }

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
            let Some(response) = self.send(url, || conditions(&asked, request)).await? else {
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
            match reply::interpret(response, &asked, request).await? {
                Answer::Found(object) => return Ok(Some(object)),
                Answer::Absent => return request.absent(),
                Answer::AskFor(range) => asked = range,
            }
        }
    }

    /// Follows redirects to a final reply. `None` means that the URL names a folder.
    async fn send(
        &self,
        mut url: Uri,
        conditions: impl Fn() -> Result<HeaderMap>,
    ) -> Result<Option<Response>> {
        let mut at_first_origin = true;
        for _ in 0..=MAX_REDIRECTS {
            let mut headers = conditions()?;
            if at_first_origin && !self.headers.is_empty() {
                headers.extend(self.headers.clone());
            }
            let response = match self.tokens.as_ref().filter(|_| at_first_origin) {
                Some(tokens) => Box::pin(self.send_with_token(&url, headers, tokens)).await?,
                None => self.execute(&url, headers).await?,
            };
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(Some(response));
            }
            let target = redirect_target(&url, &response)?;
            at_first_origin &=
                (target.scheme(), target.authority()) == (url.scheme(), url.authority());
            // Behind a proxy, such a redirect may well name another scheme or port.
            let is_folder = target.path().strip_suffix('/') == Some(url.path());
            url = target;
            Box::pin(reply::discard(response)).await;
            if is_folder {
                return Ok(None);
            }
        }
        Err(Error::new(ErrorKind::Io, format_args!("more than {MAX_REDIRECTS} redirects")))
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

/// The headers that say which bytes are wanted, of which version.
fn conditions(range: &ByteRange, request: &Get) -> Result<HeaderMap> {
    let value = |text: &str| HeaderValue::from_str(text).map_err(Error::invalid);
    let mut headers = HeaderMap::with_capacity(4);
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let range = match range {
        ByteRange::All => None,
        ByteRange::Bounded(Range { start, end }) => {
            Some(format!("bytes={start}-{}", end.saturating_sub(1)))
        }
        ByteRange::Suffix(len) => Some(format!("bytes=-{len}")),
    };
    if let Some(range) = range {
        headers.insert(RANGE, value(&range)?);
    }
    if let Some(version) = request.version.as_ref().filter(|version| !version.is_weak()) {
        headers.insert(IF_MATCH, value(version.as_str())?);
    }
    Ok(headers)
}

fn redirect_target(url: &Uri, response: &Response) -> Result<Uri> {
    let (base, location) = (Url::parse(&url.to_string()).ok(), response.headers().get(LOCATION));
    let target = location
        .and_then(|location| base?.join(str::from_utf8(location.as_bytes()).ok()?).ok())
        .filter(|target| matches!(target.scheme(), "http" | "https"));
    let target = target.ok_or_else(|| {
        net::status_error(response.status()).advise("the redirect names no http or https URL")
    });
    parse(address::bare(target?).into())
}

impl Store for HttpStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let advice = format!(
                "if the host answers so for absent keys, set {}",
                remedy::switch("forbidden_as_absent")
            );
            let explain =
                |error: Error| if error.is(Mark::Forbidden) { error.advise(advice) } else { error };
            self.fetch(key, &request).await.map_err(|error| explain(error).at(self.describe(key)))
        })
    }

    fn describe(&self, key: &str) -> String {
        self.address.describe(key)
    }
}

impl fmt::Debug for HttpStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpStore").field(&self.describe("")).finish()
    }
}
