//! `reschema status`.

use std::collections::BTreeSet;

use reschema_pipeline::status::{GroupMember, PartitionStatus, Status, TopicStatus, status};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::LINES_SHOWN;
use crate::job_file::LoadedJob;
use crate::repeats::topic_lines;
use crate::terminal::{count, or_dash, print, printable, table};

#[derive(clap::Args)]
pub struct Args {
    /// The format of the report. JSON also lists each partition
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// A topic's partitions, added up.
struct TopicTotals<'a> {
    position: Option<i64>,
    end: i64,
    lag: u64,
    members: BTreeSet<&'a String>,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let status = status(&loaded.job).map_err(|error| loaded.command_error(error))?;
    print(if args.format == ReportFormat::Json { as_json(&status) } else { as_text(&status) })
}

fn totals(TopicStatus { partitions, .. }: &TopicStatus) -> TopicTotals<'_> {
    TopicTotals {
        position: partitions.iter().filter_map(|partition| partition.position).reduce(i64::saturating_add),
        end: partitions.iter().map(|partition| partition.end).fold(0, i64::saturating_add),
        lag: partitions.iter().map(|partition| partition.lag).sum(),
        members: partitions.iter().filter_map(|partition| partition.member.as_ref()).collect(),
    }
}

fn state(topic: &TopicStatus) -> &'static str {
    match totals(topic) {
        _ if !topic.paused.is_empty() => "paused",
        TopicTotals { members, .. } if !members.is_empty() => "running",
        TopicTotals { position: Some(_), .. } => "stopped",
        _ => "not started",
    }
}

/// Whether no instance runs, and none has committed in the topic. To call such a topic "paused" would mislead.
fn has_never_run(status: &Status, topic: &TopicStatus) -> bool {
    status.members.is_empty() && totals(topic).position.is_none()
}

fn as_text(status: &Status) -> String {
    let row = |topic: &TopicStatus| {
        let cannot_start = !topic.paused.is_empty() && has_never_run(status, topic);
        let state = if cannot_start { "cannot start" } else { state(topic) };
        let TopicTotals { position, end, lag, members } = totals(topic);
        let targets = Vec::from_iter(topic.targets.iter().cloned()).join(", ");
        let members = members.len().to_string();
        [topic.topic.clone(), targets, or_dash(position), end.to_string(), lag.to_string(), members, state.to_owned()]
    };
    let heading = ["topic", "target", "committed", "end", "lag", "members", "state"];
    let mut blocks = vec![table("", heading, status.topics.iter().map(row))];
    if !status.members.is_empty() {
        let row = |member: &GroupMember| [member.id.clone(), member.host.clone(), member.partitions.len().to_string()];
        blocks.push(table("", ["member", "host", "partitions"], status.members.iter().map(row)));
    }

    let mut lines = Vec::new();
    for (is_new, verb) in [(false, "is paused"), (true, "cannot start")] {
        let topics = status.topics.iter().filter(|topic| has_never_run(status, topic) == is_new);
        let reasons = topics.flat_map(|topic| topic.paused.iter().map(|reason| (&*topic.topic, &**reason)));
        lines.extend(topic_lines(reasons, LINES_SHOWN, |topic, reason| format!("{topic} {verb}: {reason}")));
    }
    let chains: BTreeSet<_> = status.topics.iter().flat_map(|topic| &topic.chains).collect();
    for chain in chains.into_iter().filter(|chain| **chain != status.chain) {
        let topics: Vec<_> = status.topics.iter().filter(|topic| topic.chains.contains(chain)).collect();
        let topics = if let [only] = topics[..] { only.topic.clone() } else { count(topics.len(), "topic") };
        lines.push(format!(
            "Partitions of {topics} were last copied with other transforms than the job has now \
             (fingerprint {chain}, now {}).",
            status.chain
        ));
    }
    lines.extend(
        status.positions_topic.iter().map(|topic| format!("The target has the job's positions topic, {topic}.")),
    );
    let lag: u64 = status.topics.iter().map(|topic| totals(topic).lag).sum();
    let members = count(status.members.len(), "live member");
    lines.push(format!("The job {} has {members}, and is {} behind.", status.name, count(lag, "offset")));
    if status.topics.iter().all(|topic| has_never_run(status, topic)) {
        lines.push("It has not committed any offset yet. If it has run, check its name.".to_owned());
    }
    blocks.push(lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"));
    blocks.join("\n\n")
}

fn as_json(status: &Status) -> String {
    let partition = |PartitionStatus { partition, position, end, lag, member }: &PartitionStatus| -> Value {
        json!({ "partition": partition, "position": position, "end": end, "lag": lag, "member": member })
    };
    let topic = |topic: &TopicStatus| {
        let TopicTotals { position, end, lag, members } = totals(topic);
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
    let member = |GroupMember { id, client_id, host, .. }: &GroupMember| json!({ "id": id, "client_id": client_id, "host": host });
    let report = json!({
        "name": status.name,
        "chain": status.chain,
        "positions_topic": status.positions_topic,
        "members": status.members.iter().map(member).collect::<Value>(),
        "topics": status.topics.iter().map(topic).collect::<Value>(),
    });
    format!("{report:#}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_that_has_run_is_called_paused() {
        let text = |position| {
            let topic = TopicStatus {
                topic: "orders".to_owned(),
                paused: vec!["two fields clash".to_owned()],
                partitions: vec![PartitionStatus { partition: 0, position, end: 5, lag: 5, member: None }],
                ..TopicStatus::default()
            };
            let name = "job".to_owned();
            as_text(&Status { name, chain: String::new(), positions_topic: None, members: vec![], topics: vec![topic] })
        };
        assert!(text(Some(0)).contains("orders is paused: two fields clash"));
        assert!(text(None).contains("orders cannot start: two fields clash") && !text(None).contains("paused"));
    }
}
