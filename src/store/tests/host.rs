//! A scripted HTTP server on loopback.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::store::{ByteRange, MemoryStore, Version};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub body: Vec<u8>,
    /// Counts the server's connections from 0.
    pub connection: usize,
    headers: Vec<(String, String)>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    fn range(&self) -> Option<ByteRange> {
        let (first, last) = self.header("range")?.strip_prefix("bytes=")?.split_once('-')?;
        let last = last.parse().ok()?;
        Some(
            first
                .parse()
                .map_or(ByteRange::Suffix(last), |first| ByteRange::Bounded(first..last + 1)),
        )
    }
}

pub struct Reply {
    head: String,
    body: Vec<u8>,
    /// The end of the connection ends the body, and no length is stated for it.
    closes: bool,
}

impl Reply {
    pub fn new(status: u16, body: impl AsRef<[u8]>) -> Reply {
        Reply {
            head: format!("HTTP/1.1 {status} -\r\n"),
            body: body.as_ref().to_vec(),
            closes: false,
        }
    }

    pub fn with(self, name: &str, value: impl Display) -> Reply {
        Reply { head: format!("{}{name}: {value}\r\n", self.head), ..self }
    }

    pub fn closing(self) -> Reply {
        Reply { closes: true, ..self.with("Connection", "close") }
    }
}

/// How a static host behaves. None of them heeds `If-Match`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Plain,
    NoEtag,
    IgnoresRange,
    NoLength,
    Gzips,
    Redirects,
    CapsRanges,
}

impl Manner {
    pub const ALL: [Manner; 7] = [
        Self::Plain,
        Self::NoEtag,
        Self::IgnoresRange,
        Self::NoLength,
        Self::Gzips,
        Self::Redirects,
        Self::CapsRanges,
    ];

    fn answer(self, request: &Request, files: &MemoryStore) -> Reply {
        let path = request.target.trim_end_matches("?sig=1");
        if self == Manner::Redirects && !path.starts_with("/moved") {
            return Reply::new(302, "").with("Location", format!("/moved{}", request.target));
        }
        let key =
            percent_decode_str(&path.trim_start_matches("/moved")[1..]).decode_utf8().unwrap();
        let Some(content) = super::read(files, &key).now_or_never().unwrap().unwrap() else {
            return Reply::new(404, "not found");
        };
        let tag = format!("\"{}\"", Version::of_content(&content).as_str());
        let content = if self == Manner::Gzips { gzip(&content) } else { content };
        let size = content.len() as u64;
        let range = request.range().filter(|_| self != Manner::IgnoresRange);
        let cap = if self == Manner::CapsRanges { size / 7 + 1 } else { size };
        let capped = |held: Range<u64>| held.start..held.end.min(held.start + cap);
        let reply = match range.map(|range| capped(range.within(size))) {
            None => Reply::new(200, content),
            Some(held) if held.is_empty() => return Reply::new(416, ""),
            Some(held) => Reply::new(206, &content[held.start as usize..held.end as usize])
                .with("Content-Range", format!("bytes {}-{}/{size}", held.start, held.end - 1)),
        };
        match self {
            Manner::NoEtag => reply.with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT"),
            Manner::NoLength => reply.closing(),
            Manner::Gzips => reply.with("ETag", tag).with("Content-Encoding", "gzip"),
            _ => reply.with("ETag", tag),
        }
    }
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Stops when it is dropped.
pub struct Host {
    pub url: String,
    log: Arc<Mutex<Vec<Request>>>,
    _task: JoinSet<()>,
}

impl Host {
    pub async fn start(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Host {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let log = Arc::new(Mutex::new(Vec::new()));
        let (script, seen) = (Mutex::new(script), log.clone());
        let answer = Arc::new(move |request: Request| {
            let reply = script.lock()(&request);
            seen.lock().push(request);
            reply
        });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(converse(socket, connections.len(), answer.clone()));
            }
        });
        Host { url, log, _task: task }
    }

    pub async fn serving(files: MemoryStore, manner: Manner) -> Host {
        Host::start(move |request| manner.answer(request, &files)).await
    }

    /// Gives these replies in turn.
    pub async fn replying(replies: impl IntoIterator<Item = Reply>) -> Host {
        let mut replies = Vec::from_iter(replies).into_iter();
        Host::start(move |_| replies.next().expect("a request too many")).await
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().clone()
    }
}

/// A URL that refuses connections for as long as the socket lives.
pub fn closed_port() -> (String, tokio::net::TcpSocket) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

async fn converse(
    socket: TcpStream,
    connection: usize,
    answer: Arc<impl Fn(Request) -> Reply>,
) -> Option<()> {
    let mut lines = BufReader::new(socket).lines();
    loop {
        let first = lines.next_line().await.ok()??;
        let (method, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
        let mut request = Request {
            method: method.into(),
            target: target.into(),
            connection,
            ..Request::default()
        };
        while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
            request.headers.push((name.to_lowercase(), value.to_owned()));
        }
        request.body = vec![0; request.header("content-length").unwrap_or("0").parse().ok()?];
        lines.get_mut().read_exact(&mut request.body).await.ok()?;

        let mut reply = answer(request);
        if !reply.closes {
            let len = reply.body.len();
            reply = reply.with("Content-Length", len);
        }
        let body = if method == "HEAD" { &[][..] } else { &reply.body };
        lines.get_mut().write_all(&[reply.head.as_bytes(), b"\r\n", body].concat()).await.ok()?;
        if reply.closes {
            return None;
        }
    }
}
