//! Looks up, registers and creates what is needed before a record can be decided.
//!
//! Under `Access::Write` the preparer registers schemas and creates topics. Under `Access::DryRun` it writes nothing,
//! but refuses everything that it would refuse when writing. Under `Access::Lookup` it reports what exists.

mod create;
mod dead_letters;
mod fitness;
mod preflight;
mod targets;
mod topic_config;

use std::collections::BTreeMap;
use std::sync::Arc;

use reschema_transform::internal::FindingKind;
use reschema_transform::{ConfigError, Finding};
use reschema_wire::Problem;
use reschema_wire::internal::{self as wire, Access, Resolution};

pub(crate) use self::preflight::Preflight;
use self::targets::TargetTopics;
pub(crate) use self::topic_config::{TargetTopic, is_compacted, keeps_last_values};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::positions::POSITIONS_TOPIC_KEY;

/// The most topics that the records of one source may go to.
const MAX_TARGETS: usize = 10_000;

/// What a decision is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prerequisite {
    Schema(wire::RegistryNeed),
    Target { source: Arc<str>, target: String, min_partitions: i32 },
}

/// A prerequisite that is now ready.
#[derive(Clone)]
pub(crate) enum Prepared {
    Schema(Resolution),
    Target { source: Arc<str>, target: Arc<TargetTopic> },
}

/// Why a topic cannot go on.
pub(crate) type TopicRefusal = Vec<Problem>;

pub(crate) struct Preparer<'a> {
    pub connected: &'a ConnectedJob<'a>,
    pub targets: TargetTopics<'a>,
}

impl<'a> Preparer<'a> {
    pub fn new(connected: &'a ConnectedJob<'a>) -> Self {
        Self { connected, targets: TargetTopics::new(connected) }
    }

    /// The outer error is a failure of a server or of the job's keys. The inner one pauses only this topic. Preparing
    /// the same thing again makes no call to a server.
    pub fn prepare(&mut self, prerequisite: &Prerequisite) -> Result<Result<Prepared, TopicRefusal>, Error> {
        match prerequisite {
            Prerequisite::Schema(schema) => match self.connected.registrar.resolve(schema) {
                Ok(resolution) => Ok(Ok(Prepared::Schema(resolution))),
                Err(reschema_wire::Error::Schema(problems)) => Ok(Err(problems)),
                Err(reschema_wire::Error::Registry(error)) => Err(error.into()),
                Err(other) => Ok(Err(refusal(
                    schema.topic(),
                    Finding::error("unreadable-schema", other.to_string(), "fix that schema"),
                ))),
            },
            Prerequisite::Target { source, target, min_partitions } => {
                let prepared = self.prepare_target(source, target, *min_partitions)?;
                Ok(prepared.map(|target| Prepared::Target { source: source.clone(), target }))
            }
        }
    }

    /// Gives a target that the preflight did not foresee the same checks, and grows a known target with its source.
    fn prepare_target(
        &mut self,
        source: &str,
        name: &str,
        min_partitions: i32,
    ) -> Result<Result<Arc<TargetTopic>, TopicRefusal>, Error> {
        let known = self.targets.get(source, name);
        if let Some(target) = known.as_ref().filter(|target| target.partitions >= min_partitions) {
            return Ok(Ok(target.clone()));
        }
        let may_refuse = self.connected.access != Access::Lookup;
        if may_refuse && let Some(finding) = self.check_route(name)? {
            return Ok(Err(refusal(source, finding)));
        }
        if may_refuse && known.is_none() && self.targets.of_source(source).count() >= MAX_TARGETS {
            let message = format!("the records of this topic go to more target topics than the limit of {MAX_TARGETS}");
            return Ok(Err(refusal(
                source,
                Finding::error(
                    "limit-exceeded",
                    message,
                    "route the records by a field that has fewer distinct values",
                ),
            )));
        }

        let route = BTreeMap::from([(name.to_owned(), vec![source.to_owned()])]);
        let plans = self.targets.assess(route, known.is_some())?;
        let errors = plans.iter().flat_map(|plan| &plan.problems).filter(|problem| problem.finding.is_error());
        let errors: Vec<_> = errors.cloned().collect();
        if may_refuse && !errors.is_empty() {
            return Ok(Err(errors));
        }
        self.targets.provide(&plans)?;
        match self.targets.get(source, name) {
            Some(target) if target.partitions >= min_partitions => Ok(Ok(target)),
            _ => {
                let reason = format!("the cluster does not list all partitions of the source topic {source} yet");
                Err(self.connected.job.source.error(format!("add partitions to {name}"), reason).into())
            }
        }
    }

    /// Refuses a target that the job reads, or that takes its dead letters or its positions.
    fn check_route(&self, target: &str) -> Result<Option<Finding>, ConfigError> {
        if self.connected.job.errors.dead_letters.as_ref().is_some_and(|letters| letters.topic == target) {
            let why = format!("names {target}, which is also a target topic of the job; choose another topic");
            return Err(ConfigError::new(DEAD_LETTER_KEY, why));
        }
        if self.connected.keeps_positions_in_target()
            && self.connected.job.positions_topic().is_ok_and(|name| name == target)
        {
            let why = format!("names {target}, which is also a target topic of the job; choose another topic");
            return Err(ConfigError::new(POSITIONS_TOPIC_KEY, why));
        }
        if !self.connected.reads_target(target)? {
            return Ok(None);
        }
        let remedy = "write to topics that the job does not read, for example with --to 'fixed.${topic}'";
        Ok(Some(Finding::of_kind(
            FindingKind::Loop,
            format!("the job would write to {target}, which it reads"),
            remedy,
        )))
    }
}

fn refusal(topic: &str, finding: Finding) -> TopicRefusal {
    vec![Problem::new(topic, None, finding)]
}
