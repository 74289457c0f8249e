//! `reschema reset`.

use reschema_pipeline::Start;
use reschema_pipeline::reset::{Move, reset};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::{count, or_dash, print, table};

#[derive(clap::Args)]
#[command(mut_arg("topics", |arg| arg.help("Reset only these topics, separated by commas")))]
#[command(mut_arg("topics_regex", |arg| arg.help("Reset only the topics whose whole name matches")))]
pub struct Args {
    /// Where the job resumes: earliest, latest, a time such as 2026-01-31T08:00:00Z, or group:NAME for the committed
    /// offsets of that consumer group
    #[arg(long, value_name = "PLACE", default_value = "earliest")]
    from: Start,
    /// Commit the new offsets
    #[arg(long)]
    apply: bool,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    // Kafka's own tool has --to-latest. Here `--to latest` would name a target topic, and reset to the earliest offsets.
    if let Some(place) = args.kafka.to.as_ref().filter(|to| to.parse::<Start>().is_ok()) {
        return Err(CommandError::CouldNotRun(format!(
            "--to names the job's target topic, and not where the job resumes; for that, pass --from {place}. If the \
             target topic really has this name, pass --set target.topic={place}"
        )));
    }
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let has_chosen = args.kafka.topics.is_some() || args.kafka.topics_regex.is_some();
    let all_topics = KafkaArgs { topics: None, topics_regex: None, ..args.kafka.clone() };
    let whole = has_chosen.then(|| LoadedJob::new(&args.job, &all_topics)).transpose()?;
    let moves = reset(&loaded.job, whole.as_ref().map(|whole| &whole.job), &args.from, args.apply)
        .map_err(|error| loaded.command_error(error))?;
    let printed = print(if args.format == ReportFormat::Json { as_json(args, &moves) } else { as_text(args, &moves) });
    let will = if args.apply { "will" } else { "would" };
    if let repeated @ 1.. = moves.iter().map(|partition| partition.repeated).sum::<u64>() {
        tracing::warn!(
            "the target {will} hold duplicates: the job {will} copy {} again, and a reset deletes no record. To avoid \
             that, delete the target topics before the next run",
            count(repeated, "offset")
        );
    }
    if let skipped @ 1.. = moves.iter().map(|partition| partition.skipped).sum::<u64>() {
        tracing::warn!("the job {will} skip {} that it has not copied", count(skipped, "offset"));
    }
    if let before_start @ 1.. = moves.iter().map(|partition| partition.before_start).sum::<u64>() {
        tracing::warn!(
            "the job {will} copy {} from before the place where it began. They {will} follow any newer records in \
             the target, and duplicate what was copied before an earlier reset. To avoid that, delete the target \
             topics before the next run",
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
    let heading = ["topic", "partition", "committed now", "new offset", "end offset", "repeated", "skipped"];
    let rows = table("", heading, moves.iter().map(row));
    let partitions = count(moves.len(), "partition");
    if args.apply {
        format!("{rows}\n\nReset the job's offsets in {partitions}.")
    } else {
        format!("{rows}\n\nNothing was changed. --apply would reset the job's offsets in {partitions}.")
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
