//! The demo's last job: a third-party decoder reads the original records, and takes the proxy for its registry.

use std::sync::atomic::{AtomicBool, Ordering};

use reschema_proxy::Server;
use reschema_sandbox::Broker;
use schema_registry_converter::blocking::avro::AvroDecoder;
use schema_registry_converter::blocking::schema_registry::SrSettings;

use crate::args::{JobArgs, KafkaArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::table;

pub(super) const COMMAND: &str = "proxy --for consumers --topics-regex 'shop-.*' --namespace com.shop";
/// The topics that the decoder can read. It refuses the decimals of the others.
const TOPICS: [&str; 2] = ["shop-customers", "shop-page_views"];

pub(super) fn records(broker: &Broker, registry_url: &str) -> Result<String, CommandError> {
    let job = JobArgs { namespace: Some("com.shop".into()), ..JobArgs::default() };
    let kafka =
        KafkaArgs { registry: Some(registry_url.into()), topics_regex: Some("shop-.*".into()), ..KafkaArgs::default() };
    let loaded = LoadedJob::with_flags(
        &job,
        &kafka,
        &[("proxy.for", Some("consumers")), ("proxy.listen", Some("127.0.0.1:0"))],
    )?;
    let settings = loaded.job.proxy_settings().map_err(|error| loaded.command_error(error.into()))?;
    let server = Server::bind(settings, Default::default())?;
    let urls = [registry_url.to_owned(), server.url()];
    let stop = AtomicBool::new(false);
    let rows: Result<Vec<_>, _> = std::thread::scope(|scope| {
        scope.spawn(|| server.serve(&stop));
        let rows = TOPICS.iter().map(|topic| row(broker, topic, &urls)).collect();
        stop.store(true, Ordering::Relaxed);
        rows
    });
    Ok(table("   ", ["topic", "record name from the registry", "from the proxy"], rows?))
}

/// Decodes the topic's first record with each of the two URLs as the registry, and gives the record's name from each.
fn row(broker: &Broker, topic: &str, urls: &[String; 2]) -> Result<[String; 3], CommandError> {
    let value = broker.values(topic, 0)?.into_iter().flatten().next();
    let name = |url: &String| {
        let decoded = AvroDecoder::new(SrSettings::new(url.clone())).decode(value.as_deref());
        let decoded =
            decoded.map_err(|error| CommandError::CouldNotRun(format!("could not read {topic} back: {error}")))?;
        Ok::<_, CommandError>(decoded.name.map(|name| name.to_string()).unwrap_or_default())
    };
    Ok([topic.to_owned(), name(&urls[0])?, name(&urls[1])?])
}
