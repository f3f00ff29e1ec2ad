//! Just enough HTTP to get an object from, or put it on, one of the benchmark's servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use benchmark_native::protocol::Result;

/// One connection, which is kept open.
#[derive(Default)]
pub struct Client(Option<BufReader<TcpStream>>);

impl Client {
    pub fn get(&mut self, url: &str, body: &mut Vec<u8>) -> Result<()> {
        self.exchange(url, None, body)
    }

    pub fn put(&mut self, url: &str, content: &[u8]) -> Result<()> {
        self.exchange(url, Some(content), &mut Vec::new())
    }

    fn exchange(&mut self, url: &str, content: Option<&[u8]>, body: &mut Vec<u8>) -> Result<()> {
        let (host, path) = url.trim_start_matches("http://").split_once('/').ok_or("no path")?;
        let stream = match &mut self.0 {
            Some(stream) => stream,
            none => {
                let stream = TcpStream::connect(host)?;
                stream.set_nodelay(true)?;
                none.insert(BufReader::new(stream))
            }
        };
        let (method, length) = match content {
            Some(content) => ("PUT", format!("Content-Length: {}\r\n", content.len())),
            None => ("GET", String::new()),
        };
        let request = format!("{method} /{path} HTTP/1.1\r\nHost: {host}\r\n{length}\r\n");
        stream.get_mut().write_all(request.as_bytes())?;
        stream.get_mut().write_all(content.unwrap_or_default())?;

        let mut head = String::new();
        while stream.read_line(&mut head)? > "\r\n".len() {}
        let len = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let len = len.filter(|_| head.starts_with("HTTP/1.1 200"));
        body.resize(len.ok_or_else(|| format!("{url}: {head}"))?.parse()?, 0);
        Ok(stream.read_exact(body)?)
    }
}
