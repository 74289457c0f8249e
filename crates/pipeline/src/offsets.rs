//! Carries a consumer group's position over to the target topics, by the records' provenance.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rdkafka::Message;
use reschema_transform::ConfigError;

use crate::job::Access;
use crate::kafka::{Cluster, Cursor, Place, Span, headers_of, record_of};
use crate::placement::Provenance;
use crate::preflight::{Connected, places};
use crate::rewriter::Rewriter;
use crate::{Error, Job};

/// Where the group goes on in one partition of a target.
pub struct Translation {
    pub topic: String,
    pub partition: i32,
    /// What the group has committed there so far.
    pub current: Option<i64>,
    pub offset: i64,
    pub end: i64,
    /// The source of the record at `offset`, as `topic:partition:offset`; `None` if the group has read all.
    pub source: Option<String>,
}

/// The group's position in each partition of the topics that it reads.
type Positions = HashMap<String, Vec<i64>>;

pub fn offsets(job: &Job, group: &str, apply: bool, progress: &dyn Fn(u64, u64)) -> Result<Vec<Translation>, Error> {
    job.require_provenance()?;
    if group == job.name()? {
        return Err(ConfigError::new(
            "name",
            "is also the --group, which must name a consumer of the topics, not the job",
        )
        .into());
    }
    let connected = Connected::new(job, job.name()?, Access::Lookup)?;
    let (source, target) = (Cluster::connect(&job.source, group)?, Cluster::connect(&job.target, group)?);
    let refuse = |why: String| Error::CutOver { group: group.to_owned(), why };
    let live = || refuse("has live members. Stop them, and run this again".into());
    if source.lists_members() || target.lists_members() {
        return Err(live());
    }

    let all = places(&connected.first_topics(false)?);
    let commits = source.committed(&all)?;
    let standing = || all.iter().zip(&commits).filter_map(|(place, commit)| Some((place, (*commit)?)));
    if standing().next().is_none() {
        return Err(refuse("has no commit on the job's topics. Check its name".into()));
    }
    // Only a refused commit shows a live group of the new protocol. This one changes no offset.
    if apply && !source.commit(standing())? {
        return Err(live());
    }
    let (done, spans) = (connected.clusters.source.committed(&all)?, source.spans(&all)?);
    let mut positions = Positions::new();
    for (index, (topic, partition)) in all.iter().enumerate() {
        // Without a commit the group may have read nothing, and to skip nothing is the safe side.
        let (position, done) = (commits[index].unwrap_or(0), done[index].unwrap_or(spans[index].low));
        if position > done {
            return Err(refuse(format!(
                "is ahead of the job in {topic}, partition {partition}: at {position}, against {done}. Let `run` catch up first"
            )));
        }
        positions.entry(topic.clone()).or_default().push(position);
    }
    positions.retain(|topic, _| standing().any(|(place, _)| place.0 == *topic));

    let existing = target.topics()?;
    let names = connected
        .targets_of(positions.keys())?
        .into_values()
        .flatten()
        .chain(routed_targets(&connected, &all, &spans)?);
    let targets: BTreeMap<_, _> = names.filter_map(|it| Some((it.clone(), *existing.get(&it)?))).collect();
    let targets = places(&targets);
    if targets.is_empty() {
        return Err(refuse("has no target topic to move to. Run the job first".into()));
    }
    let (mut cursor, mut table) = (Cursor::new(&target)?, Vec::new());
    for ((place, span), current) in targets.iter().zip(target.spans(&targets)?).zip(target.committed(&targets)?) {
        table.push(translate(&mut cursor, place, span, current, &positions)?);
        progress(table.len() as u64, targets.len() as u64);
    }

    if let Some(Translation { topic, partition, current: Some(current), offset, .. }) =
        table.iter().find(|it| it.current > Some(it.offset))
    {
        return Err(refuse(format!(
            "would move backwards in {topic}, partition {partition}: from {current} to {offset}. If that is meant, delete its offsets there first"
        )));
    }
    if source.committed(&all)? != commits
        || apply && !target.commit(targets.iter().zip(table.iter().map(|it| it.offset)))?
    {
        return Err(live());
    }
    Ok(table)
}

/// The targets that only the source's records can name.
fn routed_targets(connected: &Connected<'_>, places: &[Place], spans: &[Span]) -> Result<BTreeSet<String>, Error> {
    let mut targets = BTreeSet::new();
    if !connected.job.chain.routes_by_data() {
        return Ok(targets);
    }
    let (mut cursor, mut rewriter) = (Cursor::new(&connected.clusters.source)?, Rewriter::new(&connected.registrar));
    for (place, span) in places.iter().zip(spans) {
        cursor.open(place, *span)?;
        while let Some(input) = cursor.next()? {
            match rewriter.rewrite(&place.0, record_of(&input, &headers_of(&input).unwrap_or_default())) {
                Ok(Some(output)) if !targets.contains(output.topic()) => targets.extend([output.topic().to_owned()]),
                Err(reschema_wire::Error::Registry(error)) => return Err(error.into()),
                _ => {}
            }
        }
    }
    Ok(targets)
}

/// Replays make provenance go back and forth, so the partition is read from its start.
fn translate(
    cursor: &mut Cursor<'_>,
    place: &Place,
    span: Span,
    current: Option<i64>,
    positions: &Positions,
) -> Result<Translation, Error> {
    let mut found = Translation {
        topic: place.0.clone(),
        partition: place.1,
        current,
        offset: span.low,
        end: span.end,
        source: None,
    };
    cursor.open(place, span)?;
    while let Some(record) = cursor.next()? {
        let Some(from) = Provenance::read(&headers_of(&record).unwrap_or_default()) else { continue };
        let Some(positions) = positions.get(from.topic) else { continue };
        if from.offset >= positions.get(from.partition as usize).copied().unwrap_or(0) {
            let source = format!("{}:{}:{}", from.topic, from.partition, from.offset);
            return Ok(Translation { offset: record.offset(), source: Some(source), ..found });
        }
        // Not the end: what others wrote after the last copy is new to the group.
        found.offset = record.offset() + 1;
    }
    Ok(found)
}
