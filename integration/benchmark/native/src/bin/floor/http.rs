//! Just enough HTTP to fetch an object from one of the benchmark's servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use benchmark_native::protocol::Result;

/// One connection, which is kept open.
#[derive(Default)]
pub struct Client(Option<BufReader<TcpStream>>);

impl Client {
    pub fn get(&mut self, url: &str, body: &mut Vec<u8>) -> Result<()> {
        let (host, path) = url.trim_start_matches("http://").split_once('/').ok_or("no path")?;
        let stream = match &mut self.0 {
            Some(stream) => stream,
            none => none.insert(BufReader::new(TcpStream::connect(host)?)),
        };
        let request = format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        stream.get_mut().write_all(request.as_bytes())?;

        let mut head = String::new();
        while stream.read_line(&mut head)? > "\r\n".len() {}
        let len = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let len = len.filter(|_| head.starts_with("HTTP/1.1 200"));
        body.resize(len.ok_or_else(|| format!("{url}: {head}"))?.parse()?, 0);
        Ok(stream.read_exact(body)?)
    }
}
