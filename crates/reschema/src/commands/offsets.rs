//! `reschema offsets`.

use reschema_pipeline::offsets::{GroupReport, OffsetsOptions, Translation, offsets, offsets_of_groups};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, print, printable, table};

#[derive(clap::Args)]
pub struct Args {
    /// The consumer group whose offsets to translate. Stop its members first
    #[arg(long, required_unless_present = "groups_regex", conflicts_with = "groups_regex")]
    group: Option<String>,
    /// Translate the offsets of every group whose whole name matches
    #[arg(long, value_name = "REGEX")]
    groups_regex: Option<String>,
    /// Commit the new offsets for the target topics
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
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let bar = Progress::start("records");
    let options = OffsetsOptions { apply: args.apply, progress: &|done, total| bar.show(done, Some(total)) };
    let is_json = args.format == ReportFormat::Json;
    if let Some(regex) = &args.groups_regex {
        let reports = offsets_of_groups(&loaded.job, regex, &options).map_err(|error| loaded.command_error(error))?;
        drop(bar);
        let printed = print(if is_json { groups_as_json(args, &reports) } else { groups_as_text(args, &reports) });
        return verdict(&reports).and(printed);
    }
    let group = args.group.as_deref().unwrap_or_default();
    let found = offsets(&loaded.job, group, &options).map_err(|error| loaded.command_error(error))?;
    drop(bar);
    let as_json =
        || format!("{:#}", json!({ "group": group, "applied": args.apply, "partitions": partitions(&found) }));
    print(if is_json { as_json() } else { as_text(args, group, &found) })
}

fn verdict(reports: &[GroupReport]) -> Result<(), CommandError> {
    let errors: Vec<_> = reports.iter().filter_map(|report| report.result.as_ref().err()).collect();
    let message = format!("{} cannot be moved; the report has the reasons", count(errors.len(), "group"));
    if errors.iter().any(|error| !error.is_about_data()) {
        Err(CommandError::CouldNotRun(message))
    } else if !errors.is_empty() {
        Err(CommandError::FoundProblem(message))
    } else if reports.iter().all(|report| report.result.as_ref().is_ok_and(Vec::is_empty)) {
        Err(CommandError::FoundProblem(
            "no group that matches --groups-regex has a committed offset on the job's topics".to_owned(),
        ))
    } else {
        Ok(())
    }
}

fn as_text(args: &Args, group: &str, found: &[Translation]) -> String {
    let row = |translation: &Translation| {
        let next = translation.source.clone().unwrap_or("(all read)".to_owned());
        [
            translation.topic.clone(),
            translation.partition.to_string(),
            or_dash(translation.current),
            translation.offset.to_string(),
            translation.end.to_string(),
            next,
        ]
    };
    let heading = ["target topic", "partition", "committed now", "new offset", "end offset", "next record's source"];
    let rows = table("", heading, found.iter().map(row));
    let work = format!("{} for group {}", count(found.len(), "offset"), printable(group));
    if args.apply {
        format!("{rows}\n\nCommitted {work}.")
    } else {
        format!("{rows}\n\nNothing was committed. --apply would commit {work}.")
    }
}

fn groups_as_text(args: &Args, reports: &[GroupReport]) -> String {
    let mut blocks = Vec::new();
    for GroupReport { group, result } in reports {
        match result {
            Ok(found) if found.is_empty() => {}
            Ok(found) => blocks.push(format!("Group {}\n{}", printable(group), as_text(args, group, found))),
            Err(error) => blocks.push(format!("Group {}\n{}", printable(group), printable(&error.to_string()))),
        }
    }
    let rows = reports.iter().map(|report| [report.group.clone(), outcome(args, report).replace('_', " ")]);
    blocks.push(table("", ["group", "outcome"], rows));
    blocks.join("\n\n")
}

fn groups_as_json(args: &Args, reports: &[GroupReport]) -> String {
    let group = |report: &GroupReport| {
        json!({
            "group": report.group,
            "outcome": outcome(args, report),
            "reason": report.result.as_ref().err().map(ToString::to_string),
            "partitions": partitions(report.result.as_deref().unwrap_or_default()),
        })
    };
    format!("{:#}", json!({ "applied": args.apply, "groups": reports.iter().map(group).collect::<Value>() }))
}

fn outcome(args: &Args, report: &GroupReport) -> &'static str {
    match &report.result {
        Ok(found) if found.is_empty() => "no_commits",
        Ok(_) if args.apply => "moved",
        Ok(_) => "ready",
        Err(_) => "refused",
    }
}

fn partitions(found: &[Translation]) -> Value {
    let partition = |Translation { topic, partition, current, offset, end, source, .. }: &Translation| {
        json!({
            "topic": topic, "partition": partition, "current": current, "offset": offset, "end": end, "source": source,
        })
    };
    found.iter().map(partition).collect()
}
