//! What the engine makes of the replies of HTTP and S3 servers, which are scripted on loopback.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use hyperslab::ErrorKind::{InvalidInput, PermissionDenied, Unavailable};
use hyperslab::store::Token;
use hyperslab::{Array, Location};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};

use super::{FILL, refused, slab};
use crate::process::ran_in_own_process;

const ZARRAY: &str = r#"{"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "<i4",
    "order": "C", "compressor": null, "filters": null, "fill_value": -1}"#;
const CHUNK: &str = "\x07\0\0\0";

/// Serves the array `a`. Requests for its one chunk get the queued replies first.
struct Server {
    address: String,
    queue: Arc<Mutex<VecDeque<String>>>,
}

fn reply(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nETag: \"1\"\r\nConnection: close\r\n\
         Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\n{body}",
        body.len()
    )
}

fn refusal(status: u16, code: &str) -> String {
    reply(status, &format!("<Error><Code>{code}</Code></Error>"))
}

impl Server {
    async fn start() -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Server { address: listener.local_addr().unwrap().to_string(), queue: Arc::default() };
        let queue = server.queue.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket, queue.clone()));
            }
        });
        server
    }

    fn queue(&self, replies: impl IntoIterator<Item = String>) {
        *self.queue.lock() = replies.into_iter().collect();
    }

    fn places(&self) -> [Location; 2] {
        places(&self.address)
    }
}

/// The array at an address, by HTTP and by S3.
fn places(address: &str) -> [Location; 2] {
    let s3 = Location::new("s3://bucket/a")
        .with_option("endpoint", format!("http://{address}"))
        .with_option("region", "us-east-1")
        .with_option("access_key_id", "SECRETid")
        .with_option("secret_access_key", "SECRETkey")
        .with_option("session_token", "SECRETsession");
    [Location::new(format!("http://{address}/a")), s3]
        .map(|place| place.with_option("hedge", false))
}

async fn answer(socket: TcpStream, queue: Arc<Mutex<VecDeque<String>>>) -> std::io::Result<()> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    socket.read_exact(&mut vec![0; length.unwrap_or(0)]).await?;
    let path = head.split([' ', '?']).nth(1).unwrap_or_default();
    let response = match path.rsplit_once("/a/").map(|(_, name)| name) {
        Some(".zarray") => reply(200, ZARRAY),
        Some("0") => queue.lock().pop_front().unwrap_or_else(|| reply(200, CHUNK)),
        _ => refusal(404, "NoSuchKey"),
    };
    if response.is_empty() {
        return socket.get_ref().set_zero_linger();
    }
    socket.write_all(response.as_bytes()).await
}

#[tokio::test]
async fn resets_cut_bodies_and_passing_statuses_are_retried() {
    let server = Server::start().await;
    let (reset, cut) = (String::new(), reply(200, CHUNK).trim_end_matches('\0').to_owned());
    let statuses = [408, 429, 500, 502, 503, 504].map(|status| reply(status, ""));
    for place in server.places() {
        let array = Array::open(place).await.unwrap();
        for failure in statuses.iter().chain([&reset, &cut]) {
            server.queue([failure.clone()]);
            assert_eq!(array.read(..).await.unwrap(), slab([7]), "{failure}");
            assert!(server.queue.lock().is_empty());
        }
    }
}

#[tokio::test]
async fn a_put_to_s3_is_repeated_when_s3_asks_for_that() {
    let server = Server::start().await;
    let array = Array::open(&server.places()[1]).await.unwrap();
    let codes = [
        (503, "SlowDown"),
        (409, "ConditionalRequestConflict"),
        (409, "OperationAborted"),
        (400, "RequestTimeout"),
    ];
    for (status, code) in codes {
        server.queue([refusal(status, code), reply(200, "")]);
        array.write(.., slab([1])).await.unwrap();
        assert!(server.queue.lock().is_empty(), "{code}");
    }
}

fn throttled(status: u16, seconds: &str) -> String {
    refusal(status, "SlowDown").replacen("\r\n", &format!("\r\nRetry-After: {seconds}\r\n"), 1)
}

#[tokio::test]
async fn retry_after_is_waited_for_or_else_fails_at_once() {
    for store in 0..2 {
        let server = Server::start().await;
        let array = Array::open(&server.places()[store]).await.unwrap();
        server.queue([throttled(503, "1")]);
        let started = std::time::Instant::now();
        assert_eq!(array.read(..).await.unwrap(), slab([7]));
        assert!(started.elapsed() >= Duration::from_secs(1));

        server.queue([throttled(429, "3000"), reply(200, CHUNK)]);
        let error = array.read(..).await.unwrap_err();
        assert_eq!(error.kind(), Unavailable);
        assert!(error.to_string().contains("a wait of 3000 s"), "{error}");
        assert!(array.read(..).await.unwrap_err().to_string().contains("`retry_seconds`"));
        assert_eq!(server.queue.lock().len(), 1);
    }
}

#[tokio::test]
async fn a_full_disk_is_not_retried() {
    let server = Server::start().await;
    let array = Array::open(&server.places()[1]).await.unwrap();
    server.queue([refusal(507, "XMinioStorageFull"), reply(200, "")]);
    let error = array.write(.., slab([1])).await.unwrap_err();
    assert!(error.to_string().contains("507 Insufficient Storage"), "{error}");
    assert_eq!(server.queue.lock().len(), 1);
}

#[tokio::test]
async fn only_404_reads_as_an_absent_chunk() {
    let server = Server::start().await;
    for place in server.places() {
        let array = Array::open(place).await.unwrap();
        for status in [400, 401, 403, 405, 451] {
            server.queue([reply(status, "")]);
            let message = array.read(..).await.unwrap_err().to_string();
            assert!(
                message.contains("a/0") && message.contains(&format!("HTTP {status}")),
                "{message}"
            );
        }
        server.queue([reply(404, "")]);
        assert_eq!(array.read(..).await.unwrap(), slab([FILL]));
    }
}

#[tokio::test]
async fn forbidden_as_absent_takes_only_a_plain_403() {
    let server = Server::start().await;
    let open = |place: Location| Array::open(place.with_option("forbidden_as_absent", true));
    let [http, s3] = server.places().map(open);
    let (http, s3) = (http.await.unwrap(), s3.await.unwrap());
    for array in [&http, &s3] {
        server.queue([refusal(403, "AccessDenied"), reply(401, "")]);
        assert_eq!(array.read(..).await.unwrap(), slab([FILL]));
        refused(array.read(..).await, PermissionDenied, "401");
    }
    for code in ["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"] {
        server.queue([refusal(403, code)]);
        refused(s3.read(..).await, PermissionDenied, code);
    }
    server.queue([refusal(404, "NoSuchBucket"), refusal(403, "AccessDenied")]);
    refused(s3.read(..).await, InvalidInput, "the bucket `bucket` does not exist");
    refused(s3.write(.., slab([1])).await, PermissionDenied, "403");
}

#[tokio::test]
async fn a_refused_connection_is_not_retried_for_long() {
    // A port that is bound but does not listen refuses, and nothing else can take it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let open = async |place: Location| {
        let open = Array::open(place.with_option("retry_seconds", 3600));
        let outcome = tokio::time::timeout(Duration::from_secs(60), open).await.unwrap();
        refused(outcome, Unavailable, &address);
    };
    futures::future::join_all(places(&address).map(open)).await;
}

thread_local! {
    /// What was traced on this thread, if it is being recorded.
    static TRACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

struct Recorder;

fn record(what: &dyn std::fmt::Debug) {
    TRACE.with_borrow_mut(|trace| writeln!(trace.as_mut().unwrap(), "{what:?}").unwrap());
}

impl Subscriber for Recorder {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        TRACE.with_borrow(Option::is_some)
    }
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        record(span.values());
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, values: &Record<'_>) {
        record(values);
    }
    fn event(&self, event: &Event<'_>) {
        record(event);
    }
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn no_secret_shows_in_an_error_a_debug_output_or_a_trace() {
    if ran_in_own_process() {
        return;
    }
    tracing::subscriber::set_global_default(Recorder).unwrap();
    TRACE.set(Some(String::new()));
    let server = Server::start().await;
    let [http, s3] = server.places();
    let signed = format!("http://user:SECRETpassword@{}/a?signature=SECRETquery", server.address);
    let places = [
        s3,
        Location::new(&signed),
        http.clone().with_option("header.Authorization", "Bearer SECRETheader"),
        http.with_tokens(|| async { Ok(Token::new("SECRETtoken")) }),
    ];
    for place in places {
        let array = Array::open(&place).await.unwrap();
        record(&(&place, place.to_string(), &array));
        let echo = reply(403, "<Error><Code>Denied</Code><Message>SECRETid</Message></Error>");
        server.queue([String::new(), reply(503, ""), echo.clone(), echo]);
        record(&array.read(..).await.unwrap_err());
        record(&array.write(.., slab([1])).await.unwrap_err());
        record(&Array::open(place.with_option("acess_key", "SECRETtypo")).await.unwrap_err());
    }
    for bad in
        [signed.replace("http", "ftp"), signed.replace("/a?", "x/a?"), signed.replace("/a?", "/b?")]
    {
        record(&Array::open(bad).await.unwrap_err());
    }
    let trace = TRACE.take().unwrap();
    assert!(["retrying", "method", "HTTP 403"].iter().all(|word| trace.contains(word)), "{trace}");
    assert_eq!(trace.lines().find(|line| line.contains("SECRET")), None);
}
