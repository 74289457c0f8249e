//! `proxy`. `clients` has real clients and real registries. The others use the sandbox's registry for what only
//! Confluent's has, such as contexts and GUIDs, and for faults.

mod clients;
mod consumers;
mod guards;
mod operating;
mod planning;
mod producers;
mod replay;

use reschema_sandbox::RegistryServer;
use reschema_schema_model::Schema;
use reschema_testkit::record;
use serde_json::{Value, json};

use crate::support::{Proxy, Reply, request};

const SHOP: &str = "--topics-regex shop-.* --namespace com.shop";

/// The sandbox's registry, called without a proxy.
struct Direct(RegistryServer);

impl Direct {
    fn start() -> Self {
        Self(RegistryServer::start().unwrap())
    }

    fn proxy(&self, audience: &str, flags: &str) -> Proxy {
        Proxy::start(audience, &self.0.url(), flags)
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        Reply::of(request(&self.0.url(), method, path, body))
    }

    fn get(&self, path: &str) -> Reply {
        self.call("GET", path, &Value::Null)
    }

    fn register(&self, subject: &str, body: &Value) -> Value {
        self.call("POST", &format!("/subjects/{subject}/versions"), body).ok()
    }
}

/// A table as the JDBC connector describes it, with an optional record inside and these further fields.
fn orders(added: &[&str]) -> Value {
    let address: Value = address()["schema"].as_str().unwrap().parse().unwrap();
    let mut fields = vec![
        json!({ "name": "id", "type": "long" }),
        json!({ "name": "ship", "type": ["null", address], "default": null }),
    ];
    fields.extend(added.iter().map(|name| json!({ "name": name, "type": ["null", "string"], "default": null })));
    let schema = json!({ "type": "record", "name": "orders", "fields": fields, "connect.name": "orders" });
    json!({ "schema": schema.to_string() })
}

/// A record with one field, whose type `address` is version 1 of `subject`.
fn referring_to(subject: &str) -> Value {
    json!({
        "schema": record("customers", &[("home", r#""address""#)]),
        "references": [{ "name": "address", "subject": subject, "version": 1 }],
    })
}

fn address() -> Value {
    json!({ "schema": record("address", &[("city", r#""string""#), ("zip", r#""int""#)]) })
}

/// The full name of the schema in a reply, which must stand alone.
#[track_caller]
fn name(reply: &Value) -> String {
    Schema::parse(reply["schema"].as_str().unwrap()).unwrap().name().unwrap().to_string()
}
