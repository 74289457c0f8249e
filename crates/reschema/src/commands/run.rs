//! `reschema run`.

use std::sync::Arc;

use reschema_pipeline::run::{Monitor, RunOptions, Summary, Tally, run};
use serde_json::json;

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::signals::{STOPPED_EARLY, enforce_stop_deadline, stop_flag};
use crate::terminal::{Progress, count, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// Stop after the records that the topics hold when the job starts. Otherwise it runs until it is stopped
    #[arg(long)]
    until_end: bool,
    /// The format of the summary
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let stop = stop_flag()?;
    let monitor = Arc::<Monitor>::default();
    if let Some(address) = loaded.job.listen_address() {
        crate::http::serve(address, monitor.clone())?;
    }
    enforce_stop_deadline(stop.clone(), "the next run resumes from the last commit");
    let bar = Progress::start("records");
    let progress = |read, total| bar.show(read, total);
    let summary = run(
        &loaded.job,
        &RunOptions { until_end: args.until_end, stop: &stop, monitor: &monitor, progress: &progress },
    );
    drop(bar);
    let summary = summary.map_err(|error| loaded.command_error(error))?;
    // A closed pipe must not hide a failure.
    let printed = print(if args.format == ReportFormat::Json { as_json(&summary) } else { as_text(&summary) });
    if let Some(error) = summary.failure {
        return Err(loaded.command_error(error));
    }
    if args.until_end && !summary.refused.is_empty() {
        return Err(CommandError::FoundProblem(format!(
            "{} could not be rewritten; the reasons are above",
            count(summary.refused.len(), "topic")
        )));
    }
    if args.until_end && !summary.reached_end {
        tracing::warn!("{STOPPED_EARLY}");
    }
    printed
}

fn as_text(summary: &Summary) -> String {
    let row = |topic: &str, target: String, tally: &Tally| {
        let [written, filtered, dead_lettered, skipped] = tally.outcomes().map(|(_, count)| count.to_string());
        [topic.to_owned(), target, tally.read().to_string(), written, filtered, dead_lettered, skipped]
    };
    let mut rows = Vec::new();
    let mut total = Tally::default();
    for (topic, tally) in &summary.tallies {
        total += *tally;
        let targets: Vec<_> = summary.targets.get(topic).into_iter().flatten().map(String::as_str).collect();
        rows.push(row(
            topic,
            if summary.refused.contains_key(topic) { "(paused)".to_owned() } else { targets.join(", ") },
            tally,
        ));
    }
    if rows.len() != 1 {
        rows.push(row("total", String::new(), &total));
    }
    let table = table("", ["topic", "target", "read", "written", "filtered", "dead-lettered", "skipped"], rows);
    match bad_records_line(total.dead_lettered, total.skipped) {
        Some(line) => format!("{table}\n\n{line}"),
        None => table,
    }
}

/// Says that bad records were not copied. They do not change the exit status, and are easy to overlook in a table.
pub(super) fn bad_records_line(dead_lettered: u64, skipped: u64) -> Option<String> {
    let fate = match (dead_lettered, skipped) {
        (0, 0) => return None,
        (_, 0) => ", which went to the dead-letter topic".to_owned(),
        (0, _) => ", which the job skipped".to_owned(),
        _ => format!(": {dead_lettered} went to the dead-letter topic, and the job skipped {skipped}"),
    };
    Some(format!("The target lacks {}{fate}.", count(dead_lettered + skipped, "bad record")))
}

fn as_json(summary: &Summary) -> String {
    let topics = summary.tallies.iter().map(|(topic, tally)| {
        let targets: Vec<_> = summary.targets.get(topic).into_iter().flatten().collect();
        let is_paused = summary.refused.contains_key(topic);
        let mut entry = json!({ "topic": topic, "targets": targets, "paused": is_paused, "read": tally.read() });
        for (name, count) in tally.outcomes() {
            entry[name] = count.into();
        }
        entry
    });
    format!("{:#}", json!({ "reached_end": summary.reached_end, "topics": topics.collect::<Vec<_>>() }))
}
