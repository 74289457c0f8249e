//! Two sandbox registries, and a codec that is driven as a pipeline's worker drives it.

use std::time::Duration;

use reschema_sandbox::RegistryServer;
use reschema_testkit::{bytes, chain, record};
use reschema_transform::{Chain, Record};
use reschema_wire::internal::{Access, Codec, OutputBuffer, Registrar, Registries};
use reschema_wire::{Error, Output, Registry, Rewriter, RewriterOptions, SchemaText};
use serde_json::Value;

pub const SET_NAMESPACE: &str = "SetSchemaMetadata$Value schema.namespace=com.shop";

/// Two registries whose ids differ: the target's start at 2.
pub struct Pair {
    pub servers: [RegistryServer; 2],
    pub source: Registry,
    pub target: Registry,
}

impl Pair {
    pub fn new() -> Self {
        let servers = [(); 2].map(|()| RegistryServer::start().unwrap());
        let [source, target] = servers
            .each_ref()
            .map(|server| Registry::builder(&server.url()).first_wait(Duration::from_millis(1)).build().unwrap());
        target.register("other", &SchemaText::new(r#""double""#)).unwrap();
        Self { servers, source, target }
    }

    pub fn add(&self, subject: &str, schema: &str) {
        self.source.register(subject, &SchemaText::new(schema)).unwrap();
    }

    pub fn rewriter(&self, steps: &[&str], options: RewriterOptions) -> Rewriter {
        Rewriter::new(Chain::from_config(chain(steps)).unwrap(), self.source.clone(), self.target.clone(), options)
    }

    pub fn registrar(&self, steps: &[&str], options: RewriterOptions, access: Access) -> Registrar {
        let registries = Registries { source: self.source.clone(), target: self.target.clone() };
        Registrar::new(Chain::from_config(chain(steps)).unwrap(), Some(registries), options, access)
    }

    /// The calls to either registry since the last time.
    pub fn take_calls(&self) -> Vec<String> {
        self.servers.iter().flat_map(RegistryServer::take_requests).collect()
    }

    pub fn history(&self, subject: &str) -> Vec<String> {
        self.target
            .versions(subject)
            .unwrap()
            .into_iter()
            .map(|number| self.target.version(subject, number).unwrap().unwrap().schema.text)
            .collect()
    }
}

/// A record with one field of this type.
pub fn schema_of(ty: &str) -> String {
    record("M", &[("n", &format!("\"{ty}\""))])
}

pub struct Worker<'a> {
    registrar: &'a Registrar,
    pub codec: Codec,
    pub buffer: OutputBuffer,
    /// How many needs it has raised.
    pub needs: usize,
}

impl<'a> Worker<'a> {
    pub fn new(registrar: &'a Registrar) -> Self {
        Self { registrar, codec: registrar.codec(), buffer: OutputBuffer::default(), needs: 0 }
    }

    /// Rewrites a record that the chain keeps, and returns what `read` takes from the output.
    pub fn rewrite<T>(&mut self, topic: &str, record: Record<'_>, read: impl Fn(&Output<'_>) -> T) -> Result<T, Error> {
        for _ in 0..10 {
            let need = match self.codec.rewrite(topic, record, &mut self.buffer) {
                Ok(output) => return Ok(read(&output.unwrap())),
                Err(error) => match error.into_error() {
                    Ok(error) => return Err(error),
                    Err(need) => need,
                },
            };
            self.needs += 1;
            self.codec.learn(self.registrar.resolve(&need)?);
        }
        panic!("the record makes no progress");
    }

    /// What becomes of a value that is given in hex.
    pub fn value(&mut self, topic: &str, frame: &str) -> Result<Vec<u8>, Error> {
        self.rewrite(topic, Record::new(None, Some(&bytes(frame))), |output| output.value().unwrap().to_vec())
    }
}

/// Surveys the topic `t`, and registers its history.
pub fn prepare(registrar: &Registrar) {
    registrar.register(&mut registrar.survey(&["t".to_owned()], &|| {}).unwrap()).unwrap();
}

/// Makes a call that the client has no function for. It must succeed.
pub fn call(registry: &Registry, method: &str, path: &str, body: Value) -> Value {
    let url = format!("{}{path}", registry.url());
    let mut request = reqwest::blocking::Client::new().request(method.parse().unwrap(), url);
    if !body.is_null() {
        request = request.header("content-type", "application/json").body(body.to_string());
    }
    serde_json::from_str(&request.send().unwrap().error_for_status().unwrap().text().unwrap()).unwrap()
}
