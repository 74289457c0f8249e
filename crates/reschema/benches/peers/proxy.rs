//! What the proxy adds to a call, what its connections cost, and how soon it answers after its start. The registry is
//! the sandbox's, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use reschema_sandbox::{Capture, RegistryServer};
use serde_json::{Value, json};

use crate::measure::{RUNS, Spread, heading, peak_megabytes, reschema};
use crate::support::free_ports;

const CALLS: usize = 5000;
const CONNECTIONS: usize = 1000;
const SUBJECT: &str = "shop-customers-value";

/// A proxy that ends when it is dropped.
struct Proxy {
    process: Child,
    address: String,
}

/// A bare HTTP connection. A real client would add its own time and connection pool to what is measured.
struct Connection(BufReader<TcpStream>);

impl Proxy {
    fn start(audience: &str, registry: &RegistryServer) -> Self {
        let [port] = free_ports();
        let address = format!("127.0.0.1:{port}");
        let job =
            format!("--listen {address} --registry {} --topics-regex shop-.* --namespace com.shop", registry.url());
        let process = reschema(&format!("proxy --for {audience} {job}")).stderr(Stdio::null()).spawn().unwrap();
        Self { process, address }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

impl Connection {
    /// Waits until something listens.
    fn to(address: &str) -> Self {
        let began = Instant::now();
        loop {
            match TcpStream::connect(address) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| Self(BufReader::new(stream))).unwrap(),
                Err(error) => assert!(began.elapsed() < Duration::from_secs(10), "{error}"),
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn send(&mut self, request: &str) {
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
    }

    /// The body of a reply, which must be a success.
    fn receive(&mut self) -> String {
        let mut head = String::new();
        while self.0.read_line(&mut head).unwrap() > 2 {}
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
        let mut body = String::new();
        self.0.by_ref().take(length).read_to_string(&mut body).unwrap();
        body
    }

    fn call(&mut self, request: &str) -> String {
        self.send(request);
        self.receive()
    }

    fn milliseconds(&mut self, request: &str) -> f64 {
        let began = Instant::now();
        self.call(request);
        began.elapsed().as_secs_f64() * 1e3
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: registry\r\n\r\n")
}

/// Posts the schema of a reply.
fn post(path: &str, reply: &str) -> String {
    let body = json!({ "schema": reply.parse::<Value>().unwrap()["schema"] }).to_string();
    format!("POST {path} HTTP/1.1\r\nhost: registry\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn report() {
    let registry = RegistryServer::start().unwrap();
    registry.load(&Capture::demo().unwrap()).unwrap();
    let mut direct = Connection::to(&registry.url()["http://".len()..]);
    let stored = direct.call(&get(&format!("/subjects/{SUBJECT}/versions/latest")));
    let id = stored.parse::<Value>().unwrap()["id"].clone();
    let by_id = get(&format!("/schemas/ids/{id}?subject={SUBJECT}"));
    let consumers = Proxy::start("consumers", &registry);
    let producers = Proxy::start("producers", &registry);
    let shown = Connection::to(&consumers.address).call(&by_id);
    assert!(shown.contains("com.shop"));

    let bare_id = get(&format!("/schemas/ids/{id}"));
    let lookup = format!("/subjects/{SUBJECT}");
    let register = post(&format!("{lookup}/versions"), &stored);
    heading(&["Call", "Added ms, median", "Added ms, 99th percentile"]);
    for (name, proxy, proxied, plain) in [
        ("Passed through", &consumers, &get("/config"), &get("/config")),
        ("A schema by id and subject", &consumers, &by_id, &by_id),
        ("A schema by id alone", &consumers, &bare_id, &bare_id),
        ("A lookup of the schema that was shown", &consumers, &post(&lookup, &shown), &post(&lookup, &stored)),
        ("A producer's registration", &producers, &register, &register),
    ] {
        let mut through = Connection::to(&proxy.address);
        let mut added = || Spread::of((0..CALLS).map(|_| through.milliseconds(proxied) - direct.milliseconds(plain)));
        let runs: Vec<_> = (0..RUNS).map(|_| added()).collect();
        registry.take_requests();
        let [median, tail] = [0.5, 0.99].map(|share| Spread::of(runs.iter().map(|run| run.at(share))));
        println!("| {name} | {median} | {tail} |");
    }

    println!();
    heading(&["Measure", "Value"]);
    let memory = Spread::of((0..RUNS).map(|_| megabytes_with_connections(&registry, &by_id)));
    println!("| Peak MB with {CONNECTIONS} connections, all calling at once | {memory} |");
    let start = || {
        let began = Instant::now();
        let proxy = Proxy::start("consumers", &registry);
        Connection::to(&proxy.address).call(&by_id);
        began.elapsed().as_secs_f64() * 1e3
    };
    println!("| From the start to the first rewritten schema, ms | {} |", Spread::of((0..RUNS).map(|_| start())));
}

fn megabytes_with_connections(registry: &RegistryServer, request: &str) -> f64 {
    rlimit::increase_nofile_limit(4 * CONNECTIONS as u64).unwrap();
    let proxy = Proxy::start("consumers", registry);
    let mut connections: Vec<_> = (0..CONNECTIONS).map(|_| Connection::to(&proxy.address)).collect();
    for _ in 0..10 {
        connections.iter_mut().for_each(|connection| connection.send(request));
        assert!(connections.iter_mut().all(|connection| connection.receive().contains("com.shop")));
    }
    peak_megabytes(proxy.process.id()).unwrap()
}
