//! A file server on loopback that is slow in the ways of a distant object store, and takes little
//! CPU from the program that is being timed. It has enough of S3 to get and put chunks, whole or in
//! parts, and checks no signature.
//!
//! Usage: slow-server PORT FOLDER DELAY_MS [tail=SHARE,MS] [cap=BYTES_PER_SECOND]

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use benchmark_native::protocol::Result;
use memmap2::Mmap;

/// A body is moved, and paced, in steps of this many bytes.
const STEP: usize = 1 << 20;

struct Server {
    folder: String,
    delay: Duration,
    /// The share of requests that are slow, and their delay. Every request is a fresh draw.
    tail: (f64, Duration),
    draws: Mutex<fastrand::Rng>,
    /// For each connection, in bytes a second, up or down.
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

            if path.contains("..") {
                return Err("the path leaves the folder".into());
            }
            let (path, query) = path.split_once('?').unwrap_or((path, ""));
            let path = format!("{}{path}", self.folder);
            if method == "POST" {
                let len = header(&request, "content-length").unwrap_or("0").parse()?;
                let mut parts = String::new();
                reader.by_ref().take(len).read_to_string(&mut parts)?;
                let reply = multipart(&path, parts.matches("<PartNumber>").count())?;
                send_head(stream, "200 OK", reply.len() as u64)?;
                reader.get_mut().write_all(reply.as_bytes())?;
                continue;
            }
            if method == "PUT" {
                let part = query.split('&').find_map(|pair| pair.strip_prefix("partNumber="));
                let path = part.map_or(path.clone(), |number| format!("{path}.part{number}"));
                let status = self.receive(&mut reader, &request, &path)?;
                send_head(stream, status, 0)?;
                continue;
            }
            let found = File::open(path).ok().and_then(|file| Some((file.metadata().ok()?, file)));
            let Some((metadata, file)) = found.filter(|(metadata, _)| metadata.is_file()) else {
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
        // SAFETY: the benchmark changes no file while it is being read.
        let content = unsafe { Mmap::map(file)? };
        let body = content.get(range.start as usize..range.end as usize).unwrap_or_default();
        let mut due = Instant::now();
        for step in body.chunks(STEP) {
            self.pace(&mut due, step.len());
            stream.write_all(step)?;
        }
        Ok(())
    }

    /// Stores the body of a PUT, and returns the status of the reply.
    fn receive(
        &self,
        reader: &mut BufReader<&TcpStream>,
        request: &str,
        path: &str,
    ) -> Result<&'static str> {
        let mut left: usize = header(request, "content-length").ok_or("no length")?.parse()?;
        if header(request, "expect").is_some() {
            reader.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let is_refused = header(request, "if-none-match").is_some() && std::fs::exists(path)?;
        let mut file = if is_refused { None } else { Some(File::create(path)?) };
        let (mut buffer, mut due) = (vec![0; left.min(STEP)], Instant::now());
        while left > 0 {
            let step = &mut buffer[..left.min(STEP)];
            reader.read_exact(step)?;
            if let Some(file) = &mut file {
                file.write_all(step)?;
            }
            self.pace(&mut due, step.len());
            left -= step.len();
        }
        Ok(if is_refused { "412 Precondition Failed" } else { "200 OK" })
    }

    /// Waits until `len` more bytes would have crossed the connection.
    fn pace(&self, due: &mut Instant, len: usize) {
        *due += Duration::from_secs_f64(len as f64 / self.cap);
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

/// Begins an upload, or joins its parts if it has any. Returns the body of the reply.
fn multipart(path: &str, parts: usize) -> Result<&'static str> {
    if parts == 0 {
        return Ok("<InitiateMultipartUploadResult><UploadId>1</UploadId>\
                   </InitiateMultipartUploadResult>");
    }
    std::fs::rename(format!("{path}.part1"), path)?;
    let mut whole = File::options().append(true).open(path)?;
    for part in (2..=parts).map(|number| format!("{path}.part{number}")) {
        whole.write_all(&std::fs::read(&part)?)?;
        std::fs::remove_file(part)?;
    }
    Ok("<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>")
}

/// No file is replaced, so one version serves for every file.
fn send_head(mut stream: &TcpStream, status: &str, len: u64) -> Result<()> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {len}\r\nAccept-Ranges: bytes\r\nETag: \"1\"\r\n\
         Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\r\n"
    );
    Ok(stream.write_all(head.as_bytes())?)
}

fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = request.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

fn requested_range(request: &str, size: u64) -> Option<Range<u64>> {
    let range = header(request, "range")?.strip_prefix("bytes=")?;
    Some(match range.split_once('-')? {
        ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}
