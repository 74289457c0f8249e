//! `reschema replay`.

use reschema_pipeline::replay::{Example, Replay, ReplayOptions, TopicReplay, replay};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, plain, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// Write the copies
    #[arg(long)]
    apply: bool,
    /// Also write those that replace a newer value of their key in a compacted target
    #[arg(long)]
    overwrite: bool,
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
    let bar = Progress::start("records");
    let options = ReplayOptions { apply: args.apply, overwrite: args.overwrite, progress: &|read| bar.advance(read) };
    let report = replay(&loaded.job, &options);
    drop(bar);
    let report = report.map_err(|error| loaded.failure(error))?;
    let printed =
        print(if args.format == ReportFormat::Json { as_json(args, &report) } else { as_text(args, &report) });
    let consequence = match (args.overwrite, args.apply) {
        (true, true) => "The late record has overwritten it",
        (true, false) => "The late record would overwrite it",
        (false, _) => "The late record would overwrite it, so it is left out; --overwrite writes it all the same",
    };
    for TopicReplay { topic, warnings, .. } in &report.topics {
        for Example { partition, offset, message } in warnings {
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
            "left out {} of records that a source topic had before it was recreated. It has others at those offsets now",
            count(report.stale, "dead letter")
        );
    }
    match report.topics.iter().map(|topic| topic.bad).sum::<u64>() {
        0 => printed,
        bad => Err(Failure::Found(format!(
            "{} still cannot be rewritten. `reschema cat {} --rewrite`, with the same job, shows each",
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
        let names = counts(&TopicReplay::default()).map(|(name, _)| name);
        let heading: [_; 7] = std::array::from_fn(|at| if at == 0 { "topic" } else { names[at - 1] });
        let row = |topic: &TopicReplay| {
            std::array::from_fn(|at| if at == 0 { topic.topic.clone() } else { counts(topic)[at - 1].1.to_string() })
        };
        lines.extend([table("", heading, topics.iter().map(row)), String::new()]);
    }
    for TopicReplay { topic, errors, .. } in topics {
        for Example { partition, offset, message } in errors {
            lines.push(plain(&format!("{topic}, partition {partition}, offset {offset}: {message}")));
        }
    }
    if *foreign > 0 {
        lines.push(format!(
            "{dead_letter_topic} also has {} whose source the job does not read.",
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
    let examples = |examples: &[Example]| -> Value {
        let example = |Example { partition, offset, message }: &Example| json!({ "partition": partition, "offset": offset, "message": message });
        examples.iter().map(example).collect()
    };
    let topic = |topic: &TopicReplay| {
        let mut entry = json!({ "topic": topic.topic });
        counts(topic).into_iter().for_each(|(name, number)| entry[name] = number.into());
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
