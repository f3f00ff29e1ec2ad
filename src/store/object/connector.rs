//! The HTTP layer beneath `object_store`, which keeps what that crate's errors lose: the status,
//! the error code, and where a request should have gone.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use http::header::LOCATION;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::StreamBody;
use hyper::body::Frame;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use tokio::time::Instant;

use super::configuration::is_plain_name;
use super::service::Attempts;
use crate::error::{Error, ErrorKind, Mark};
use crate::store::net;

type Finish = Arc<dyn Fn(&mut HeaderMap) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    client: net::HttpClient,
    attempts: Attempts,
    /// Whether the endpoint has ever answered, and so is not a typo.
    reached: Arc<AtomicBool>,
    /// How long a request that the engine cannot repeat obeys `Retry-After`.
    patience: Duration,
    /// The URL that tells the region of an S3 bucket.
    bucket: Option<Uri>,
    finish: Option<Finish>,
}

impl Connector {
    pub fn new(client: net::HttpClient) -> Connector {
        let (attempts, patience) = (Attempts::One, Duration::from_secs(60));
        Connector {
            client,
            attempts,
            reached: Arc::default(),
            patience,
            bucket: None,
            finish: None,
        }
    }

    pub fn with_patience(self, patience: Option<Duration>) -> Connector {
        Connector { patience: patience.unwrap_or(self.patience), ..self }
    }

    pub fn with_bucket(self, url: &str) -> Connector {
        Connector { bucket: url.parse().ok(), ..self }
    }

    /// Edits the headers of every request, after it is signed.
    #[cfg(feature = "gcs")]
    pub fn finishing(self, finish: impl Fn(&mut HeaderMap) + Send + Sync + 'static) -> Connector {
        Connector { finish: Some(Arc::new(finish)), ..self }
    }

    pub fn with(&self, attempts: Attempts) -> Connector {
        Connector { attempts, ..self.clone() }
    }

    pub async fn exchange(&self, mut request: HttpRequest) -> Result<Response<net::Body>, Failure> {
        if let Some(finish) = &self.finish {
            finish(request.headers_mut());
        }
        let response = self.client.send(request).await?;
        self.reached.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = net::short_body(body).await?;
        let body = String::from_utf8_lossy(&body);
        // Only plain names are kept from the body, since it may quote the request's credentials.
        let element = |name: &str| {
            let (text, _) = body.split_once(&format!("<{name}>"))?.1.split_once('<')?;
            is_plain_name(text).then(|| text.to_owned())
        };
        let code = plain_header(&head.headers, "x-ms-error-code").or_else(|| element("Code"));
        let mut region = bucket_region(&head.headers).or_else(|| element("Region"));
        if region.is_none() && code.as_deref() == Some("IllegalLocationConstraintException") {
            region = Box::pin(self.ask_for_region()).await;
        }
        let is_redirect = matches!(head.status.as_u16(), 301..=303 | 307 | 308) && region.is_none();
        let location = head.headers.get(LOCATION).filter(|_| is_redirect).cloned();
        let failure = Failure::refusal(head.status, code, region);
        Err(Failure {
            error: net::with_retry_after(failure.error, &head.headers),
            location,
            ..failure
        })
    }

    /// Between an opt-in region and the others there are no redirects, but any reply about the
    /// bucket itself names its region.
    async fn ask_for_region(&self) -> Option<String> {
        let request = Request::head(self.bucket.clone()?).body(HttpRequestBody::empty()).ok()?;
        bucket_region(self.client.send(request).await.ok()?.headers())
    }

    /// `object_store` retries on a schedule of its own, so the waits that a host asks for are here.
    async fn exchange_patiently(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let started = Instant::now();
        loop {
            let outcome = self.exchange_in_full(request.clone()).await;
            let passing = outcome.as_ref().err().filter(|failure| failure.may_pass());
            let left = self.patience.saturating_sub(started.elapsed());
            match passing.map_or(Ok(None), |failure| net::asked_wait(&failure.error, left))? {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return outcome,
            }
        }
    }

    /// The engine does not watch these requests, so they get a time limit here. The reply is read
    /// in full, so that a cut in it is retried too.
    async fn exchange_in_full(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let limit = Duration::from_secs(60) + net::time_to_send(request.body().content_length());
        let exchange = async {
            let (head, body) = self.exchange(request).await?.into_parts();
            let body = body.try_collect::<Vec<_>>().await?;
            Ok(HttpResponse::from_parts(head, body.concat().into()))
        };
        tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| {
            let message = format!("no reply within {} s", limit.as_secs());
            Err(Error::new(ErrorKind::Unavailable, message).into())
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let outcome = match self.attempts {
            Attempts::One => self.exchange(request).await.map(|reply| reply.map(streamed)),
            Attempts::Many => Box::pin(self.exchange_patiently(request)).await,
        };
        outcome.map_err(|failure| {
            let may_pass = failure.may_pass()
                && (!failure.error.is(Mark::Unreachable) || self.reached.load(Ordering::Relaxed));
            // Where `object_store` may retry, it always retries the first kind and never the second.
            let kind = if may_pass { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
            HttpError::new(kind, failure)
        })
    }
}

fn bucket_region(headers: &HeaderMap) -> Option<String> {
    plain_header(headers, "x-amz-bucket-region")
}

fn plain_header(headers: &HeaderMap, name: &str) -> Option<String> {
    let name = headers.get(name)?.to_str().ok()?;
    is_plain_name(name).then(|| name.to_owned())
}

fn streamed(body: net::Body) -> HttpResponseBody {
    let failed = |error| HttpError::new(HttpErrorKind::Unknown, Failure::from(error));
    HttpResponseBody::new(StreamBody::new(body.map_ok(Frame::data).map_err(failed)))
}

/// Travels up through `object_store` as the cause of its error.
#[derive(Debug)]
pub(super) struct Failure {
    pub error: Error,
    pub status: Option<StatusCode>,
    pub code: Option<String>,
    /// Where the request should have gone.
    pub region: Option<String>,
    /// The target of a redirect that is not one to another region.
    pub location: Option<HeaderValue>,
}

impl Failure {
    fn may_pass(&self) -> bool {
        self.error.kind() == ErrorKind::Unavailable && !self.error.is(Mark::GivenUp)
    }

    pub fn status_and_code(&self) -> (u16, Option<&str>) {
        (self.status.map_or(0, |status| status.as_u16()), self.code.as_deref())
    }

    fn refusal(status: StatusCode, code: Option<String>, region: Option<String>) -> Failure {
        let error = net::status_error(status);
        let kind = match code.as_deref().unwrap_or("") {
            "SlowDown" | "RequestTimeout" | "InternalError" | "IncompleteBody" => {
                ErrorKind::Unavailable
            }
            "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired" => ErrorKind::PermissionDenied,
            "NotImplemented" => ErrorKind::Unsupported,
            _ if status == StatusCode::NOT_IMPLEMENTED => ErrorKind::Unsupported,
            _ => error.kind(),
        };
        let error = match &code {
            // Any other code with a 403 is about the credentials, and says nothing of the key.
            Some(code) if code == "AccessDenied" && error.is(Mark::Forbidden) => {
                Error::new(kind, format_args!("{error} ({code})")).marked(Mark::Forbidden)
            }
            Some(code) => Error::new(kind, format_args!("{error} ({code})")),
            None => error.with_kind(kind),
        };
        let region = region.filter(|_| matches!(status.as_u16(), 301 | 307 | 400));
        Failure { error, status: Some(status), code, region, location: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { error, status: None, code: None, region: None, location: None }
    }
}

impl From<Failure> for object_store::Error {
    fn from(failure: Failure) -> object_store::Error {
        object_store::Error::Generic { store: "hyperslab", source: Box::new(failure) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}
