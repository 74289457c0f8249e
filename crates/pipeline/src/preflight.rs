//! Everything that is looked at before a topic's first record, and then made ready. `plan` reports the
//! first half, and `run` does both.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use reschema_transform::internal::{FindingKind, closest};
use reschema_transform::{ConfigError, Finding, Input, Part};
use reschema_wire::internal::{Registrar, Survey, TopicSurvey};
use reschema_wire::{Encoding, SubjectStrategy};

use crate::job::{Access, DEAD_LETTER_KEY, Selection};
use crate::kafka::{Cluster, Place, TargetPlan, Targets};
use crate::placement::Partitioning;
use crate::{Error, Job};

/// A job, connected to its servers.
pub(crate) struct Connected<'a> {
    pub job: &'a Job,
    pub registrar: Arc<Registrar>,
    pub clusters: Targets,
    selection: &'a Selection,
}

/// What would happen to some topics. All problems are in the survey, under their topics.
pub(crate) struct Preflight {
    pub survey: Survey,
    pub targets: Vec<TargetPlan>,
    /// The parts of the chain that have matched nothing so far.
    pub unmatched: Vec<Finding>,
}

impl<'a> Connected<'a> {
    /// Every fault of the job's keys is found before the first call.
    pub fn new(job: &'a Job, group: &str, access: Access) -> Result<Self, Error> {
        let (selection, registrar) = (job.selection()?, Arc::new(job.registrar(access)?));
        let keeps_partitions = job.partitioning()? == Partitioning::Source;
        let (source, target) = (Cluster::connect(&job.source, group)?, Cluster::connect(&job.target, group)?);
        if job.is_exactly_once && !source.is_same(&target) {
            let why = "exactly-once needs one cluster, as a transaction cannot commit offsets in another. Use at-least-once, and `verify` the copy";
            return Err(ConfigError::new("delivery", why).into());
        }
        if let Some(letters) = &job.errors.dead_letters
            && source.is_same(&target)
            && selection.includes(&letters.topic)?
        {
            return Err(ConfigError::new(DEAD_LETTER_KEY, "names a topic that the job reads; choose another").into());
        }
        Ok(Self {
            job,
            registrar,
            clusters: Targets::new(source, target, job.target_rules, keeps_partitions)?,
            selection,
        })
    }

    /// The job's topics as they are now, with their numbers of partitions.
    pub fn topics(&self) -> Result<BTreeMap<String, i32>, Error> {
        let mut selected = BTreeMap::new();
        for (topic, partitions) in self.clusters.source.topics()? {
            if self.selection.includes(&topic)? {
                selected.insert(topic, partitions);
            }
        }
        Ok(selected)
    }

    /// Like [`topics`](Self::topics), for the start of a command. A listed topic must exist, and so must
    /// a match of the expression unless the command can wait for one.
    pub fn first_topics(&self, can_wait: bool) -> Result<BTreeMap<String, i32>, Error> {
        let topics = self.topics()?;
        match self.selection {
            Selection::List(listed) => match listed.iter().find(|it| !topics.contains_key(*it)) {
                Some(missing) => {
                    let all = self.clusters.source.topics()?;
                    let hint =
                        closest(missing, all.keys().map(String::as_str)).map(|it| format!("; did you mean `{it}`?"));
                    Err(ConfigError::new(
                        "topics",
                        format!("the source has no topic `{missing}`{}", hint.unwrap_or_default()),
                    )
                    .into())
                }
                None => Ok(topics),
            },
            Selection::Regex(_) if topics.is_empty() && !can_wait => {
                Err(ConfigError::new("topics.regex", "matches no topic. It must match a whole name, as `shop-.*` does")
                    .into())
            }
            Selection::Regex(_) => Ok(topics),
        }
    }

    /// Writes nothing.
    pub fn preflight(&self, topics: &[String], progress: &(dyn Fn() + Sync)) -> Result<Preflight, Error> {
        let mut survey = self.registrar.survey(topics, progress)?;
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for topic in &mut survey.topics {
            for target in topic.targets.clone() {
                match self.loop_through(&target)? {
                    Some(finding) => topic.report(None, finding),
                    None => routes.entry(target).or_default().push(topic.topic.clone()),
                }
            }
        }
        let targets = self.clusters.assess(routes, false)?;
        let findings = targets.iter().flat_map(|it| &it.findings);
        survey.attach(
            findings.map(|(topic, finding)| reschema_wire::Problem::new(topic, None, finding.clone())).collect(),
        );
        Ok(Preflight { unmatched: self.unmatched(&survey), survey, targets })
    }

    /// The topics that the records of each of `topics` go to.
    pub fn targets_of<'t>(
        &self,
        topics: impl Iterator<Item = &'t String>,
    ) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
        let registrar = &self.registrar;
        let mut survey = registrar.survey(&topics.cloned().collect::<Vec<_>>(), &|| {})?;
        // Being read-only, this only notes the ids that the target has.
        registrar.register(&mut survey)?;
        Ok(survey.topics.into_iter().map(|it| (it.topic, it.targets)).collect())
    }

    fn unmatched(&self, survey: &Survey) -> Vec<Finding> {
        let Job { chain, options, .. } = self.job;
        let mut usage = survey.usage();
        // A step may be meant for tombstones alone, which the survey does not follow without a key schema.
        for topic in &survey.topics {
            usage.merge(&chain.plan(&topic.topic, Input::Bytes, Input::Bytes).explore(&[], None).usage);
        }
        // After a refusal later steps have not run, and that proves nothing against them.
        let is_cut_short =
            |topic: &TopicSurvey| topic.problems.iter().any(|it| it.finding.is_error() && it.finding.part().is_some());
        if survey.topics.iter().all(is_cut_short) {
            return Vec::new();
        }
        let is_listed = |part: &Part| {
            matches!(options.encodings[*part], Encoding::Avro | Encoding::Auto)
                && options.strategies[*part] == SubjectStrategy::TopicName
        };
        chain.unmatched(&usage, &Part::BOTH.into_iter().filter(is_listed).collect::<Vec<_>>())
    }

    /// Registers schemas and creates targets for the topics that have no error.
    pub fn make_ready(&self, preflight: &mut Preflight) -> Result<(), Error> {
        self.registrar.register(&mut preflight.survey)?;
        self.registrar.log_warnings(&preflight.survey);
        let ready: HashSet<_> =
            preflight.survey.topics.iter().filter(|it| !it.is_refused()).map(|it| &it.topic).collect();
        preflight.targets.retain(|plan| plan.sources.iter().any(|it| ready.contains(it)));
        self.clusters.provide(&mut preflight.targets)
    }

    pub fn loop_through(&self, target: &str) -> Result<Option<Finding>, ConfigError> {
        if self.job.errors.dead_letters.as_ref().is_some_and(|it| it.topic == target) {
            return Err(ConfigError::new(DEAD_LETTER_KEY, "names a topic that good records go to; choose another"));
        }
        let loops = self.clusters.source.is_same(&self.clusters.target) && self.selection.includes(target)?;
        let remedy = "write to topics that the job does not read, for example with --to 'fixed.${topic}'";
        Ok(loops.then(|| {
            Finding::of_kind(FindingKind::Loop, format!("the job would write to {target}, which it reads"), remedy)
        }))
    }
}

/// Every partition of these topics.
pub(crate) fn places(topics: &BTreeMap<String, i32>) -> Vec<Place> {
    topics.iter().flat_map(|(topic, count)| (0..*count).map(|partition| (topic.clone(), partition))).collect()
}
