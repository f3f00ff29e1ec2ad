//! An HTTP client that makes one attempt, and leaves redirects and content encodings to its caller.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::proxy::matcher::Matcher;
use object_store::client::HttpRequestBody;

use super::connection::{Connection, is_forwarded};
use super::errors::transport_error;
use super::pool::{Origin, Pool, count_connection};
use super::throttle::Throttles;
use super::tls::Tls;
use crate::error::{Error, Result};

const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("hyperslab/", env!("CARGO_PKG_VERSION")));

/// Uses HTTP/1.1, as many connections are faster than many streams on one. Clones share them.
#[derive(Clone)]
pub(in crate::store) struct HttpClient {
    proxies: Option<Arc<Matcher>>,
    pool: Arc<Pool>,
    throttles: Arc<Throttles>,
    /// `None` trusts the system's roots.
    tls: Option<Tls>,
}

impl HttpClient {
    pub fn new(use_proxy: bool) -> HttpClient {
        HttpClient::through(use_proxy.then(Matcher::from_env))
    }

    pub(super) fn through(proxies: Option<Matcher>) -> HttpClient {
        let (pool, throttles) = (Pool::new(), Arc::default());
        HttpClient { proxies: proxies.map(Arc::new), pool, throttles, tls: None }
    }

    /// Trusts the certificates of a PEM file, if there is one, in place of the system's.
    pub fn trusting(self, bundle: Option<PathBuf>) -> HttpClient {
        HttpClient { tls: bundle.map(|bundle| Tls::new(Some(bundle))), ..self }
    }

    /// Sends a request with an absolute URL, and waits for the head of the reply.
    pub async fn send(&self, mut request: Request<HttpRequestBody>) -> Result<Response<Body>> {
        let target = request.uri().clone();
        let origin = target.scheme().cloned().zip(target.authority().cloned());
        let origin = origin.ok_or_else(|| Error::invalid("invalid URL: it has no host"))?;
        let throttle = self.throttles.of(&origin);
        if let Some(delay) = throttle.delay()? {
            Box::pin(tokio::time::sleep(delay)).await;
            // It sits out one pause only, so that it cannot starve, but heeds a new `Retry-After`.
            throttle.delay()?;
        }
        let proxy = self.proxies.as_ref().and_then(|proxies| proxies.intercept(&target));
        let host = HeaderValue::from_str(origin.1.as_str()).map_err(Error::invalid)?;
        request.headers_mut().entry(HOST).or_insert(host);
        request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
        match proxy.as_ref().filter(|_| is_forwarded(&target)) {
            Some(proxy) => {
                let credentials =
                    proxy.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone()));
                request.headers_mut().extend(credentials);
            }
            None => {
                *request.uri_mut() =
                    target.path_and_query().cloned().map_or_else(Uri::default, Uri::from)
            }
        }
        // `is_empty` gives the opposite answer for the payload of a put.
        let uploads = request.body().content_length() > 0;
        let mut may_reuse = true;
        loop {
            let idle = may_reuse.then(|| self.pool.take(&origin)).flatten();
            let (mut connection, reused) = match idle {
                Some(connection) => (connection, true),
                None => {
                    let tls = self.tls.as_ref().unwrap_or_else(|| Tls::system());
                    let open = Connection::open(&target, proxy.as_ref(), tls, count_connection());
                    (Box::pin(open).await?, false)
                }
            };
            if !connection.is_ready().await && reused {
                continue;
            }
            // The server may close an idle connection just as the request leaves.
            let spare = (reused && request.method().is_safe()).then(|| request.clone());
            match connection.send(request).await {
                Ok(reply) => {
                    throttle.record(reply.status(), reply.headers());
                    // A refusal may come before all of an upload is sent, which clogs the connection.
                    let is_clean = !uploads || reply.status().is_success();
                    let pool = if is_clean { Arc::downgrade(&self.pool) } else { Weak::new() };
                    let connection = Some((origin, connection));
                    return Ok(reply.map(|incoming| Body { incoming, connection, pool }));
                }
                Err(mut failure) => {
                    let unsent = failure.take_message().filter(|_| reused);
                    let again = unsent.or(spare).ok_or_else(|| transport_error(failure.error()));
                    (request, may_reuse) = (again?, false);
                }
            }
        }
    }
}

impl std::fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("HttpClient")
    }
}

/// The body of a reply. Its connection is used again if it is read to the end.
pub(in crate::store) struct Body {
    incoming: Incoming,
    connection: Option<(Origin, Box<Connection>)>,
    pool: Weak<Pool>,
}

impl Body {
    /// The bytes that are yet to come, if the reply said.
    pub fn len(&self) -> Option<u64> {
        self.incoming.size_hint().exact()
    }

    fn release(&mut self) {
        if let (Some((origin, connection)), Some(pool)) =
            (self.connection.take(), self.pool.upgrade())
        {
            pool.keep(origin, connection);
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        loop {
            if self.incoming.is_end_stream() {
                self.release();
                return Poll::Ready(None);
            }
            if let Some((_, connection)) = &mut self.connection {
                connection.drive(cx);
            }
            match ready!(Pin::new(&mut self.incoming).poll_frame(cx)) {
                // Trailers are passed over.
                Some(Ok(frame)) if !frame.is_data() => {}
                Some(Ok(frame)) => return Poll::Ready(frame.into_data().ok().map(Ok)),
                Some(Err(cause)) => {
                    self.connection = None;
                    return Poll::Ready(Some(Err(transport_error(&cause))));
                }
                None => {
                    self.release();
                    return Poll::Ready(None);
                }
            }
        }
    }
}

impl Drop for Body {
    /// A short body that nobody wants has most likely come with its head.
    fn drop(&mut self) {
        for _ in 0..2 {
            if self.connection.is_some() {
                _ = self.poll_next_unpin(&mut Context::from_waker(Waker::noop()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio::sync::mpsc;

    use super::*;
    use crate::store::net::pool::IDLE;
    use crate::store::net::short_body;

    /// Answers three requests on each connection, and tells each head with its connection's number.
    async fn serve() -> (String, mpsc::UnboundedReceiver<(usize, String)>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (tell, heads)) = (listener.local_addr().unwrap(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            for number in 0.. {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                for _ in 0..3 {
                    let mut head = String::new();
                    while socket.read_line(&mut head).await.is_ok_and(|len| len > 2) {}
                    let reply: &[u8] = match head.split(' ').next() {
                        Some("GET") => b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi",
                        Some("PUT") => b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n",
                        Some("CONNECT") => b"HTTP/1.1 407 Who\r\n\r\n",
                        _ => break,
                    };
                    _ = socket.write_all(reply).await;
                    _ = tell.send((number, head.to_lowercase()));
                }
            }
        });
        (address.to_string(), heads)
    }

    fn get(url: &str) -> Request<HttpRequestBody> {
        Request::get(url).body(HttpRequestBody::empty()).unwrap()
    }

    #[tokio::test]
    async fn a_connection_is_used_again_until_its_server_closes_it() {
        let ((address, mut heads), client) = (serve().await, HttpClient::new(false));
        for (reads_body, connection) in [(true, 0), (false, 0), (true, 0), (true, 1)] {
            let body =
                client.send(get(&format!("http://{address}/a?b"))).await.unwrap().into_body();
            match reads_body {
                true => assert_eq!(short_body(body).await.unwrap(), b"hi"),
                false => drop(body),
            }
            let (number, head) = heads.recv().await.unwrap();
            assert!(
                head.starts_with(&format!("get /a?b http/1.1\r\nhost: {address}\r\n")),
                "{head}"
            );
            assert_eq!(number, connection);
            // Lets the runtime notice a closed socket.
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn a_connection_is_closed_after_a_refused_upload_or_a_long_rest() {
        let ((address, _heads), client) = (serve().await, HttpClient::new(false));
        let url = format!("http://{address}/a");
        let payload = object_store::PutPayload::from(vec![1]);
        let refused = client.send(Request::put(&url).body(payload.into()).unwrap()).await;
        assert_eq!(refused.unwrap().status(), 503);
        assert_eq!(client.pool.len(), 0);
        drop(client.send(get(&url)).await.unwrap());
        assert_eq!(client.pool.len(), 1);
        tokio::time::pause();
        tokio::time::sleep(2 * IDLE).await;
        assert_eq!(client.pool.len(), 0);
    }

    #[tokio::test]
    async fn a_get_that_meets_a_closed_idle_connection_is_sent_again_but_no_put() {
        // It answers one request on each connection, and hangs up on the second.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a", listener.local_addr().unwrap());
        let (tell, mut methods) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                for reply in ["HTTP/1.1 204 OK\r\n\r\n", ""] {
                    let mut head = String::new();
                    while socket.read_line(&mut head).await.is_ok_and(|len| len > 2) {}
                    tell.send(head[..3].to_owned()).unwrap();
                    socket.write_all(reply.as_bytes()).await.unwrap();
                }
            }
        });
        let client = HttpClient::new(false);
        for _ in 0..2 {
            assert_eq!(client.send(get(&url)).await.unwrap().status(), 204);
        }
        let put = Request::put(&url).body(HttpRequestBody::empty()).unwrap();
        assert!(client.send(put).await.is_err());
        let seen: Vec<String> = std::iter::from_fn(|| methods.try_recv().ok()).collect();
        assert_eq!(seen, ["GET", "GET", "GET", "PUT"]);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn an_idle_connection_has_a_keepalive_timer() {
        let ((address, _heads), client) = (serve().await, HttpClient::new(false));
        drop(client.send(get(&format!("http://{address}/a"))).await.unwrap());
        let port: u16 = address.rsplit(':').next().unwrap().parse().unwrap();
        let sockets = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
        let mut rows = sockets.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        // The columns are the peer, the state (1 is established) and the timer (2 is keepalive).
        let ours = rows.find(|row| row[2].ends_with(&format!(":{port:04X}")) && row[3] == "01");
        assert!(ours.unwrap()[5].starts_with("02:"));
    }

    #[tokio::test]
    async fn a_proxy_gets_plain_requests_whole_and_tunnels_the_others() {
        for (scheme, line) in
            [("http", "get http://127.0.0.1:1/a "), ("https", "connect 127.0.0.1:1 ")]
        {
            let (address, mut heads) = serve().await;
            let proxies = Matcher::builder().all(format!("http://me:pw@{address}")).build();
            let reply = HttpClient::through(Some(proxies))
                .send(get(&format!("{scheme}://127.0.0.1:1/a")))
                .await;
            assert_eq!(reply.is_ok(), scheme == "http");
            let head = heads.recv().await.unwrap().1;
            assert!(
                head.starts_with(line) && head.contains("proxy-authorization: basic "),
                "{head}"
            );
        }
    }
}
