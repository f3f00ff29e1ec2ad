//! Bearer tokens that expire.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::BoxFuture;
use crate::error::{Error, Result};

/// The caller's way to a new token.
pub(crate) type TokenSource = Arc<dyn Fn() -> BoxFuture<'static, Token> + Send + Sync>;

/// A secret that is sent to an HTTP host as `Authorization: Bearer …`.
///
/// It is used until shortly before it expires, or until the host answers 401.
///
/// ```
/// use std::time::Duration;
///
/// let token = hyperslab::store::Token::new("s3cret").expires_in(Duration::from_secs(3600));
/// assert!(!format!("{token:?}").contains("s3cret"));
/// ```
#[derive(Clone)]
pub struct Token {
    secret: String,
    renew_at: Option<Instant>,
}

impl Token {
    /// A token with no known expiry.
    pub fn new(secret: impl Into<String>) -> Token {
        Token { secret: secret.into(), renew_at: None }
    }

    /// Sets how long the token stays valid, from now.
    #[must_use]
    pub fn expires_in(self, lifetime: Duration) -> Token {
        // A request must still find the token valid when it arrives.
        let margin = (lifetime / 10).min(Duration::from_secs(60));
        Token { renew_at: Instant::now().checked_add(lifetime - margin), ..self }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

/// The token in use. Concurrent requests share one call to the source.
pub(super) struct TokenCache {
    source: TokenSource,
    current: Mutex<Option<Arc<Bearer>>>,
}

/// One answer of the source.
pub(super) struct Bearer {
    pub header: HeaderValue,
    renew_at: Option<Instant>,
}

impl TokenCache {
    pub fn new(source: TokenSource) -> TokenCache {
        TokenCache { source, current: Mutex::new(None) }
    }

    /// A token that has not expired, and is newer than the one that the host `refused`.
    pub async fn get(&self, refused: Option<&Arc<Bearer>>) -> Result<Arc<Bearer>> {
        let mut current = self.current.lock().await;
        if let Some(bearer) = &*current
            && bearer.renew_at.is_none_or(|time| Instant::now() < time)
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, bearer))
        {
            return Ok(bearer.clone());
        }
        let token = (self.source)().await.map_err(|error| error.context("cannot get a token"))?;
        let header = secret_header(&format!("Bearer {}", token.secret), "the token")?;
        Ok(current.insert(Arc::new(Bearer { header, renew_at: token.renew_at })).clone())
    }
}

/// A header value that `Debug` does not show.
pub(super) fn secret_header(value: &str, what: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(value).map_err(|_| {
        Error::invalid(format_args!("{what} holds a line break or another control character"))
    })?;
    header.set_sensitive(true);
    Ok(header)
}
