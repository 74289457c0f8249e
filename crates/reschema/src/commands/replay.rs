//! `reschema replay`.

use reschema_pipeline::replay::{Replay, ReplayOptions, ShownLetter, TopicReplay, replay};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::LINES_SHOWN;
use crate::job_file::LoadedJob;
use crate::repeats::{RecordMessage, record_lines};
use crate::terminal::{Progress, count, counts_table, print};

#[derive(clap::Args)]
pub struct Args {
    /// Write the rewritten records to the target topics
    #[arg(long)]
    apply: bool,
    /// Also write records that would replace a newer value of their key in a compacted target topic
    #[arg(long)]
    overwrite: bool,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let bar = Progress::start("records");
    let options = ReplayOptions { apply: args.apply, overwrite: args.overwrite, progress: &|read| bar.advance(read) };
    let report = replay(&loaded.job, &options);
    drop(bar);
    let report = report.map_err(|error| loaded.command_error(error))?;
    let printed =
        print(if args.format == ReportFormat::Json { as_json(args, &report) } else { as_text(args, &report) });
    let consequence = match (args.overwrite, args.apply) {
        (true, true) => "The replayed record has overwritten it",
        (true, false) => "The replayed record would overwrite it",
        (false, _) => "The replayed record would overwrite it, so it is left out; pass --overwrite to write it anyway",
    };
    for TopicReplay { topic, warnings, .. } in &report.topics {
        for ShownLetter { partition, offset, message } in warnings {
            tracing::warn!(
                topic,
                partition,
                offset,
                "{topic}, partition {partition}, offset {offset}: {message}. {consequence}"
            );
        }
    }
    if report.stale > 0 {
        tracing::warn!(
            "left out {} from before a source topic was recreated; the topic has other records at those offsets now",
            count(report.stale, "dead letter")
        );
    }
    match report.topics.iter().map(|topic| topic.bad).sum::<u64>() {
        0 => printed,
        bad => Err(CommandError::FoundProblem(format!(
            "{} still cannot be rewritten. To see each, run `reschema cat {} --rewrite` with the same job",
            count(bad, "dead letter"),
            report.dead_letter_topic
        ))),
    }
}

fn counts(topic: &TopicReplay) -> [(&'static str, u64); 6] {
    [
        ("replayed", topic.replayed),
        ("present", topic.present),
        ("filtered", topic.filtered),
        ("superseded", topic.superseded),
        ("bad", topic.bad),
        ("pending", topic.pending),
    ]
}

fn as_text(args: &Args, Replay { dead_letter_topic, topics, foreign, .. }: &Replay) -> String {
    let mut lines = Vec::new();
    if topics.is_empty() {
        lines.push(format!("{dead_letter_topic} holds no dead letter of the job's topics."));
    } else {
        let rows = topics.iter().map(|topic| (topic.topic.as_str(), counts(topic)));
        lines.extend([counts_table(counts(&TopicReplay::default()).map(|(name, _)| name), rows), String::new()]);
    }
    for TopicReplay { topic, errors, .. } in topics {
        let records = errors.iter().map(|letter| RecordMessage {
            partition: letter.partition,
            offset: letter.offset,
            field: None,
            message: &letter.message,
        });
        lines.extend(record_lines(topic, records, LINES_SHOWN));
    }
    if *foreign > 0 {
        lines.push(format!(
            "{dead_letter_topic} also has {} from topics that the job does not read, or of unknown origin.",
            count(*foreign, "record")
        ));
    }
    let letters = count(topics.iter().map(|topic| topic.replayed).sum::<u64>(), "dead letter");
    lines.push(if args.apply {
        format!("Replayed {letters}.")
    } else {
        format!("Nothing was written. --apply would replay {letters}.")
    });
    lines.join("\n")
}

fn as_json(args: &Args, report: &Replay) -> String {
    let examples = |examples: &[ShownLetter]| -> Value {
        let example = |ShownLetter { partition, offset, message }: &ShownLetter| -> Value {
            json!({ "partition": partition, "offset": offset, "message": message })
        };
        examples.iter().map(example).collect()
    };
    let topic = |topic: &TopicReplay| {
        let mut entry = json!({ "topic": topic.topic });
        for (name, number) in counts(topic) {
            entry[name] = number.into();
        }
        entry["errors"] = examples(&topic.errors);
        entry["warnings"] = examples(&topic.warnings);
        entry
    };
    let topics: Value = report.topics.iter().map(topic).collect();
    format!(
        "{:#}",
        json!({ "applied": args.apply, "foreign": report.foreign, "stale": report.stale, "topics": topics })
    )
}
