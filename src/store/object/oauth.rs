//! Bearer tokens for GCS and Azure: from the caller, or from an issuer that speaks OAuth 2.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Request, StatusCode};
use object_store::client::{HttpRequest, HttpRequestBody};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::connector::{Connector, Failure};
use crate::error::{Error, ErrorKind, Result};
use crate::store::token::{Bearer, Token, TokenCache, TokenSource, secret_header};
use crate::store::{PerProcess, StoreOptions, net};

/// Outside its cloud a metadata address often swallows packets, so the wait for it is short.
const MACHINE_WAIT: Duration = Duration::from_secs(3);
const ISSUER_WAIT: Duration = Duration::from_secs(20);
/// How long a failure is given to other requests, which would otherwise each wait in turn.
const FAILURE_KEPT: Duration = Duration::from_secs(1);
/// The requests in flight are all refused at once, and need only one new token.
const REFUSALS_APART: Duration = Duration::from_secs(5);

/// A request for a token.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Grant {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    /// A form to post. Without one, the request is a GET to this machine's metadata service.
    pub form: Vec<(&'static str, String)>,
    /// A field of the form, and the file that holds its value for now.
    pub assertion: Option<(&'static str, PathBuf)>,
    /// What to say if the issuer may well not exist, and then does not.
    pub if_absent: Option<String>,
}

impl Grant {
    pub fn new(url: Url) -> Grant {
        Grant { url, headers: Vec::new(), form: Vec::new(), assertion: None, if_absent: None }
    }

    fn request(&self) -> Result<HttpRequest> {
        let mut request = Request::get(self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(*name, secret_header(value, name)?);
        }
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(&self.form);
        if let Some((name, path)) = &self.assertion {
            let failed = |cause| Error::io(format_args!("read {}", path.display()), &cause);
            form.append_pair(name, std::fs::read_to_string(path).map_err(failed)?.trim());
        }
        let request = match self.form.is_empty() {
            true => request.body(HttpRequestBody::empty()),
            false => (request.method("POST"))
                .header("content-type", "application/x-www-form-urlencoded")
                .body(form.finish().into()),
        };
        request.map_err(Error::invalid)
    }

    async fn fetch(&self, is_first: bool) -> Result<Token> {
        let use_proxy = !self.form.is_empty() && !net::is_loopback(&self.url);
        let exchange = async {
            let connector = Connector::new(net::HttpClient::new(use_proxy));
            let reply = connector.exchange(self.request()?).await?;
            Ok::<_, Failure>(parse_token(&net::short_body(reply.into_body()).await?)?)
        };
        let if_absent = self.if_absent.as_ref().filter(|_| is_first);
        let wait = if if_absent.is_some() { MACHINE_WAIT } else { ISSUER_WAIT };
        let failure = match tokio::time::timeout(wait, exchange).await {
            Ok(Ok(token)) => return Ok(token),
            Ok(Err(failure)) => failure,
            Err(_) => Error::new(ErrorKind::Unavailable, "no reply").into(),
        };
        let may_pass = failure.error.kind() == ErrorKind::Unavailable;
        if let Some(message) = if_absent.filter(|_| !may_pass || failure.status.is_none()) {
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        let error = failure.error.context(self.url.origin().ascii_serialization());
        Err(match may_pass {
            true => error,
            false => Error::new(ErrorKind::PermissionDenied, error).advise("check the credentials"),
        })
    }
}

/// Azure's metadata services give numbers as text, and some only the time of expiry.
fn parse_token(body: &[u8]) -> Result<Token> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let seconds = |name: &str| {
        let seconds = reply[name].as_u64().or_else(|| reply[name].as_str()?.parse().ok());
        seconds.map(Duration::from_secs)
    };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let lifetime = seconds("expires_in").or(seconds("expires_on").map(|at| at.saturating_sub(now)));
    let secret = reply["access_token"].as_str();
    let token = secret.ok_or_else(|| Error::new(ErrorKind::Io, "the reply holds no token"))?;
    Ok(lifetime.into_iter().fold(Token::new(token), Token::expires_in))
}

/// The token in use, which is replaced when it expires or is refused.
pub(super) struct Tokens {
    cache: TokenCache,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: Option<Arc<Bearer>>,
    refused: Option<(Instant, Arc<Bearer>)>,
}

impl Tokens {
    /// The tokens that the caller gave, if any.
    pub fn of_options(options: &StoreOptions) -> Option<Arc<Tokens>> {
        let fixed = || options.bearer_token.clone().map(Tokens::fixed);
        options.tokens.clone().map(Tokens::new).or_else(fixed)
    }

    fn new(source: TokenSource) -> Arc<Tokens> {
        Arc::new(Tokens { cache: TokenCache::new(source), state: Mutex::default() })
    }

    pub fn fixed(secret: String) -> Arc<Tokens> {
        Tokens::new(Arc::new(move || Box::pin(std::future::ready(Ok(Token::new(secret.trim()))))))
    }

    /// The stores of a process share the tokens of one grant.
    pub fn issued(grant: Grant) -> Arc<Tokens> {
        static ISSUED: PerProcess<Mutex<HashMap<Grant, Arc<Tokens>>>> = PerProcess::new();
        let mut issued = ISSUED.get_or_init(Mutex::default).lock();
        let issuer = |grant: &Grant| {
            let issuer = Arc::new(Issuer { grant: grant.clone(), past: Mutex::default() });
            Tokens::new(Arc::new(move || Box::pin(issuer.clone().fetch())))
        };
        issued.entry(grant).or_insert_with_key(issuer).clone()
    }

    /// Takes a token from a provider of `object_store`, which keeps and renews it.
    pub fn provided<C: Send + Sync + 'static>(
        provider: Arc<dyn object_store::CredentialProvider<Credential = C>>,
        secret: fn(&C) -> &str,
        failure: &'static str,
    ) -> Arc<Tokens> {
        Tokens::new(Arc::new(move || {
            let provider = provider.clone();
            Box::pin(async move {
                let failed = |cause| {
                    Error::new(ErrorKind::PermissionDenied, net::root_cause(&cause)).advise(failure)
                };
                let credential = provider.get_credential().await.map_err(failed)?;
                Ok(Token::new(secret(&credential)).expires_in(Duration::from_secs(60)))
            })
        }))
    }

    pub async fn secret(&self) -> object_store::Result<String> {
        let refused = self.state.lock().refused.clone();
        let bearer = self.cache.get(refused.as_ref().map(|(_, bearer)| bearer)).await;
        let bearer = bearer.map_err(Failure::from)?;
        let header = String::from_utf8_lossy(bearer.header.as_bytes());
        let secret = header.trim_start_matches("Bearer ").to_owned();
        self.state.lock().last = Some(bearer);
        Ok(secret)
    }

    /// Says whether a new token might mend a failure, and has one fetched if so.
    pub fn renew_after(&self, failure: &Failure) -> bool {
        if failure.status != Some(StatusCode::UNAUTHORIZED) {
            return false;
        }
        let mut state = self.state.lock();
        if state.refused.as_ref().is_none_or(|(time, _)| time.elapsed() > REFUSALS_APART) {
            state.refused = state.last.clone().map(|bearer| (Instant::now(), bearer));
        }
        true
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

struct Issuer {
    grant: Grant,
    past: Mutex<Past>,
}

#[derive(Clone, Default)]
struct Past {
    has_issued: bool,
    failure: Option<(Instant, Error)>,
}

impl Issuer {
    async fn fetch(self: Arc<Self>) -> Result<Token> {
        let Past { has_issued, failure } = self.past.lock().clone();
        if let Some((_, error)) = failure.filter(|(time, _)| time.elapsed() < FAILURE_KEPT) {
            return Err(error);
        }
        let outcome = self.grant.fetch(!has_issued).await;
        let failure = outcome.as_ref().err().map(|error| (Instant::now(), error.clone()));
        *self.past.lock() = Past { has_issued: has_issued || outcome.is_ok(), failure };
        outcome
    }
}
