//! `reschema reset`.

use reschema_pipeline::Start;
use reschema_pipeline::reset::{Move, reset};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{count, or_dash, print, table};

#[derive(clap::Args)]
#[command(mut_arg("topics", |arg| arg.help("Move only these topics, a list with commas")))]
#[command(mut_arg("topics_regex", |arg| arg.help("Move only the topics whose whole name matches")))]
pub struct Args {
    /// Where the job goes on: earliest, latest, a time such as 2026-01-31T08:00:00Z, or group:NAME
    #[arg(long, value_name = "PLACE", default_value = "earliest")]
    from: Start,
    /// Move the job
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
    let has_chosen = args.kafka.topics.is_some() || args.kafka.topics_regex.is_some();
    let all_topics = KafkaArgs { topics: None, topics_regex: None, ..args.kafka.clone() };
    let whole = has_chosen.then(|| LoadedJob::new(&args.job, &all_topics)).transpose()?;
    let moves = reset(&loaded.job, whole.as_ref().map(|whole| &whole.job), &args.from, args.apply)
        .map_err(|error| loaded.failure(error))?;
    let printed = print(if args.format == ReportFormat::Json { as_json(args, &moves) } else { as_text(args, &moves) });
    let will = if args.apply { "will" } else { "would" };
    if let repeated @ 1.. = moves.iter().map(|it| it.repeated).sum::<u64>() {
        tracing::warn!(
            "the target {will} hold repeats: the job {will} copy {} again, and no record is deleted. To avoid that, delete \
             the target topics before the next run",
            count(repeated, "offset")
        );
    }
    if let skipped @ 1.. = moves.iter().map(|it| it.skipped).sum::<u64>() {
        tracing::warn!("the job {will} skip {} that it has not copied", count(skipped, "offset"));
    }
    if let before_start @ 1.. = moves.iter().map(|it| it.before_start).sum::<u64>() {
        tracing::warn!(
            "the job {will} copy {} from before the place where it began. They {will} follow any newer records in the \
             target, and repeat what was copied before an earlier reset. To avoid that, delete the target topics before \
             the next run",
            count(before_start, "offset")
        );
    }
    printed
}

fn as_text(args: &Args, moves: &[Move]) -> String {
    let row = |Move { topic, partition, current, offset, end, repeated, skipped, .. }: &Move| {
        let [offset, end] = [offset, end].map(i64::to_string);
        [
            topic.clone(),
            partition.to_string(),
            or_dash(*current),
            offset,
            end,
            repeated.to_string(),
            skipped.to_string(),
        ]
    };
    let rows = table("", ["topic", "partition", "current", "new", "end", "repeated", "skipped"], moves.iter().map(row));
    let partitions = count(moves.len(), "partition");
    if args.apply {
        format!("{rows}\n\nMoved the job in {partitions}.")
    } else {
        format!("{rows}\n\nNothing was changed. --apply would move the job in {partitions}.")
    }
}

fn as_json(args: &Args, moves: &[Move]) -> String {
    let partition = |Move { topic, partition, current, offset, end, repeated, skipped, before_start }: &Move| {
        json!({
            "topic": topic, "partition": partition, "current": current, "offset": offset, "end": end,
            "repeated": repeated, "skipped": skipped, "before_start": before_start,
        })
    };
    format!("{:#}", json!({ "applied": args.apply, "partitions": moves.iter().map(partition).collect::<Value>() }))
}
