//! A running job, watched through its health and metrics.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Finished, Running, Stage, free_ports, get};

pub struct Instance {
    process: Running,
    port: u16,
}

impl Instance {
    /// Starts `run` with these flags.
    pub fn start(stage: &Stage, job: &str) -> Self {
        let [port] = free_ports();
        Self { process: stage.start(&format!("run {job} --set http.listen=127.0.0.1:{port}")), port }
    }

    /// The whole text; empty until the job listens.
    pub fn metrics(&self) -> String {
        get(self.port, "/metrics")
    }

    /// The value of one series, such as `reschema_topic_paused{topic="orders"}`; 0 if there is none.
    pub fn metric(&self, series: &str) -> u64 {
        let metrics = self.metrics();
        metrics.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(0)
    }

    /// How many records of a source topic this instance has written.
    pub fn written(&self, topic: &str) -> u64 {
        self.metric(&format!(r#"reschema_records_total{{outcome="written",topic="{topic}"}}"#))
    }

    /// The reason for each topic that `/healthz` lists as paused; `None` until the job listens.
    pub fn paused(&self) -> Option<BTreeMap<String, String>> {
        let response = get(self.port, "/healthz");
        let health: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        Some(health["paused"].as_array()?.iter().map(|entry| (text(&entry["topic"]), text(&entry["reason"]))).collect())
    }

    pub fn stop(self) -> Finished {
        self.process.signal("TERM")
    }
}
