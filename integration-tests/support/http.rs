//! Just enough HTTP to ask a job for its metrics, to stand in for a token issuer, and to hold answers back.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use openssl::ssl::SslAcceptor;

/// A proxy before a registry. While it is closed, requests wait and get no answer.
pub struct Gate {
    pub url: String,
    is_closed: Arc<AtomicBool>,
    has_held_a_request: Arc<AtomicBool>,
}

impl Gate {
    /// It is open at first.
    pub fn before(registry_url: String) -> Self {
        let is_closed = Arc::new(AtomicBool::new(false));
        let has_held_a_request = Arc::new(AtomicBool::new(false));
        let closed = is_closed.clone();
        let held = has_held_a_request.clone();
        let client = reqwest::blocking::Client::new();
        let port = serve(None, move |request| {
            while closed.load(SeqCst) {
                held.store(true, SeqCst);
                std::thread::sleep(Duration::from_millis(10));
            }
            let (head, body) = request.split_once("\r\n\r\n").unwrap();
            let mut words = head.split(' ');
            let method = words.next().unwrap().parse().unwrap();
            let url = format!("{registry_url}{}", words.next().unwrap());
            let reply = client.request(method, url).body(body.to_owned()).send().unwrap();
            (reply.status().to_string(), reply.text().unwrap())
        });
        Self { url: format!("http://127.0.0.1:{port}"), is_closed, has_held_a_request }
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    pub fn open(&self) {
        self.is_closed.store(false, SeqCst);
    }

    pub fn has_held_a_request(&self) -> bool {
        self.has_held_a_request.load(SeqCst)
    }
}

/// The whole response, or nothing if no one listens.
pub fn get(port: u16, path: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).ok();
    }
    response
}

/// Answers each request, given as text, with a status line's end and a body. Returns the port.
pub fn serve(tls: Option<SslAcceptor>, answer: impl Fn(&str) -> (String, String) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            match &tls {
                Some(tls) => tls.accept(stream).ok().and_then(|tls_stream| respond(tls_stream, &answer)),
                None => respond(stream, &answer),
            };
        }
    });
    port
}

fn respond(stream: impl Read + Write, answer: &impl Fn(&str) -> (String, String)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut request = String::new();
    while reader.read_line(&mut request).ok()? > 2 {}
    let length = request.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    let (status, body) = answer(&request);
    write!(
        reader.get_mut(),
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()
}
