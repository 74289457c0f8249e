//! `reschema offsets`.

use reschema_pipeline::offsets::{Translation, offsets};
use serde_json::json;

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, plain, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// The consumer group to move. Stop its members first
    #[arg(long)]
    group: String,
    /// Commit the offsets on the target
    #[arg(long)]
    apply: bool,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let bar = Progress::start("records", true);
    let found = offsets(&loaded.job, &args.group, args.apply, &|done, total| bar.show(done, Some(total)));
    drop(bar);
    let found = found.map_err(|error| loaded.failure(error))?;
    print(if args.format == ReportFormat::Json { as_json(args, &found) } else { as_text(args, &found) })
}

fn as_text(args: &Args, found: &[Translation]) -> String {
    let row = |it: &Translation| {
        let next = it.source.clone().unwrap_or("(all read)".to_owned());
        [
            it.topic.clone(),
            it.partition.to_string(),
            or_dash(it.current),
            it.offset.to_string(),
            it.end.to_string(),
            next,
        ]
    };
    let rows =
        table("", ["target", "partition", "current", "offset", "end", "next record's source"], found.iter().map(row));
    let work = format!("{} for group {}", count(found.len(), "offset"), plain(&args.group));
    if args.apply {
        format!("{rows}\n\nCommitted {work}.")
    } else {
        format!("{rows}\n\nNothing was committed. --apply would commit {work}.")
    }
}

fn as_json(args: &Args, found: &[Translation]) -> String {
    let partitions = found.iter().map(|Translation { topic, partition, current, offset, end, source, .. }| {
        json!({ "topic": topic, "partition": partition, "current": current, "offset": offset, "end": end, "source": source })
    });
    format!("{:#}", json!({ "group": args.group, "applied": args.apply, "partitions": partitions.collect::<Vec<_>>() }))
}
