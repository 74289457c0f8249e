//! The log, as text or as JSON, on standard error.

use std::fmt;

use console::style;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::args::ReportFormat;
use crate::terminal::{log, printable};

pub fn start(level: Level, format: ReportFormat) {
    tracing_subscriber::registry()
        .with(LogLayer(format).with_filter(Targets::new().with_target("reschema", level)))
        .init();
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !reschema_kafka::is_caught_panic() {
            default_hook(panic);
        }
    }));
}

/// Writes each event as one line. `tracing_subscriber::fmt` is not used, as each line must escape control characters
/// and be written around the progress bar.
struct LogLayer(ReportFormat);

struct EventFields(Map<String, Value>);

impl<S: Subscriber> Layer<S> for LogLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let time = format!("{:.3}", jiff::Timestamp::now());
        let mut fields = EventFields(Map::from_iter([
            ("time".into(), json!(time)),
            ("level".into(), json!(level.as_str().to_lowercase())),
        ]));
        event.record(&mut fields);
        let label = match level {
            _ if self.0 == ReportFormat::Json => return log(&Value::Object(fields.0).to_string()),
            Level::ERROR => style("error: ").red().bold(),
            Level::WARN => style("warning: ").yellow().bold(),
            Level::INFO => style(""),
            _ => style("debug: ").dim(),
        };
        log(&format!(
            "{}{}",
            label.for_stderr(),
            printable(fields.0.get("message").and_then(Value::as_str).unwrap_or_default())
        ));
    }
}

impl Visit for EventFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}
