//! Starting, outages, health and stopping.

use std::net::TcpStream;

use super::*;
use crate::support::{Folder, Gate, free_ports, get, wait_until};

#[test]
fn a_job_that_no_proxy_can_do_is_refused_at_the_start() {
    let registry = Direct::start();
    let whole = format!("--for producers {SHOP}");
    for (flags, words) in [
        (SHOP.to_owned(), "proxy.for"),
        ("--for producers --namespace a".into(), "topics"),
        ("--for producers --topics a".into(), "would change nothing"),
        ("--for producers --topics a --conform latest".into(), "schema.file"),
        (format!("{whole} --set target.schema.registry.context=.other"), "serves only one registry"),
        (format!("{whole} --set target.value.format=json"), "target.value.format"),
        (format!("{whole} --set value.format=json"), "value.format"),
        (format!("{whole} --set value.subject.name.strategy=RecordNameStrategy"), "subjects.regex"),
        (format!("{whole} --set key.subject.name.strategy=TopicRecordNameStrategy"), "keys from values"),
        (format!("{whole} --set value.subject.name.strategy=AssociatedNameStrategy"), "by its name alone"),
        (format!("{whole} --listen {}", &registry.0.url()[7..]), "could not listen"),
        (format!("{whole} --listen nonsense"), "proxy.listen"),
    ] {
        Folder::new().run(&format!("proxy --registry {} {flags}", registry.0.url())).expect(2, &[words]);
    }
    Folder::new().run(&format!("proxy {whole}")).expect(2, &["--registry"]);
}

#[test]
fn a_registry_that_is_away_gives_a_status_that_clients_retry_and_fails_readiness() {
    let registry = Direct::start();
    let [port] = free_ports();
    let proxy = registry.proxy("consumers", &format!("{SHOP} --set http.listen=127.0.0.1:{port}"));
    registry.register("shop-orders-value", &orders(&[]));
    proxy.get("/schemas/ids/1").ok();
    proxy.get("/subjects").ok();
    assert!(get(port, "/readyz").contains(r#""ready":true"#));

    drop(registry);
    wait_until("the proxy notices without a call", || get(port, "/readyz").contains(" 503 "));
    proxy.get("/schemas/ids/1").expect_error(503, &["unavailable"]);
    assert!(get(port, "/healthz").contains(" 200 "));
    let metrics = get(port, "/metrics");
    for outcome in ["passed", "rewritten", "unavailable"] {
        assert!(metrics.contains(&format!("reschema_proxy_calls_total{{outcome=\"{outcome}\"}} 1\n")), "{metrics}");
    }
    assert!(metrics.contains("reschema_proxy_call_seconds_count 3\n"), "{metrics}");
    proxy.stop().expect(0, &["is unavailable"]);
}

#[test]
fn a_silent_registry_gives_the_same_status_and_a_second_url_takes_over() {
    let registry = Direct::start();
    let gate = Gate::before(registry.0.url());
    gate.close();
    for (key, words) in [
        ("source.schema.registry.http.read.timeout.ms", "http.read.timeout.ms"),
        ("limits.proxy.call.ms", "longer than"),
    ] {
        Proxy::with_job("producers", &gate.url, SHOP, &format!("{key}=300"))
            .get("/subjects")
            .expect_error(503, &[words]);
    }
    gate.open();

    let gone = Direct::start().0.url();
    wait_until("the first registry is gone", || TcpStream::connect(&gone[7..]).is_err());
    let proxy = Proxy::start("producers", &format!("{gone},{}", registry.0.url()), SHOP);
    proxy.post("/subjects/shop-orders-value/versions", &orders(&[])).ok();
}

#[test]
fn a_proxy_that_is_its_own_registry_says_so() {
    let [port] = free_ports();
    let flags = format!("{SHOP} --set proxy.listen=127.0.0.1:{port}");
    Proxy::start("consumers", &format!("http://127.0.0.1:{port}"), &flags)
        .get("/subjects")
        .expect_error(508, &["leads back"]);
}

#[test]
fn a_stop_finishes_the_call_that_is_under_way_and_waits_for_no_idle_connection() {
    let registry = Direct::start();
    let gate = Gate::before(registry.0.url());
    let proxy = Proxy::start("producers", &gate.url, &format!("{SHOP} --log-format json"));
    let _idle = TcpStream::connect(("127.0.0.1", proxy.port())).unwrap();
    gate.close();
    let call = request(&proxy.url, "POST", "/subjects/shop-orders-value/versions", &orders(&[]));
    let call = std::thread::spawn(|| Reply::of(call));
    wait_until("the call has reached the registry", || gate.has_held_a_request());
    proxy.process.send("TERM");
    wait_until("the proxy takes no connection", || TcpStream::connect(("127.0.0.1", proxy.port())).is_err());
    gate.open();
    assert_eq!(call.join().unwrap().ok()["id"], 1);
    let log = proxy.process.finish().expect(0, &["orders is rewritten as com.shop.orders"]).err;
    assert!(log.lines().all(|line| line.parse::<Value>().is_ok_and(|entry| entry["level"] == "info")), "{log}");
}

#[test]
fn a_connectors_own_proxy_keys_do_not_stop_another_command() {
    let job = "connector.class=Http\nproxy.port=3128\nproxy.ssl.enabled=true\nproxy.ssl.keystore.location=absent";
    let folder = Folder::new();
    folder.write("job", job).write("a.avsc", record("a", &[]));
    folder.run("schema a.avsc -c job --namespace com.shop").expect(0, &["com.shop", "proxy.port"]);
}
