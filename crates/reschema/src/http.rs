//! `/metrics`, `/healthz` and `/readyz`.

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use reschema_pipeline::run::{self, Health};
use serde_json::json;

use crate::error::CommandError;

type MonitorState = State<Arc<dyn Observable>>;

/// The metrics and health of a long-running command: `run` or `proxy`.
pub trait Observable: Send + Sync {
    fn metrics(&self) -> String;

    fn health(&self) -> Health;
}

impl Observable for run::Monitor {
    fn metrics(&self) -> String {
        self.metrics()
    }

    fn health(&self) -> Health {
        self.health()
    }
}

impl Observable for reschema_proxy::Monitor {
    fn metrics(&self) -> String {
        self.metrics()
    }

    fn health(&self) -> Health {
        Health { is_alive: self.is_alive(), is_ready: self.is_ready(), paused: Default::default() }
    }
}

/// Serves on a thread of its own until the process ends.
pub fn serve(address: &str, monitor: Arc<dyn Observable>) -> Result<(), CommandError> {
    start(address, monitor)
        .map_err(|error| CommandError::CouldNotRun(format!("http.listen: could not listen on {address}: {error}")))
}

fn start(address: &str, monitor: Arc<dyn Observable>) -> std::io::Result<()> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    tracing::info!("serving metrics and health on http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route(
            "/metrics",
            get(async |monitor: MonitorState| ([(CONTENT_TYPE, "text/plain; version=0.0.4")], monitor.metrics())),
        )
        .route("/healthz", get(async |monitor: MonitorState| probe(&monitor.health(), |health| health.is_alive)))
        .route("/readyz", get(async |monitor: MonitorState| probe(&monitor.health(), |health| health.is_ready)))
        .with_state(monitor);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    std::thread::Builder::new().spawn(move || runtime.block_on(axum::serve(listener, routes).into_future())).map(drop)
}

/// A paused topic fails neither probe: a restart would not help it, and would stop the others.
fn probe(health: &Health, passes: fn(&Health) -> bool) -> impl IntoResponse + use<> {
    let status = if passes(health) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let paused: Vec<_> =
        health.paused.iter().map(|(topic, reason)| json!({ "topic": topic, "reason": reason })).collect();
    (
        status,
        [(CONTENT_TYPE, "application/json")],
        json!({ "alive": health.is_alive, "ready": health.is_ready, "paused": paused }).to_string(),
    )
}
