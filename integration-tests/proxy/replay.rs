//! The exchanges that were recorded with Confluent's registry, through the proxy.

use std::sync::{Arc, Mutex};

use reschema_testkit::{json_lines, path};

use super::*;
use crate::support::serve;

/// Every recorded subject is in this job, as each is taken for a record's name.
const EVERY_SUBJECT: &str = "--set subjects.regex=.* --set value.subject.name.strategy=RecordNameStrategy";

struct Exchange {
    /// As `scenario:line`.
    place: String,
    recorded: Value,
}

impl Exchange {
    fn text(&self, member: &str) -> &str {
        self.recorded[member].as_str().unwrap()
    }

    fn send_to(&self, url: &str) -> Reply {
        Reply::of(request(url, self.text("method"), self.text("path"), &self.recorded["body"]))
    }
}

fn scenarios() -> Vec<Vec<Exchange>> {
    let files = std::fs::read_dir(path("testdata/registry")).unwrap();
    let names = files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
    let read = |name: String| {
        let lines = (1..).zip(json_lines(&format!("registry/{name}.jsonl")));
        lines.map(|(line, recorded)| Exchange { place: format!("{name}:{line}"), recorded }).collect()
    };
    names.map(read).collect()
}

#[test]
fn outside_the_job_each_request_and_each_reply_passes_as_it_was_recorded() {
    let next = Arc::new(Mutex::new(Value::Null));
    let received = Arc::new(Mutex::new(Vec::new()));
    let recorded = next.clone();
    let requests = received.clone();
    // It plays back the reply at hand. What the proxy asks beside the call itself is about nothing in the job.
    let port = serve(None, move |request| {
        let recorded = recorded.lock().unwrap();
        let mut requests = requests.lock().unwrap();
        requests.push(request.to_owned());
        if requests.len() > 1 {
            // One object serves as a version of an id, as an id of a GUID, and as a schema that is referred to.
            let other = json!({ "subject": "s", "context": ".", "id": 1, "schema": "\"int\"" });
            let is_list = request.contains("/ids ") || request.contains("/versions?deleted=true");
            return ("200 OK".into(), if is_list { json!([other]) } else { other }.to_string());
        }
        let body = if recorded["response"].is_null() { String::new() } else { recorded["response"].to_string() };
        (format!("{} Recorded", recorded["status"]), body)
    });
    for audience in ["producers", "consumers"] {
        let proxy = Proxy::start(audience, &format!("http://127.0.0.1:{port}"), SHOP);
        let mut count = 0;
        for exchange in scenarios().iter().flatten() {
            let Exchange { place, recorded } = exchange;
            next.lock().unwrap().clone_from(recorded);
            received.lock().unwrap().clear();
            let reply = exchange.send_to(&proxy.url);
            let body = if reply.body == "" { Value::Null } else { reply.body };
            assert_eq!((&json!(reply.status), &body), (&recorded["status"], &recorded["response"]), "{place}");

            let requests = received.lock().unwrap();
            let line = format!("{} {} HTTP/1.1", exchange.text("method"), exchange.text("path"));
            let sent = if recorded["body"].is_null() { String::new() } else { recorded["body"].to_string() };
            assert!(requests[0].starts_with(&line) && requests[0].ends_with(&sent), "{place}: {}", requests[0]);
            count += 1;
        }
        assert!(count > 600, "{count}");
    }
}

/// What a caller sees of a reply, apart from the schema and the GUID that is made of it.
fn essence(reply: &Reply) -> Value {
    let members = ["error_code", "id", "version", "is_compatible"].map(|member| &reply.body[member]);
    json!([reply.status, members])
}

/// Replays each scenario on two registries, one of them through a proxy, and returns where the answers differ. After
/// a registration that differs the two hold different things, so the rest of that scenario is left out.
fn differences(audience: &str, mut check: impl FnMut(&Exchange, &Reply)) -> Vec<String> {
    let mut different = Vec::new();
    for scenario in scenarios() {
        let plain = Direct::start();
        let behind = Direct::start();
        let job = "transforms=v\ntransforms.v.type=SetSchemaMetadata$Value\ntransforms.v.schema.version=7";
        let proxy = Proxy::with_job(audience, &behind.0.url(), EVERY_SUBJECT, job);
        for exchange in &scenario {
            let expected = exchange.send_to(&plain.0.url());
            let reply = exchange.send_to(&proxy.url);
            if essence(&expected) == essence(&reply) {
                check(exchange, &reply);
                continue;
            }
            eprintln!("{}: {reply:?}, and not {expected:?}", exchange.place);
            different.push(exchange.place.clone());
            if exchange.text("method") == "POST" && exchange.text("path").starts_with("/subjects") {
                break;
            }
        }
    }
    different.sort();
    different
}

#[test]
fn inside_the_job_a_producer_gets_the_registrys_answers_with_its_own_schema() {
    let mut own = 0;
    let different = differences("producers", |exchange, reply| {
        let posted = &exchange.recorded["body"]["schema"];
        if reply.body["schema"].is_string() && posted.as_str().is_some_and(|text| text.contains("record")) {
            assert_eq!(&reply.body["schema"], posted, "{}", exchange.place);
            own += 1;
        }
    });
    let expected = [
        ("compatibility:24", "a schema that cannot be read is an error, and not merely incompatible"),
        ("compatibility:26", "the same"),
        ("flawed-schemas-lenient:2", "an illegal name is not rewritten, although this registry would take it"),
        ("guids:2", "the recorded GUID is that of the old schema"),
        ("guids:7", "the same"),
        ("guids:8", "the same"),
        ("guids:9", "the same"),
        ("identity-details:13", "two schemas that differ only in their version become one"),
        ("import-scope:28", "a wrong default is not rewritten, although IMPORT would take it"),
        ("references:12", "the type that is referred to has been rewritten, and is no longer its inlined twin"),
    ];
    assert_eq!(different, expected.map(|(place, _)| place));
    assert!(own > 100, "{own}");
}

#[test]
fn inside_the_job_a_consumer_gets_the_registrys_answers_with_the_rewritten_schema() {
    let mut rewritten = 0;
    let different = differences("consumers", |exchange, reply| {
        let schema = reply.body["schema"].as_str().filter(|text| text.contains("record"));
        // No record has a name like those in `subject-names`, so the job leaves them out.
        if exchange.text("method") == "GET"
            && !exchange.place.starts_with("subject-names")
            && let Some(schema) = schema
        {
            assert!(schema.contains(r#""connect.version":7"#), "{}: {schema}", exchange.place);
            rewritten += 1;
        }
    });
    let expected = [
        ("flawed-schemas-lenient:17", "a schema with an illegal name is not rewritten"),
        ("import-global:30", "an id whose version an import has overwritten belongs to no subject"),
        ("import-scope:24", "the same"),
    ];
    assert_eq!(different, expected.map(|(place, _)| place));
    assert!(rewritten > 40, "{rewritten}");
}
