//! Two registries with chosen ids, and schemas to put in them.

use reschema_sandbox::{Capture, CapturedRecord, CapturedSchema, RegistryServer};
use reschema_schema_model::Level;
use reschema_testkit::record;
use reschema_wire::{Reference, Registry, SchemaText};
use serde_json::Value;

use super::{Finished, Folder, Running, Stage, avro};

/// A source and a target registry, in the sandbox.
pub struct Pair {
    pub servers: [RegistryServer; 2],
    pub source: Registry,
    pub target: Registry,
    pub folder: Folder,
}

impl Pair {
    /// Each side is given as subject, id and schema.
    pub fn new(sides: [&[(&str, i32, &str)]; 2]) -> Self {
        let servers = sides.map(|versions| {
            let captured = |(subject, id, schema): &(&str, i32, &str)| CapturedSchema {
                subject: (*subject).into(),
                id: *id,
                schema: (*schema).into(),
            };
            let server = RegistryServer::start().unwrap();
            server.load(&Capture { schemas: versions.iter().map(captured).collect(), records: Vec::new() }).unwrap();
            server
        });
        let [source, target] = servers.each_ref().map(|server| Registry::builder(&server.url()).build().unwrap());
        Self { servers, source, target, folder: Folder::new() }
    }

    pub fn to_target(&self) -> String {
        format!("--set target.schema.registry.url={} --set target.schema.registry.max.retries=0", self.target.url())
    }

    pub fn start(&self, flags: &str) -> Running {
        self.folder.start(&format!("migrate --registry {} {} {flags}", self.source.url(), self.to_target()))
    }

    pub fn migrate(&self, flags: &str) -> Finished {
        self.start(flags).finish()
    }

    /// Creates `topic` with these records, and returns the flags of a job that copies it to `out.<topic>`.
    pub fn job(&self, topic: &str, records: &[CapturedRecord]) -> (Stage, String) {
        let stage = Stage::with_registry(self.source.url());
        stage.create(topic, 1, &[]);
        stage.produce(records);
        (stage, format!("--name {topic} --topics {topic} --to out.{topic} {}", self.to_target()))
    }

    /// The requests that could have changed the target, since the last call.
    pub fn writes(&self) -> Vec<String> {
        let is_write = |request: &String| {
            !request.starts_with("GET") && (!request.starts_with("POST") || request.ends_with("/versions"))
        };
        self.servers[1].take_requests().into_iter().filter(is_write).collect()
    }

    pub fn ids(&self, subject: &str) -> Vec<i32> {
        self.target
            .versions(subject)
            .unwrap()
            .into_iter()
            .map(|number| self.target.version(subject, number).unwrap().unwrap().id)
            .collect()
    }

    /// In IMPORT mode it takes none.
    pub fn takes_new_schemas(&self, subject: &str) -> bool {
        self.target.set_level(subject, Level::None).unwrap();
        self.target.register(subject, &SchemaText::new(r#""boolean""#)).is_ok()
    }
}

/// A record with the one field `n`.
pub fn one(name: &str, ty: &str) -> String {
    record(name, &[("n", &format!("\"{ty}\""))])
}

pub fn frame(id: u8) -> [u8; 5] {
    [0, 0, 0, 0, id]
}

pub fn keyed(topic: &str, key: &[&[u8]], value: &[&[u8]]) -> CapturedRecord {
    CapturedRecord { key: Some(key.concat()), ..avro(topic, &[], &value.concat()) }
}

pub fn protobuf(messages: &str) -> SchemaText {
    let mut schema = SchemaText::new(format!("syntax = \"proto3\";\n{messages}\n"));
    schema.schema_type = "PROTOBUF".into();
    schema
}

/// Protobuf that imports version 1 of `subject`.
pub fn importing(subject: &str, messages: &str) -> SchemaText {
    let mut schema = protobuf(&format!("import \"{subject}\";\n{messages}"));
    schema.references.push(Reference { name: subject.into(), subject: subject.into(), version: 1 });
    schema
}

/// Makes a call that the client has no function for. It must succeed.
pub fn call(registry: &Registry, method: &str, path: &str, body: Value) -> Value {
    let request =
        reqwest::blocking::Client::new().request(method.parse().unwrap(), format!("{}{path}", registry.url()));
    let request = request.header("content-type", "application/json");
    let reply = if body.is_null() { request } else { request.body(body.to_string()) }.send().unwrap();
    let status = reply.status();
    let text = reply.text().unwrap();
    assert!(status.is_success(), "{method} {path}: {text}");
    serde_json::from_str(&text).unwrap()
}
