//! `reschema plan` as a whole process, on 1,000 topics of 10 versions, with 5 ms of latency on every call
//! to the sandbox's registry.

use std::process::Command;
use std::time::{Duration, Instant};

use reschema_sandbox::{Broker, Capture, CapturedSchema, RegistryServer};
use reschema_testkit::json_lines;
use serde_json::{Value, json};

fn main() {
    let broker = Broker::start().unwrap();
    let registry = RegistryServer::start().unwrap();
    let line = json_lines("captures/shop-jdbc/schemas.jsonl")
        .into_iter()
        .find(|line| line["subject"] == "shop-customers-value")
        .unwrap();
    let mut capture = Capture::default();
    for table in 0..1000 {
        broker.create_topic(&format!("db-{table}")).unwrap();
        let mut schema: Value = serde_json::from_str(line["schema"].as_str().unwrap()).unwrap();
        schema["name"] = json!(format!("table{table}"));
        for version in 0..10 {
            schema["fields"]
                .as_array_mut()
                .unwrap()
                .push(json!({ "name": format!("added{version}"), "type": ["null", "int"], "default": null }));
            capture.schemas.push(CapturedSchema {
                subject: format!("db-{table}-value"),
                id: 10 * table + version + 1,
                schema: schema.to_string(),
            });
        }
    }
    registry.load(&capture).unwrap();
    registry.set_latency(Duration::from_millis(5));

    let mut command = Command::new(env!("CARGO_BIN_EXE_reschema"));
    command.args(["plan", "--topics-regex", "db-.*", "--namespace", "com.shop", "--to", "fixed.${topic}"]);
    command.args(["--bootstrap-server", &broker.bootstrap_servers(), "--registry", &registry.url()]);
    for _ in 0..3 {
        let start = Instant::now();
        let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
        let elapsed = start.elapsed();
        assert!(report.contains("register 10000 schemas under 1000 subjects"), "{report}");
        println!(
            "plan: {elapsed:.2?}, {} calls, a report of {} lines",
            registry.take_requests().len(),
            report.lines().count()
        );
    }
}
