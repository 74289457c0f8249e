//! Registries that lag, throttle, stay silent or turn us away.

use std::net::TcpListener;
use std::time::Duration;

use reschema_wire::{Reference, SchemaText};

use crate::support::{Pair, avro, frame, free_ports, one, reschema, serve, wait_until};

#[test]
fn a_new_id_is_waited_for_and_an_unknown_one_is_asked_for_only_a_few_times() {
    let pair = Pair::new([&[("lag-value", 1, &one("A", "int"))], &[]]);
    let (stage, job) = pair.job("lag", &[avro("lag", &frame(1), &[2])]);
    let running =
        stage.start(&format!("run {job} --set errors.tolerance=all --set source.schema.registry.max.lag.ms=60000"));
    wait_until("the job is under way", || stage.end("out.lag") == 1);
    pair.servers[0].set_lag(Duration::from_secs(600));
    let new = stage.register("lag-value", &one("A", "long"));
    stage.produce(&vec![avro("lag", &new, &[2]); 300]);
    wait_until("the job has been told that there is no such id", || {
        pair.servers[0].take_requests().iter().any(|request| request.starts_with("GET /schemas/ids/2"))
    });
    pair.servers[0].set_lag(Duration::ZERO);
    wait_until("all records are copied", || stage.end("out.lag") == 301);
    assert!(!running.signal("TERM").expect(0, &[]).err.contains("skipped the bad record"));

    stage.produce(&vec![avro("lag", &frame(99), &[2]); 300]);
    let job = format!(
        "{job} --set errors.tolerance=all --set source.schema.registry.max.lag.ms=300 --until-end --format json"
    );
    assert_eq!(stage.run(&format!("run {job}")).expect(0, &[]).json()["topics"][0]["skipped"], 300);
    let calls =
        pair.servers[0].take_requests().iter().filter(|request| request.starts_with("GET /schemas/ids/99")).count();
    assert!((2..10).contains(&calls), "{calls}");

    // Many unknown ids do not use up the patience for one that may be new. Unlikely ones do.
    stage.produce(&Vec::from_iter((100..110).map(|id| avro("lag", &frame(id), &[2]))));
    stage.produce(&Vec::from_iter((0..10).map(|id| avro("lag", &[0, 0x7f, 0, 0, id], &[2]))));
    stage.run(&format!("run {job}")).expect(0, &[]);
    let requests = pair.servers[0].take_requests();
    let calls =
        |id: i32| requests.iter().filter(|request| request.starts_with(&format!("GET /schemas/ids/{id}?"))).count();
    assert!(calls(109) > 1 && calls(0x7f00_0009) == 1, "{requests:?}");
}

#[test]
fn every_write_is_read_back_with_patience() {
    for flags in ["", "--preserve-ids"] {
        let pair = Pair::new([&[("x.Part", 4, &one("x.Part", "int")), ("a-value", 5, &one("A", "int"))], &[]]);
        let mut whole = SchemaText::new(one("A", "x.Part"));
        whole.references.push(Reference { name: "x.Part".into(), subject: "x.Part".into(), version: 1 });
        pair.source.soft_delete("a-value", 1).unwrap();
        pair.source.register("a-value", &whole).unwrap();
        pair.servers[1].set_lag(Duration::from_millis(50));
        pair.migrate(&format!("--apply --set target.schema.registry.max.lag.ms=60000 {flags}"))
            .expect(0, &["Registered 3 versions"]);
        pair.servers[1].set_lag(Duration::ZERO);
        assert_eq!(pair.target.versions("a-value").unwrap(), [2]);
    }

    let pair = Pair::new([&[("a-value", 5, &one("A", "int"))], &[]]);
    pair.servers[1].set_lag(Duration::from_secs(600));
    pair.migrate("--apply --set target.schema.registry.max.lag.ms=50").expect(2, &["does not show id 1", "max.lag.ms"]);
}

#[test]
fn retry_after_is_honoured_without_using_up_the_retries() {
    let subjects: Vec<_> = (0..60).map(|n| format!("s{n}-value")).collect();
    let pair = Pair::new([&subjects.iter().map(|subject| (subject.as_str(), 1, r#""int""#)).collect::<Vec<_>>(), &[]]);
    pair.servers.iter().for_each(|server| server.limit_rate(75));
    pair.migrate("--apply --set source.schema.registry.max.retries=0").expect(0, &["Registered 60 versions"]);
}

#[test]
fn a_list_that_ends_at_a_thousand_and_cannot_be_paged_is_named() {
    let subjects = serde_json::Value::from_iter((0..1000).map(|n| format!("s{n}"))).to_string();
    let port = serve(None, move |request| match request.split(['?', ' ']).nth(1).unwrap() {
        "/subjects" => ("200 OK".into(), subjects.clone()),
        "/config" => ("200 OK".into(), "{}".into()),
        path if path.starts_with("/mode") => ("404 Not Found".into(), "{}".into()),
        _ => ("404 Not Found".into(), r#"{"error_code":40401}"#.into()),
    });
    reschema(&format!("migrate --registry http://127.0.0.1:{port} --set subjects.regex=s1"))
        .expect(0, &["subject-list-cut"]);
}

#[test]
fn a_silent_url_is_left_and_not_tried_again() {
    let pair = Pair::new([&[("a-value", 1, &one("A", "int"))], &[]]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let connections = || std::iter::from_fn(|| silent.accept().ok()).count();
    let (silent_url, [closed]) = (format!("http://{}", silent.local_addr().unwrap()), free_ports());
    let keys = "--set source.schema.registry.http.read.timeout.ms=2000 --set source.schema.registry.http.connect.timeout.ms=2000";

    let urls = format!("{silent_url},http://127.0.0.1:{closed},{}", pair.source.url());
    let line =
        format!("migrate --registry {urls} {keys} --set source.schema.registry.max.retries=0 {}", pair.to_target());
    reschema(&line).expect(0, &["would register 1 version"]);
    assert_eq!(connections(), 1);
    reschema(&format!("migrate --registry {silent_url} {keys}")).expect(2, &["no answer came within 2000 ms"]);
    assert_eq!(connections(), 1);
}

#[test]
fn a_refusal_in_mid_run_ends_a_run_that_is_meant_to_end() {
    let large = one("Large", "int").replace(r#""fields""#, &format!(r#""doc":"{}","fields""#, "x".repeat(5000)));
    let pair = Pair::new([&[("mid-value", 1, &one("A", "int")), ("else-value", 2, &large)], &[]]);
    let (stage, job) = pair.job("mid", &[1, 2].map(|id| avro("mid", &frame(id), &[2])));
    for status in [401, 403] {
        pair.servers[0].fail_matching("/schemas/ids/2", status);
        stage.run(&format!("run {job} --until-end")).expect(2, &[&format!("answered {status}")]);
    }
    pair.servers[0].fail_matching("", 0);
    stage
        .run(&format!("run {job} --until-end --set limits.registry.reply.bytes=4000"))
        .expect(2, &["limits.registry.reply.bytes"]);
    assert_eq!(stage.committed("mid", "mid"), Some(1));
}
