//! `reschema offsets`.

use reschema_pipeline::offsets::{GroupReport, OffsetsOptions, Translation, offsets, offsets_of_groups};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, plain, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// The consumer group to move. Stop its members first
    #[arg(long, required_unless_present = "groups_regex", conflicts_with = "groups_regex")]
    group: Option<String>,
    /// Move every group whose whole name matches, and report each
    #[arg(long, value_name = "REGEX")]
    groups_regex: Option<String>,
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
    let bar = Progress::start("records");
    let options = OffsetsOptions { apply: args.apply, progress: &|done, total| bar.show(done, Some(total)) };
    let is_json = args.format == ReportFormat::Json;
    if let Some(regex) = &args.groups_regex {
        let reports = offsets_of_groups(&loaded.job, regex, &options).map_err(|error| loaded.failure(error))?;
        drop(bar);
        let printed = print(if is_json { groups_as_json(args, &reports) } else { groups_as_text(args, &reports) });
        return verdict(&reports).and(printed);
    }
    let group = args.group.as_deref().unwrap_or_default();
    let found = offsets(&loaded.job, group, &options).map_err(|error| loaded.failure(error))?;
    drop(bar);
    let as_json =
        || format!("{:#}", json!({ "group": group, "applied": args.apply, "partitions": partitions(&found) }));
    print(if is_json { as_json() } else { as_text(args, group, &found) })
}

fn verdict(reports: &[GroupReport]) -> Result<(), Failure> {
    let errors: Vec<_> = reports.iter().filter_map(|report| report.result.as_ref().err()).collect();
    let message = format!("{} cannot be moved; the report has the reasons", count(errors.len(), "group"));
    if errors.iter().any(|error| !error.is_about_data()) {
        Err(Failure::Unable(message))
    } else if !errors.is_empty() {
        Err(Failure::Found(message))
    } else if reports.iter().all(|report| report.result.as_ref().is_ok_and(Vec::is_empty)) {
        Err(Failure::Found("no group that matches has a commit on the job's topics".to_owned()))
    } else {
        Ok(())
    }
}

fn as_text(args: &Args, group: &str, found: &[Translation]) -> String {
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
    let work = format!("{} for group {}", count(found.len(), "offset"), plain(group));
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
            Ok(found) => blocks.push(format!("Group {}\n{}", plain(group), as_text(args, group, found))),
            Err(error) => blocks.push(format!("Group {}\n{}", plain(group), plain(&error.to_string()))),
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
    let partition = |Translation { topic, partition, current, offset, end, source, .. }: &Translation| json!({ "topic": topic, "partition": partition, "current": current, "offset": offset, "end": end, "source": source });
    found.iter().map(partition).collect()
}
