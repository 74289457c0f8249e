//! `reschema status`.

use std::collections::BTreeSet;

use reschema_pipeline::status::{Member, PartitionStatus, Status, TopicStatus, status};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{count, or_dash, plain, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report. JSON also has each partition
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// A topic's partitions, added up.
struct Totals<'a> {
    position: Option<i64>,
    end: i64,
    lag: u64,
    members: BTreeSet<&'a String>,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let status = status(&loaded.job).map_err(|error| loaded.failure(error))?;
    print(if args.format == ReportFormat::Json { as_json(&status) } else { as_text(&status) })
}

fn totals(TopicStatus { partitions, .. }: &TopicStatus) -> Totals<'_> {
    Totals {
        position: partitions.iter().filter_map(|partition| partition.position).reduce(i64::saturating_add),
        end: partitions.iter().map(|partition| partition.end).fold(0, i64::saturating_add),
        lag: partitions.iter().map(|partition| partition.lag).sum(),
        members: partitions.iter().filter_map(|partition| partition.member.as_ref()).collect(),
    }
}

fn state(topic: &TopicStatus) -> &'static str {
    match totals(topic) {
        _ if !topic.paused.is_empty() => "paused",
        Totals { members, .. } if !members.is_empty() => "running",
        Totals { position: Some(_), .. } => "stopped",
        _ => "not started",
    }
}

fn as_text(status: &Status) -> String {
    let row = |topic: &TopicStatus| {
        let Totals { position, end, lag, members } = totals(topic);
        let targets = Vec::from_iter(topic.targets.iter().cloned()).join(", ");
        let members = members.len().to_string();
        [
            topic.topic.clone(),
            targets,
            or_dash(position),
            end.to_string(),
            lag.to_string(),
            members,
            state(topic).to_owned(),
        ]
    };
    let heading = ["topic", "target", "position", "end", "lag", "members", "state"];
    let mut blocks = vec![table("", heading, status.topics.iter().map(row))];
    if !status.members.is_empty() {
        let row = |member: &Member| [member.id.clone(), member.host.clone(), member.partitions.len().to_string()];
        blocks.push(table("", ["member", "host", "partitions"], status.members.iter().map(row)));
    }

    let mut lines = Vec::new();
    for TopicStatus { topic, paused, .. } in &status.topics {
        lines.extend(paused.iter().map(|reason| format!("{topic} is paused: {reason}")));
    }
    let chains: BTreeSet<_> = status.topics.iter().flat_map(|topic| &topic.chains).collect();
    for chain in chains.into_iter().filter(|chain| **chain != status.chain) {
        let topics: Vec<_> = status.topics.iter().filter(|topic| topic.chains.contains(chain)).collect();
        let topics = if let [only] = topics[..] { only.topic.clone() } else { count(topics.len(), "topic") };
        lines.push(format!(
            "Partitions of {topics} were last copied with other transforms than these keys give (fingerprint {chain}, and here {}).",
            status.chain
        ));
    }
    lines.extend(
        status.positions_topic.iter().map(|topic| format!("The target has the job's positions topic, {topic}.")),
    );
    let lag: u64 = status.topics.iter().map(|topic| totals(topic).lag).sum();
    let members = count(status.members.len(), "live member");
    lines.push(format!("The job {} has {members}, and is {} behind.", status.name, count(lag, "offset")));
    blocks.push(lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n"));
    blocks.join("\n\n")
}

fn as_json(status: &Status) -> String {
    let partition = |PartitionStatus { partition, position, end, lag, member }: &PartitionStatus| json!({ "partition": partition, "position": position, "end": end, "lag": lag, "member": member });
    let topic = |topic: &TopicStatus| {
        let Totals { position, end, lag, members } = totals(topic);
        json!({
            "topic": topic.topic,
            "targets": topic.targets,
            "state": state(topic),
            "position": position,
            "end": end,
            "lag": lag,
            "members": members,
            "chains": topic.chains,
            "paused": topic.paused,
            "partitions": topic.partitions.iter().map(partition).collect::<Value>(),
        })
    };
    let member =
        |Member { id, client_id, host, .. }: &Member| json!({ "id": id, "client_id": client_id, "host": host });
    let report = json!({
        "name": status.name,
        "chain": status.chain,
        "positions_topic": status.positions_topic,
        "members": status.members.iter().map(member).collect::<Value>(),
        "topics": status.topics.iter().map(topic).collect::<Value>(),
    });
    format!("{report:#}")
}
