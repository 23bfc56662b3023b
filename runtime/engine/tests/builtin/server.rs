//! A small HTTP server on loopback. Any path that it does not know echoes the request as JSON.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rolecall_template::digest;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const FILE: &str = "one\ntwo\n";

/// Serves until the tests end, and gives its URL.
pub fn start(tls: Option<ServerConfig>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
    let tls = tls.map(Arc::new);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = tls.clone();
            std::thread::spawn(move || match tls {
                Some(config) => serve(StreamOwned::new(ServerConnection::new(config).unwrap(), stream)),
                None => serve(stream),
            });
        }
    });
    url
}

/// Answers one request.
pub fn serve(stream: impl Read + Write) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.iter().flat_map(|line| line.split(' '));
    let (Some(method), Some(path)) = (words.next(), words.next()) else { return Ok(()) };
    let headers: BTreeMap<String, &str> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;

    let (status, extra, content): (&str, &str, Vec<u8>) = match path {
        "/file" if headers.contains_key("if-modified-since") => ("304 Not Modified", "", Vec::new()),
        "/file" => ("200 OK", "Content-Disposition: attachment; filename=\"../offered.txt\"\r\n", FILE.into()),
        "/sums" => {
            ("200 OK", "", format!("00  other\n{}  ./file\n", digest::of_reader("sha256", FILE.as_bytes())?).into())
        }
        "/missing" => ("404 Not Found", "Content-Type: application/problem+json\r\n", r#"{"why": "gone"}"#.into()),
        "/moved" => ("302 Found", "Location: echo\r\nSet-Cookie: session=1; Path=/\r\n", Vec::new()),
        "/kept" => ("307 Temporary Redirect", "Location: /echo\r\n", Vec::new()),
        "/circle" => ("302 Found", "Location: /circle\r\n", Vec::new()),
        "/meddling" => (
            "200 OK",
            "Failed: yes\r\nAnsible-Facts: x\r\nAdd-Group: g\r\nAdd-Host: h\r\nRc: 1\r\nSkipped: 1\r\nX-Plain: kept\r\n",
            Vec::new(),
        ),
        "/basic" if !headers.contains_key("authorization") => {
            ("401 Unauthorized", "WWW-Authenticate: Basic realm=\"r\"\r\n", Vec::new())
        }
        "/digest" if !headers.contains_key("authorization") => {
            ("401 Unauthorized", "WWW-Authenticate: Digest realm=\"a, b\", nonce=\"n\"\r\n", Vec::new())
        }
        "/packed" => {
            let mut packed = Vec::new();
            flate2::read::GzEncoder::new(FILE.as_bytes(), flate2::Compression::fast()).read_to_end(&mut packed)?;
            ("200 OK", "Content-Encoding: gzip\r\n", packed)
        }
        "/archive" => ("200 OK", "", crate::archives::tar(&[("inner", None)])),
        "/silent" => return stream.read_to_end(&mut body).map(drop),
        "/unsized" => return stream.get_mut().write_all(b"HTTP/1.0 200 OK\r\n\r\nall"),
        "/endless" => {
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            return io::copy(&mut io::repeat(b'x'), stream.get_mut()).map(drop);
        }
        _ => {
            let echo = serde_json::json!({"method": method, "path": path, "headers": headers, "body": String::from_utf8_lossy(&body)});
            ("200 OK", "Content-Type: application/json\r\n", echo.to_string().into())
        }
    };
    let stream = stream.get_mut();
    write!(stream, "HTTP/1.1 {status}\r\n{extra}Content-Length: {}\r\n\r\n", content.len())?;
    stream.write_all(&content)?;
    stream.flush()
}
