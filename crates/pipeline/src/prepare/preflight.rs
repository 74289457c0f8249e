//! Checks a topic's schemas and targets before its first record is read, and then makes them ready.

use std::collections::{BTreeMap, HashSet};

use reschema_transform::internal::FindingKind;
use reschema_transform::{Finding, Input, Part};
use reschema_wire::SubjectStrategy;
use reschema_wire::internal::{Access, Survey, TopicSurvey};

use super::Preparer;
use super::targets::TargetPlan;
use crate::{Error, Job};

/// What would happen to some topics. All problems are in the survey, under their topics.
pub(crate) struct Preflight {
    pub survey: Survey,
    pub targets: Vec<TargetPlan>,
    /// Findings about the transforms and options that have matched nothing so far.
    pub unmatched: Vec<Finding>,
}

impl Preparer<'_> {
    /// Checks the topics, and writes nothing. `progress` is called for each topic.
    pub fn preflight(&self, topics: &[String], progress: &(dyn Fn() + Sync)) -> Result<Preflight, Error> {
        let mut survey = self.connected.registrar.survey(topics, progress)?;
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for topic in &mut survey.topics {
            for target in topic.targets.clone() {
                match self.check_route(&target)? {
                    Some(finding) => self.refuse_route(topic, finding),
                    None => routes.entry(target).or_default().push(topic.topic.clone()),
                }
            }
        }
        let targets = self.targets.assess(routes, false)?;
        survey.attach(self.find_dead_letter_sources(&targets)?);
        survey.attach(targets.iter().flat_map(|plan| plan.problems.clone()).collect());
        Ok(Preflight { unmatched: unmatched(self.connected.job, &survey), survey, targets })
    }

    fn refuse_route(&self, topic: &mut TopicSurvey, finding: Finding) {
        // Subjects that are named after a topic loop only because the topic does, so one finding covers both.
        let follows_topic = !self.connected.job.options.strategies.contains(&SubjectStrategy::RecordName);
        if finding.is(FindingKind::Loop) && follows_topic {
            topic.problems.retain(|problem| !problem.finding.is(FindingKind::Loop));
        }
        topic.report(None, finding);
    }

    /// Registers schemas and creates targets for the topics that have no error, as far as the access allows.
    pub fn make_ready(&mut self, preflight: &mut Preflight) -> Result<(), Error> {
        let registrar = &self.connected.registrar;
        registrar.register(&mut preflight.survey)?;
        if self.connected.access == Access::Write {
            registrar.log_warnings(&preflight.survey);
        }
        let mut plans = preflight.targets.clone();
        if self.connected.access != Access::Lookup {
            let ready = preflight.survey.topics.iter().filter(|topic| !topic.is_refused());
            let ready: HashSet<_> = ready.map(|topic| &topic.topic).collect();
            for plan in &mut plans {
                plan.sources.retain(|source| ready.contains(source));
            }
            plans.retain(|plan| !plan.sources.is_empty());
        }
        self.targets.provide(&plans)
    }
}

fn unmatched(job: &Job, survey: &Survey) -> Vec<Finding> {
    let Job { chain, options, .. } = job;
    let mut usage = survey.usage();
    // A transform may be meant only for tombstones, which the survey does not explore unless there is a key schema.
    for topic in &survey.topics {
        usage.merge(&chain.plan(&topic.topic, Input::Bytes, Input::Bytes).explore(&[], None).usage);
    }
    // The transforms after a refusal have not run, so it proves nothing that they have not matched.
    let is_cut_short = |topic: &TopicSurvey| {
        topic.problems.iter().any(|problem| problem.finding.is_error() && problem.finding.part().is_some())
    };
    if survey.topics.iter().all(is_cut_short) {
        return Vec::new();
    }
    let is_listed = |part: &Part| options.may_be_avro(*part) && options.strategies[*part] == SubjectStrategy::TopicName;
    chain.unmatched(&usage, &Part::BOTH.into_iter().filter(is_listed).collect::<Vec<_>>())
}
