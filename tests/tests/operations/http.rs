//! Requests with exactly the headers that a test chooses.

use eventbus_tests::support::within;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// `line` is a method and a path. The Host header is the address, unless `headers` has one.
pub async fn request(address: &str, line: &str, headers: &[&str]) -> Reply {
    let mut request = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
    if !headers.iter().any(|header| header.starts_with("Host:")) {
        request += &format!("Host: {address}\r\n");
    }
    request.extend(headers.iter().chain(&[""]).map(|header| format!("{header}\r\n")));
    let (mut connection, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
    connection.write_all(request.as_bytes()).await.unwrap();
    within(line, connection.read_to_string(&mut reply)).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}
