//! A running proxy, and calls to it or to a registry.

use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use serde_json::Value;

use super::{Finished, Folder, Running, wait_until};

pub struct Proxy {
    pub url: String,
    pub process: Running,
}

/// A status and a body, which is text unless it is JSON.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Proxy {
    /// Starts it on a free port, with these flags.
    pub fn start(audience: &str, registry_url: &str, flags: &str) -> Self {
        Self::with_job(audience, registry_url, flags, "name=proxy")
    }

    pub fn with_job(audience: &str, registry_url: &str, flags: &str, job: &str) -> Self {
        let folder = Folder::new();
        let line = format!("proxy --for {audience} --listen 127.0.0.1:0 --registry {registry_url} -c job {flags}");
        let mut process = folder.write("job", job).start(&line);
        wait_until("the proxy serves", || process.log("err").contains(", for the registry") || !process.is_running());
        let log = process.log("err");
        let url = log.split_once(&format!("serving {audience} on ")).and_then(|(_, rest)| rest.split(',').next());
        Self { url: url.unwrap_or_else(|| panic!("the proxy did not start: {log}")).to_owned(), process }
    }

    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::of(request(&self.url, "GET", path, &Value::Null))
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::of(request(&self.url, "POST", path, body))
    }

    pub fn stop(self) -> Finished {
        self.process.signal("TERM")
    }
}

/// A request that follows no redirect. A null body is none.
pub fn request(url: &str, method: &str, path: &str, body: &Value) -> RequestBuilder {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::builder().redirect(Policy::none()).build().unwrap());
    let request = CLIENT.request(method.parse().unwrap(), format!("{url}{path}"));
    if body.is_null() {
        return request;
    }
    request.header("content-type", "application/vnd.schemaregistry.v1+json").body(body.to_string())
}

impl Reply {
    pub fn of(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let status = response.status().as_u16();
        let text = response.text().unwrap();
        Self { status, body: text.parse().unwrap_or(Value::String(text)) }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    /// Checks that it is an error in the registry's format, with each of `words` in its message.
    #[track_caller]
    pub fn expect_error(self, code: u32, words: &[&str]) {
        let status = if code > 999 { code / 100 } else { code };
        assert_eq!((u32::from(self.status), &self.body["error_code"]), (status, &code.into()), "{}", self.body);
        for word in words {
            assert!(self.body["message"].as_str().unwrap().contains(word), "no `{word}` in {}", self.body);
        }
    }
}
