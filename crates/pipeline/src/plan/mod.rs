//! Finds out what `run` would do, with `run`'s own code. Nothing is written.

mod advice;
mod proxy;
mod read;
mod records;
mod sizes;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use reschema_kafka::{ErrorKind, partitions_of};
use reschema_transform::Finding;
use reschema_wire::Problem;
pub use reschema_wire::internal::SurveyedVersion as Version;
use reschema_wire::internal::{Access, SubjectVersion};

pub use self::proxy::{ProxiedSubject, ProxiedVersion, ProxyAdvice, ProxyPlan, plan_proxy};
use self::read::TopicReader;
pub use self::records::{Sample, Scan};
use crate::connect::ConnectedJob;
use crate::positions::{Claim, Positions, chosen_starts};
use crate::prepare::{Preflight, Preparer};
use crate::{Error, Job};

pub struct PlanOptions<'a> {
    /// How many records of each topic to show.
    pub samples: usize,
    /// Whether to read every record.
    pub scan: bool,
    /// Called with the units of work done so far, and their total. Each topic is one unit, and one more if its records
    /// are read.
    pub progress: &'a (dyn Fn(u64, u64) + Sync),
}

pub struct JobPlan {
    pub topics: Vec<TopicPlan>,
    /// What is wrong with the job as a whole.
    pub findings: Vec<Finding>,
    /// The choices that were made where the job left them open.
    pub assumptions: Vec<String>,
    /// `None` unless a proxy could do the job.
    pub proxy: Option<ProxyAdvice>,
}

pub struct TopicPlan {
    pub name: String,
    /// Whether `run` would refuse the topic before its first record.
    pub is_paused: bool,
    pub targets: Vec<PlannedTarget>,
    /// The versions are grouped by subject, in the order in which they would be registered.
    pub versions: Vec<Version>,
    pub problems: Vec<Problem>,
    pub scan: Option<Scan>,
    pub samples: Vec<Sample>,
}

pub struct PlannedTarget {
    pub name: String,
    pub is_new: bool,
}

impl TopicPlan {
    fn report(&mut self, version: Option<SubjectVersion>, finding: Finding) {
        self.problems.push(Problem::new(&self.name, version, finding));
    }
}

pub fn plan(job: &Job, options: &PlanOptions<'_>) -> Result<JobPlan, Error> {
    // The group is never joined, so a job without a name can be planned.
    let connected = ConnectedJob::new(job, job.name().unwrap_or("reschema-plan"), Access::DryRun)?;
    let partitions = connected.first_topics(false)?;
    let names: Vec<_> = partitions.keys().cloned().collect();
    let reads_records = options.scan || options.samples > 0;
    let done = AtomicU64::new(0);
    let total = names.len() as u64 * (1 + u64::from(reads_records));
    let advance = || (options.progress)(done.fetch_add(1, Relaxed) + 1, total);

    let mut preparer = Preparer::new(&connected);
    let mut preflight = preparer.preflight(&names, &advance)?;
    preflight.survey.attach(position_problems(&connected, &partitions)?);
    let dead_letter_topic = preparer.dead_letter_topic()?;
    preparer.make_ready(&mut preflight)?;
    let Preflight { survey, targets, mut unmatched } = preflight;
    let is_new: HashMap<_, _> = targets.iter().map(|target| (&target.name, target.existing.is_none())).collect();
    let mut versions = survey.versions_by_topic();
    let subjects = advice::subjects_for_hints(job, &survey.topics)?;
    let mut topics = Vec::new();
    for surveyed in &survey.topics {
        let targets = surveyed
            .targets
            .iter()
            .map(|name| PlannedTarget { name: name.clone(), is_new: is_new.get(name) == Some(&true) })
            .collect();
        let versions = versions.remove(&surveyed.topic).unwrap_or_default();
        let mut topic = TopicPlan {
            is_paused: surveyed.is_refused(),
            name: surveyed.topic.clone(),
            targets,
            versions,
            problems: surveyed.problems.clone(),
            scan: None,
            samples: Vec::new(),
        };
        advice::warn_of_field_changes(&mut topic);
        if surveyed.subjects.is_empty() {
            advice::warn_of_missing_subject(job, &mut topic, &subjects);
        }
        topics.push(topic);
    }
    if reads_records {
        let surveys = survey.topics.iter().map(|surveyed| (surveyed.topic.as_str(), surveyed)).collect();
        let dead_letter_topic = dead_letter_topic.as_ref();
        TopicReader { options, partitions: &partitions, surveys, dead_letter_topic, advance: &advance }
            .read(preparer, &mut topics)?;
    } else {
        for topic in &mut topics {
            advice::warn_of_changed_key_bytes(job, topic);
        }
    }
    advice::warn_of_shared_names(&mut topics);
    unmatched.extend(advice::unmasked_dead_letters(job));
    let may_use_proxy = connected.clusters.are_one() && !unmatched.iter().any(Finding::is_error);
    let proxy = if may_use_proxy { proxy::advise(job, &topics)? } else { None };

    let mut assumptions = job.chain.assumptions();
    if !connected.clusters.are_one() && job.has_one_registry() {
        let same_registry = "The target is another cluster, but the copies will use the source's registry. If the \
                             target has its own, set target.schema.registry.url";
        assumptions.push(same_registry.to_owned());
    }
    Ok(JobPlan { topics, findings: unmatched, assumptions, proxy })
}

/// Finds the reasons why `run` would not resume from the positions stored under the job's name. A login that may only
/// plan need not have the right to read those, so a denial is only a warning.
fn position_problems(connected: &ConnectedJob<'_>, topics: &BTreeMap<String, i32>) -> Result<Vec<Problem>, Error> {
    let Ok(claim) = Claim::new(connected) else { return Ok(Vec::new()) };
    let partitions = partitions_of(topics);
    let problems = Positions::open(connected).and_then(|positions| {
        positions.check_topic()?;
        let commits = positions.read(&partitions)?;
        chosen_starts(connected, &partitions, &commits)?;
        claim.problems(&partitions, &commits)
    });
    match problems {
        Err(Error::Kafka(error)) if error.kind == ErrorKind::Denied => {
            tracing::warn!("could not check whether the job can resume from its stored positions: {error}");
            Ok(Vec::new())
        }
        other => other,
    }
}
