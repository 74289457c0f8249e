//! All that must be looked up, registered or created before a record can be decided.
//!
//! Under `Access::Write` the preparer registers schemas and creates topics. Under `Access::DryRun` it writes nothing,
//! and refuses all that it would refuse then. Under `Access::Lookup` it reports what is there.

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
use self::targets::Targets;
pub(crate) use self::topic_config::{TargetTopic, is_compacted, keeps_last_values};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::DEAD_LETTER_KEY;
use crate::positions::POSITIONS_TOPIC_KEY;

/// The most topics that the records of one source may go to.
const MAX_TARGETS: usize = 10_000;

/// What a decision is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Schema(wire::Need),
    Target { source: Arc<str>, target: String, min_partitions: i32 },
}

/// A need that has been met.
#[derive(Clone)]
pub(crate) enum Prepared {
    Schema(Resolution),
    Target { source: Arc<str>, target: Arc<TargetTopic> },
}

/// Why a topic cannot go on.
pub(crate) type Refusal = Vec<Problem>;

pub(crate) struct Preparer<'a> {
    pub connected: &'a ConnectedJob<'a>,
    pub targets: Targets<'a>,
}

impl<'a> Preparer<'a> {
    pub fn new(connected: &'a ConnectedJob<'a>) -> Self {
        Self { connected, targets: Targets::new(connected) }
    }

    /// A need that was met before costs no call.
    pub fn prepare(&mut self, need: &Need) -> Result<Result<Prepared, Refusal>, Error> {
        match need {
            Need::Schema(need) => match self.connected.registrar.resolve(need) {
                Ok(resolution) => Ok(Ok(Prepared::Schema(resolution))),
                Err(reschema_wire::Error::Schema(problems)) => Ok(Err(problems)),
                Err(reschema_wire::Error::Registry(error)) => Err(error.into()),
                Err(other) => Ok(Err(refusal(
                    need.topic(),
                    Finding::error("unreadable-schema", other.to_string(), "correct that schema"),
                ))),
            },
            Need::Target { source, target, min_partitions } => {
                let prepared = self.prepare_target(source, target, *min_partitions)?;
                Ok(prepared.map(|target| Prepared::Target { source: source.clone(), target }))
            }
        }
    }

    /// A route that was not foreseen gets the checks that the others had. A target grows with its source.
    fn prepare_target(
        &mut self,
        source: &str,
        name: &str,
        min_partitions: i32,
    ) -> Result<Result<Arc<TargetTopic>, Refusal>, Error> {
        let known = self.targets.get(source, name);
        if let Some(target) = known.as_ref().filter(|target| target.partitions >= min_partitions) {
            return Ok(Ok(target.clone()));
        }
        let may_refuse = self.connected.access != Access::Lookup;
        if may_refuse && let Some(finding) = self.check_route(name)? {
            return Ok(Err(refusal(source, finding)));
        }
        if may_refuse && known.is_none() && self.targets.of_source(source).count() >= MAX_TARGETS {
            let message = format!("its records go to more than the limit of {MAX_TARGETS} topics");
            return Ok(Err(refusal(
                source,
                Finding::error("limit-exceeded", message, "route by a field with fewer values"),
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
                let reason = format!("{source} is not yet listed with all its partitions");
                Err(self.connected.job.source.error(format!("add partitions to {name}"), reason).into())
            }
        }
    }

    /// Refuses a target that the job reads, or that takes its dead letters or its positions.
    fn check_route(&self, target: &str) -> Result<Option<Finding>, ConfigError> {
        if self.connected.job.errors.dead_letters.as_ref().is_some_and(|letters| letters.topic == target) {
            return Err(ConfigError::new(DEAD_LETTER_KEY, "names a topic that good records go to; choose another"));
        }
        if self.connected.keeps_positions_in_target()
            && self.connected.job.positions_topic().is_ok_and(|name| name == target)
        {
            return Err(ConfigError::new(POSITIONS_TOPIC_KEY, "names a topic that records go to; choose another"));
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

fn refusal(topic: &str, finding: Finding) -> Refusal {
    vec![Problem::new(topic, None, finding)]
}
