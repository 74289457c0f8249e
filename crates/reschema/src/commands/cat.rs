//! `reschema cat`.

use std::io::{BufWriter, Write};

use reschema_pipeline::cat::{CatOptions, Line, RewriteOutcome, Shown, ShownRecord, StartAt, cat};
use reschema_pipeline::{Error, Side, parse_time};
use reschema_schema_model::graph::Json;
use reschema_transform::Part;
use reschema_wire::SchemaId;

use crate::args::{JobArgs, KafkaArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::printable_json;

#[derive(clap::Args)]
pub struct Args {
    /// The topic to print: one in the source cluster, or the job's dead-letter topic
    topic: String,
    /// Read the topic in the target cluster, with the target's registry
    #[arg(long, conflicts_with = "rewrite")]
    target: bool,
    /// Read only this partition
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Begin at this offset
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..), conflicts_with = "time")]
    offset: Option<i64>,
    /// Begin at this time, such as 2026-01-31 or 2026-01-31T08:00:00Z
    #[arg(long, value_parser = parse_time)]
    time: Option<i64>,
    /// Print at most this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Also show each record after the job's transforms
    #[arg(long)]
    rewrite: bool,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

type JsonMembers = Vec<(String, Json)>;

pub fn main(args: &Args) -> Result<(), CommandError> {
    let mut loaded = LoadedJob::new(&args.job, &args.kafka)?;
    loaded.job.select_by_default(&args.topic);
    let JobArgs { flatten, conform, namespace, .. } = &args.job;
    let options = CatOptions {
        topic: &args.topic,
        side: if args.target { Side::Target } else { Side::Source },
        partition: args.partition,
        first: args.offset.map(StartAt::Offset).or(args.time.map(StartAt::Time)).unwrap_or(StartAt::Oldest),
        limit: args.limit,
        rewrites: args.rewrite,
    };
    if !args.rewrite && !args.target && (*flatten || conform.is_some() || namespace.is_some()) {
        tracing::warn!("the records are shown unchanged; add --rewrite to see them after the transforms");
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    let printed =
        cat(&loaded.job, &options, &mut |line| writeln!(out, "{}", printable_json(&as_json(line).to_string())));
    let flushed = out.flush().map_err(|source| Error::Io { action: "write the output", source });
    printed.and(flushed).map_err(|error| loaded.command_error(error))
}

fn as_json(Line { offset, record, rewritten }: Line) -> Json {
    let mut members = members_of(record, Some(offset));
    let outcome =
        |name: &str, rest: JsonMembers| Json::Object([member("outcome", text(name))].into_iter().chain(rest).collect());
    if let Some(rewritten) = rewritten {
        let shown = match rewritten {
            RewriteOutcome::Written(copy) => outcome("written", members_of(*copy, None)),
            RewriteOutcome::Filtered => outcome("filtered", Vec::new()),
            RewriteOutcome::Bad(reason) => outcome("bad", vec![member("reason", text(&reason))]),
            RewriteOutcome::Refused(reason) => outcome("refused", vec![member("reason", text(&reason))]),
        };
        members.push(member("rewritten", shown));
    }
    Json::Object(members)
}

fn members_of(
    ShownRecord { topic, partition, timestamp, parts, headers }: ShownRecord,
    offset: Option<i64>,
) -> JsonMembers {
    let mut members = vec![member("topic", text(&topic)), member("partition", number(partition))];
    members.extend(offset.map(|offset| member("offset", number(offset))));
    members.push(member("timestamp", timestamp.map_or(Json::Null, number)));
    for (part, Shown { content, read_as, schema_id, error }) in Part::BOTH.into_iter().zip(parts) {
        let id = schema_id.map(|id| if matches!(id, SchemaId::Id(_)) { number(id) } else { text(&id.to_string()) });
        members.push((part.to_string(), content));
        members.push((format!("{part}_format"), read_as.map_or(Json::Null, text)));
        members.push((format!("{part}_schema_id"), id.unwrap_or(Json::Null)));
        members.extend(error.map(|error| (format!("{part}_error"), text(&error))));
    }
    let header =
        |(name, value): (String, Json)| Json::Object(vec![member("name", text(&name)), member("value", value)]);
    members
        .push(member("headers", headers.map_or(Json::Null, |all| Json::Array(all.into_iter().map(header).collect()))));
    members
}

fn member(name: &str, value: Json) -> (String, Json) {
    (name.to_owned(), value)
}

fn text(text: &str) -> Json {
    Json::String(text.to_owned())
}

fn number(number: impl ToString) -> Json {
    Json::Number(number.to_string())
}
