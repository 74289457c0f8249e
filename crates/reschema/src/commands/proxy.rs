//! `reschema proxy`.

use std::sync::Arc;

use reschema_proxy::{Monitor, Server};

use crate::args::{JobArgs, KafkaArgs, ProxyArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::signals::{enforce_stop_deadline, stop_flag};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    proxy: ProxyArgs,
    /// The address that the proxy listens on. Sets proxy.listen [default: 127.0.0.1:8082]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let flags = [args.proxy.key(), ("proxy.listen", args.listen.as_deref())];
    let loaded = LoadedJob::with_flags(&args.job, &args.kafka, &flags)?;
    let settings = loaded.job.proxy_settings().map_err(|error| loaded.command_error(error.into()))?;
    for warning in loaded.job.ignored_by_proxy() {
        tracing::warn!("{warning}");
    }
    let audience = settings.audience;
    let registry = settings.registry.urls.join(",");
    let stop = stop_flag()?;
    let monitor = Arc::<Monitor>::default();
    let server = Server::bind(settings, monitor.clone())?;
    if let Some(address) = loaded.job.listen_address() {
        crate::http::serve(address, monitor)?;
        server.watch_registry();
    }
    enforce_stop_deadline(stop.clone(), "some requests were cut off");
    tracing::info!("serving {audience} on {}, for the registry at {registry}", server.url());
    server.serve(&stop);
    tracing::info!("stopped");
    Ok(())
}
