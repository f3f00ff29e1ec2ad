//! A static file server on loopback that is slow in the ways of a distant object store, and
//! takes little CPU from the program that is being timed.
//!
//! Usage: slow-server PORT FOLDER DELAY_MS [tail=SHARE,MS] [cap=BYTES_PER_SECOND]

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use benchmark_native::protocol::Result;
use memmap2::Mmap;

/// A body is sent, and paced, in steps of this many bytes.
const STEP: usize = 1 << 20;

struct Server {
    folder: String,
    delay: Duration,
    /// The share of requests that are slow, and their delay. Every request is a fresh draw.
    tail: (f64, Duration),
    draws: Mutex<fastrand::Rng>,
    /// For each connection, in bytes a second.
    cap: f64,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [port, folder, delay, options @ ..] = &arguments[..] else {
        return Err("usage: slow-server PORT FOLDER DELAY_MS [tail=SHARE,MS] [cap=BYTES]".into());
    };
    let mut server = Server {
        folder: folder.clone(),
        delay: Duration::from_millis(delay.parse()?),
        tail: (0.0, Duration::ZERO),
        draws: Mutex::new(fastrand::Rng::with_seed(1)),
        cap: f64::INFINITY,
    };
    for option in options {
        match option.split(['=', ',']).collect::<Vec<_>>()[..] {
            ["tail", share, ms] => {
                server.tail = (share.parse()?, Duration::from_millis(ms.parse()?));
            }
            ["cap", speed] => server.cap = speed.parse()?,
            _ => return Err(format!("unknown option {option}").into()),
        }
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?))?;
    let server = &server;
    thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            // A client that drops a request closes its connection, which only ends this thread.
            scope.spawn(move || server.converse(&stream));
        }
    });
    Ok(())
}

impl Server {
    fn converse(&self, stream: &TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        loop {
            let mut request = String::new();
            while reader.read_line(&mut request)? > "\r\n".len() {}
            let [method, path, ..] = request.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                return Ok(());
            };
            let slow = self.draws.lock().is_ok_and(|mut draws| draws.f64() < self.tail.0);
            thread::sleep(if slow { self.tail.1 } else { self.delay });

            let file = File::open(format!("{}{path}", self.folder)).ok();
            let found = file.and_then(|file| Some((file.metadata().ok()?, file)));
            let Some((metadata, file)) = found.filter(|(m, _)| m.is_file() && !path.contains(".."))
            else {
                send_head(stream, "404 Not Found", 0)?;
                continue;
            };
            let size = metadata.len();
            let range = requested_range(&request, size);
            let status = match &range {
                None => "200 OK".to_owned(),
                Some(range) if range.is_empty() => {
                    format!("416 Range Not Satisfiable\r\nContent-Range: bytes */{size}")
                }
                Some(Range { start, end }) => {
                    format!(
                        "206 Partial Content\r\nContent-Range: bytes {start}-{}/{size}",
                        end - 1
                    )
                }
            };
            let range = range.unwrap_or(0..size);
            send_head(stream, &status, range.end.saturating_sub(range.start))?;
            if method == "GET" {
                self.send_body(stream, &file, range)?;
            }
        }
    }

    /// Sends from a mapping, which saves a copy.
    fn send_body(&self, mut stream: &TcpStream, file: &File, range: Range<u64>) -> Result<()> {
        // SAFETY: nothing changes the benchmark's data while it runs.
        let content = unsafe { Mmap::map(file)? };
        let body = content.get(range.start as usize..range.end as usize).unwrap_or_default();
        let mut due = Instant::now();
        for step in body.chunks(STEP) {
            due += Duration::from_secs_f64(step.len() as f64 / self.cap);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            stream.write_all(step)?;
        }
        Ok(())
    }
}

/// The data never changes, so one version serves for every file.
fn send_head(mut stream: &TcpStream, status: &str, len: u64) -> Result<()> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {len}\r\nAccept-Ranges: bytes\r\nETag: \"1\"\r\n\
         Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\r\n"
    );
    Ok(stream.write_all(head.as_bytes())?)
}

fn requested_range(request: &str, size: u64) -> Option<Range<u64>> {
    let request = request.to_ascii_lowercase();
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes="))?;
    Some(match range.split_once('-')? {
        ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}
