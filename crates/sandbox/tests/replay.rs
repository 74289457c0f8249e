//! Checks that the sandbox's registry gives the answers that were recorded from Confluent's, so that tests against the
//! sandbox are meaningful.

use reqwest::blocking::Client;
use reschema_sandbox::RegistryServer;
use reschema_schema_model::Schema;
use reschema_testkit::{json_lines, path};
use serde_json::{Value, json};

/// Exchanges whose path holds one of these are left out: reschema never makes such a call.
const NOT_CALLED: [(&str, &str); 8] = [
    ("/ids/1/versions?offset=", "the subjects of an id are read whole"),
    ("deletedOnly", "deleted versions are found by comparing two lists"),
    ("normalize=", "it would change the text"),
    ("format=", "references are resolved by the client"),
    ("/referencedby", "only what a schema refers to is followed"),
    ("/1/schema", "the whole version is read"),
    ("a;b", "subjects are percent-encoded"),
    ("/contexts?", "contexts are not listed"),
];

/// Exchanges that are replayed, and whose answers differ: scenario, line and reason.
const DIFFERENT: [(&str, usize, &str); 6] = [
    ("compatibility-rules", 13, "Confluent reports an ambiguous alias as an exception, without an errorType"),
    ("errors", 16, "an empty schema, which is never sent, stands for the latest"),
    ("errors", 18, "a missing schema, which is never sent, stands for the latest"),
    ("errors", 35, "no wrong method is ever sent"),
    ("import-global", 31, "content that an import overwrote is still found, and reschema never overwrites"),
    ("import-scope", 26, "an id that an import overwrote still lists its version, and reschema never overwrites"),
];

fn is_called(exchange: &Value) -> bool {
    let path = exchange["path"].as_str().unwrap();
    let lists_latest = path.starts_with("/schemas?") && path.contains("latestOnly=true");
    !lists_latest && path != "/contexts" && NOT_CALLED.iter().all(|(part, _)| !path.contains(part))
}

/// Reduces a reply to what a client relies on. Java's wording and spelling, its GUIDs and the `deleted` flag are left
/// out.
fn essence(path: &str, mut reply: Value) -> Value {
    if path.contains("/schemas/ids/")
        && let Some(versions) = reply.as_array_mut()
    {
        versions.sort_by_key(Value::to_string);
    }
    if path.split('?').next() == Some("/schemas")
        && let Some(versions) = reply.as_array_mut()
    {
        for version in versions {
            *version = essence("", version.take());
        }
    }
    let Some(members) = reply.as_object_mut() else { return reply };
    members.retain(|key, value| !value.is_null() && !["ts", "guid", "message", "deleted"].contains(&key.as_str()));
    if path.contains("/schemas/") {
        members.retain(|key, _| key != "subject" && key != "version");
    } else if path.split('?').next().unwrap().ends_with("/versions") {
        members.remove("subject");
    }
    if let Some(messages) = members.get_mut("messages") {
        let kind =
            |message: &Value| Some(message.as_str()?.strip_prefix("{errorType:'")?.split('\'').next()?.to_owned());
        let mut kinds: Vec<_> = messages.as_array().unwrap().iter().filter_map(kind).collect();
        kinds.sort();
        *messages = json!(kinds);
    }
    reply
}

fn agrees(path: &str, ours: Value, theirs: Value) -> bool {
    let mut ours = essence(path, ours);
    let mut theirs = essence(path, theirs);
    let schemas_agree = match (take_schema(&mut ours), take_schema(&mut theirs)) {
        (Some(our_schema), Some(their_schema)) => our_schema.decodes_like(&their_schema),
        (None, None) => true,
        _ => false,
    };
    ours == theirs && schemas_agree
}

fn take_schema(reply: &mut Value) -> Option<Schema> {
    Schema::parse(reply.as_object_mut()?.remove("schema")?.as_str()?).ok()
}

#[test]
fn every_recorded_scenario_is_replayed() {
    let client = Client::new();
    let mut compared = 0;
    let mut different = Vec::new();
    for file in std::fs::read_dir(path("testdata/registry")).unwrap() {
        let scenario = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let server = RegistryServer::start().unwrap();
        // Where there are references, Confluent's GUID is not a hash of the text alone.
        let mut guids: Vec<(String, String)> = Vec::new();
        for (line, exchange) in (1..).zip(json_lines(&format!("registry/{scenario}.jsonl"))) {
            let method = exchange["method"].as_str().unwrap();
            let path = exchange["path"].as_str().unwrap();
            let path = &guids.iter().fold(path.to_owned(), |path, (theirs, ours)| path.replace(theirs, ours));
            let body = if exchange["body"].is_null() { String::new() } else { exchange["body"].to_string() };
            let response = client.request(method.parse().unwrap(), server.url() + path).body(body).send().unwrap();
            let status = response.status().as_u16();
            let reply: Value = serde_json::from_str(&response.text().unwrap()).unwrap();
            if let (Some(theirs), Some(ours)) = (exchange["response"]["guid"].as_str(), reply["guid"].as_str()) {
                guids.push((theirs.to_owned(), ours.to_owned()));
            }
            if is_called(&exchange) {
                compared += 1;
                let expected = exchange["response"].clone();
                if exchange["status"] != status || !expected.is_null() && !agrees(path, reply.clone(), expected) {
                    eprintln!("{scenario}:{line}: {method} {path} gave {reply}, and not {}", exchange["response"]);
                    different.push((scenario.clone(), line));
                }
            }
        }
    }
    different.sort();
    assert_eq!(different, DIFFERENT.map(|(scenario, line, _)| (scenario.to_owned(), line)));
    assert!(compared > 550, "{compared}");
}
