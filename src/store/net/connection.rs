//! One HTTP/1.1 connection, driven by the task that uses it.
//!
//! hyper-util's pooled client gives each connection a task of its own, so that every request and
//! every piece of a body crosses tasks. That measured a third more CPU time for 512 KiB chunks.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use object_store::client::HttpRequestBody;
use tower_service::Service;

use super::errors::connect_error;
use super::tls::Tls;
use crate::error::{Error, Result};

/// Large enough for few system calls, and small enough to stay in the processor's cache.
const READ_BUFFER: usize = 128 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Probes keep a NAT from forgetting a connection, and find a dead peer during a long upload.
const KEEPALIVE: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 5;

trait Io: hyper::rt::Read + hyper::rt::Write + Send + Sync + Unpin {}
impl<T: hyper::rt::Read + hyper::rt::Write + Send + Sync + Unpin> Io for T {}

pub(super) struct Connection {
    sender: http1::SendRequest<HttpRequestBody>,
    /// `None` once the connection has ended.
    driver: Option<http1::Connection<Box<dyn Io>, HttpRequestBody>>,
    _counted: Arc<()>,
}

impl Connection {
    pub async fn open(
        target: &Uri,
        proxy: Option<&Intercept>,
        tls: &Tls,
        counted: Arc<()>,
    ) -> Result<Box<Connection>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let direct = HttpsConnector::from((tcp, tls.configuration()?));
        let io = match proxy {
            None => dial(direct, target).await?,
            Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
                return Err(Error::unsupported("only http and https proxies are supported"));
            }
            Some(proxy) if is_forwarded(target) => dial(direct, proxy.uri()).await?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                dial(HttpsConnector::from((tunnel, tls.configuration()?)), target).await?
            }
        };
        let handshake = http1::Builder::new().max_buf_size(READ_BUFFER).handshake(io).await;
        let (sender, driver) = handshake.map_err(|cause| connect_error(&cause))?;
        Ok(Box::new(Connection { sender, driver: Some(driver), _counted: counted }))
    }

    /// Moves bytes. A failure reaches the request or the body that it concerns.
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        self.driver.take_if(|driver| Pin::new(driver).poll(cx).is_ready());
    }

    /// Waits until it can take a request, and says whether it ever will.
    pub async fn is_ready(&mut self) -> bool {
        let ready = |cx: &mut Context<'_>| {
            self.drive(cx);
            match self.driver {
                Some(_) => self.sender.poll_ready(cx).map(|ready| ready.is_ok()),
                None => Poll::Ready(false),
            }
        };
        poll_fn(ready).await
    }

    /// Waits for the head of the reply. The error gives back a request that was never sent.
    pub async fn send(
        &mut self,
        request: Request<HttpRequestBody>,
    ) -> Result<Response<Incoming>, TrySendError<Request<HttpRequestBody>>> {
        let mut reply = pin!(self.sender.try_send_request(request));
        let head = |cx: &mut Context<'_>| {
            self.drive(cx);
            reply.as_mut().poll(cx)
        };
        poll_fn(head).await
    }
}

/// Whether a proxy is handed the request itself, and not asked for a tunnel.
pub(super) fn is_forwarded(target: &Uri) -> bool {
    target.scheme_str() == Some("http")
}

async fn dial<S>(mut connector: S, address: &Uri) -> Result<Box<dyn Io>>
where
    S: Service<Uri, Error = Box<dyn StdError + Send + Sync>>,
    S::Response: Io + 'static,
{
    poll_fn(|cx| connector.poll_ready(cx)).await.map_err(|cause| connect_error(&*cause))?;
    Ok(Box::new(connector.call(address.clone()).await.map_err(|cause| connect_error(&*cause))?))
}
