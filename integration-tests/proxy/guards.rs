//! Credentials, TLS and limits.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use super::*;
use crate::security::{SECRET, STORES, store};
use crate::support::{Folder, serve, wait_until};

const VERSIONS: &str = "/subjects/shop-orders-value/versions";

/// Sends bytes, and reads until the proxy closes the connection.
fn exchange(proxy: &Proxy, bytes: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", proxy.port())).unwrap();
    let mut response = String::new();
    stream.write_all(bytes.as_bytes()).and_then(|()| stream.read_to_string(&mut response)).ok();
    response
}

/// A registry that gives one reply to everything, and notes each request.
fn recorder(status: &'static str, body: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let noted = requests.clone();
    let port = serve(None, move |request| {
        noted.lock().unwrap().push(request.to_lowercase());
        (status.into(), body.into())
    });
    (format!("http://127.0.0.1:{port}"), requests)
}

#[test]
fn a_caller_without_credentials_gets_nothing_that_another_has_fetched_and_none_are_lent() {
    let registry = Direct::start();
    registry.register("shop-orders-value", &orders(&[]));
    let login = format!("Bearer {SECRET}");
    registry.0.require_authorization(&login);
    let own = format!("--verbose --set source.schema.registry.bearer.auth.token={SECRET}");
    let consumers = registry.proxy("consumers", &format!("{SHOP} {own}"));
    let producers = registry.proxy("producers", &format!("{SHOP} {own}"));
    let refusing = registry.proxy("producers", &format!("--flatten {SHOP} {own}"));
    let with_login = |proxy: &Proxy, method, path, body: &Value| {
        Reply::of(request(&proxy.url, method, path, body).header("authorization", &login))
    };
    let shown = json!({ "schema": with_login(&consumers, "GET", "/schemas/ids/1", &Value::Null).ok()["schema"] });
    for (proxy, method, path, body, status) in [
        (&consumers, "GET", "/schemas/ids/1", &Value::Null, 200),
        (&consumers, "GET", "/subjects/shop-orders-value/versions/1", &Value::Null, 200),
        (&consumers, "POST", "/subjects/shop-orders-value", &shown, 200),
        (&consumers, "POST", VERSIONS, &shown, 200),
        (&consumers, "GET", "/subjects", &Value::Null, 200),
        (&producers, "POST", VERSIONS, &orders(&[]), 200),
        (&refusing, "POST", VERSIONS, &orders(&[]), 422),
    ] {
        assert_eq!(with_login(proxy, method, path, body).status, status, "{path}");
        Reply::of(request(&proxy.url, method, path, body)).expect_error(401, &[]);
    }
    for proxy in [consumers, producers, refusing] {
        assert!(!proxy.stop().expect(0, &["each caller must bring its own"]).err.contains(SECRET));
    }
}

#[test]
fn headers_pass_both_ways_but_for_those_of_one_connection() {
    let (url, requests) = recorder("418 Teapot\r\nwww-authenticate: Basic\r\nkeep-alive: timeout=5", "[]");
    let with_login = url.replace("//", &format!("//me:{SECRET}@")) + "/apis/v7";
    let proxy =
        Proxy::with_job("consumers", &with_login, SHOP, "source.schema.registry.bearer.auth.logical.cluster=own");
    let head = "GET /config?a=b%20c&d HTTP/1.1\r\nhost: proxy.example\r\ntarget-sr-cluster: theirs\r\n\
                connection: close, x-hop\r\nx-hop: 1\r\nproxy-authorization: Basic eA==\r\n\r\n";
    let response = exchange(&proxy, head);
    assert!(response.starts_with("HTTP/1.1 418") && response.ends_with("[]"), "{response}");
    assert!(response.contains("www-authenticate: Basic") && !response.contains("keep-alive"), "{response}");

    let sent = requests.lock().unwrap().remove(0);
    assert!(sent.starts_with("get /apis/v7/config?a=b%20c&d http/1.1") && sent.contains("target-sr-cluster: theirs"));
    for absent in ["authorization", "x-hop", "proxy.example", ": own"] {
        assert!(!sent.contains(absent), "{sent}");
    }
}

#[test]
fn it_talks_only_to_the_registry_and_only_below_its_path() {
    let (elsewhere, strayed) = recorder("200 OK", "[]");
    let (url, requests) = recorder("200 OK", "[]");
    let proxy = Proxy::start("consumers", &format!("{url}/apis/v7"), SHOP);
    let status =
        |line: &str| exchange(&proxy, &format!("{line} HTTP/1.1\r\nconnection: close\r\n\r\n"))[9..12].to_owned();
    for path in ["/../admin", "/subjects/%2e%2E/x", "/subjects/..%2F..%2Fadmin", "/..;/admin", "/a\\..\\admin"] {
        assert_eq!(status(&format!("GET {path}")), "400", "{path}");
    }
    assert_eq!(status(&format!("CONNECT {}", &elsewhere[7..])), "400");
    assert_eq!(requests.lock().unwrap().len(), 0);

    assert_eq!(status(&format!("GET {elsewhere}/subjects")), "200");
    assert_eq!(status(&format!("GET /{}/subjects", &elsewhere[6..])), "200");
    assert!(requests.lock().unwrap().iter().all(|request| request.starts_with("get /apis/v7/")));

    let location = format!("307 Go\r\nlocation: {elsewhere}/subjects").leak();
    let redirected = Proxy::start("producers", &recorder(location, "").0, SHOP);
    assert_eq!(redirected.get("/subjects").status, 307);
    redirected.post(VERSIONS, &orders(&[])).expect_error(502, &["redirects"]);
    assert_eq!(strayed.lock().unwrap().len(), 0);
}

#[test]
fn it_serves_tls_and_reaches_a_registry_over_tls() {
    let registry = Direct::start();
    let inner = Proxy::with_job("producers", &registry.0.url(), SHOP, &store("proxy.", "keystore", "server.p12"));
    assert!(inner.url.starts_with("https://"));
    assert_eq!(exchange(&inner, "GET /subjects HTTP/1.1\r\n\r\n"), "");

    let trust = |file| store("source.schema.registry.", "truststore", file);
    let outer = Proxy::with_job("consumers", &inner.url, SHOP, &trust("trust-server.p12"));
    let id = outer.post(VERSIONS, &orders(&[])).ok()["id"].clone();
    assert_eq!(name(&registry.get(&format!("/schemas/ids/{id}")).ok()), "com.shop.orders");
    let doubting = Proxy::with_job("consumers", &inner.url, SHOP, &trust("trust-client.p12"));
    doubting.get("/subjects").expect_error(503, &["certificate verify failed"]);

    let start = |job: &str| {
        Folder::new().write("job", job).run(&format!("proxy --for producers --registry {} -c job {SHOP}", inner.url))
    };
    start(&format!("proxy.ssl.keystore.location={}", STORES.path("server.pem").display()))
        .expect(2, &["no private key"]);
    start("proxy.ssl.truststore.location=x").expect(2, &["proxy.ssl.truststore.location"]);
}

#[test]
fn input_past_a_limit_is_refused_before_it_has_all_come() {
    let registry = Direct::start();
    let limits = "limits.proxy.body.bytes=1000\nlimits.proxy.header.bytes=2000\nlimits.registry.reply.bytes=100";
    let proxy = Proxy::with_job("consumers", &registry.0.url(), SHOP, limits);
    let post = format!("POST {VERSIONS} HTTP/1.1\r\n");
    for (bytes, status, words) in [
        (format!("{post}content-length: 99999999999\r\n\r\n"), "413", "limits.proxy.body.bytes"),
        (format!("{post}transfer-encoding: chunked\r\n\r\nFFFFFF\r\n{}", "x".repeat(1001)), "413", "limit of 1000"),
        (format!("{post}x: {}", "x".repeat(2001)), "431", ""),
        (format!("{post}transfer-encoding: chunked\r\n\r\nnonsense\r\n"), "400", "malformed"),
        ("\u{1}\u{2}\r\n\r\n".to_owned(), "400", ""),
    ] {
        let response = exchange(&proxy, &bytes);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(words), "{response}");
    }
    assert_eq!(registry.0.take_requests(), [""; 0]);

    registry.register("shop-orders-value", &orders(&[]));
    proxy.get("/schemas/ids/1").expect_error(502, &["limits.registry.reply.bytes"]);
}

#[test]
fn a_caller_that_stalls_is_cut_off() {
    let registry = Direct::start();
    let proxy =
        Proxy::with_job("producers", &registry.0.url(), SHOP, "limits.proxy.idle.ms=500\nlimits.proxy.call.ms=500");
    assert_eq!(exchange(&proxy, ""), "");
    assert_eq!(exchange(&proxy, "GET /subjects HTT"), "");
    let response = exchange(&proxy, &format!("POST {VERSIONS} HTTP/1.1\r\ncontent-length: 9\r\n\r\n{{"));
    assert!(response.contains("limits.proxy.call.ms") && response.starts_with("HTTP/1.1 408"), "{response}");
}

#[test]
fn a_connection_past_the_limit_is_told_to_try_again() {
    let registry = Direct::start();
    let proxy = Proxy::with_job("producers", &registry.0.url(), SHOP, "limits.proxy.connections=2");
    let held = [(); 2].map(|()| TcpStream::connect(("127.0.0.1", proxy.port())).unwrap());
    proxy.get("/subjects").expect_error(503, &["limits.proxy.connections"]);
    drop(held);
    wait_until("the proxy has room again", || proxy.get("/subjects").status == 200);
}

#[test]
fn callers_that_do_not_read_cannot_fill_the_memory() {
    let schema = json!({ "type": "record", "name": "big", "fields": [], "doc": "x".repeat(7 << 20) });
    let (url, _) = recorder("200 OK", json!({ "schema": schema.to_string() }).to_string().leak());
    let proxy = Proxy::with_job("consumers", &url, SHOP, "limits.registry.reply.bytes=16777216");
    let path = "/subjects/shop-big-value/versions/1";
    let mut unread = Vec::new();
    // The kernel's buffers may take some replies whole.
    let refusal = loop {
        let response = request(&proxy.url, "GET", path, &Value::Null).send().unwrap();
        if response.status() != 200 || unread.len() == 20 {
            break response;
        }
        unread.push(response);
    };
    assert_eq!(refusal.status(), 503);
    drop(unread);
    wait_until("the proxy has room again", || proxy.get(path).status == 200);
}
