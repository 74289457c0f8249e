//! Surveys of topics, for `plan` and `run`.

use std::collections::{BTreeSet, HashMap};

use reschema_schema_model::Level;
use reschema_transform::Finding;
use reschema_transform::internal::Usage;

use super::Registrar;
use super::assess::{DryRunWrites, RegistrationPlan};
use super::register::WriteLog;
use crate::lock::lock;
use crate::parallel::parallel_map;
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::sync::scope::{ScopedProblem, SubjectVersion, SurveyScope};
use crate::sync::survey::{Inventory, Surveyor};
use crate::sync::target::Action;
use crate::{Problem, RegistryError};

/// What would happen to some topics. Every problem is listed under its topic.
#[derive(Debug)]
pub struct Survey {
    /// The topics, in the order in which they were asked for.
    pub topics: Vec<TopicSurvey>,
    plan: RegistrationPlan,
    usage: Usage,
}

/// What would happen to one topic.
#[derive(Debug)]
pub struct TopicSurvey {
    /// The source topic.
    pub topic: String,
    /// The topics that its records go to, as far as that is known without a record.
    pub targets: BTreeSet<String>,
    /// Its errors and warnings.
    pub problems: Vec<Problem>,
    /// The source subjects that were read.
    pub subjects: Vec<String>,
    /// The ids of their versions.
    pub ids: BTreeSet<i32>,
}

/// What would become of one version of a topic's subjects.
#[derive(Clone, Debug)]
pub struct SurveyedVersion {
    /// The version after the chain.
    pub rewritten: RewrittenSchema,
    /// What is done with the rewritten schema in the target.
    pub action: Action,
    /// The compatibility level of the target subject.
    pub level: Level,
}

impl Registrar {
    /// Works out what a job would do to the topics' subjects, and writes nothing. `progress` is called after each topic
    /// has been read.
    pub fn survey(&self, topics: &[String], progress: &(dyn Fn() + Sync)) -> Result<Survey, RegistryError> {
        self.check_interrupt()?;
        let Some(catalogs) = &self.catalogs else {
            let routes = topics.iter().map(|topic| Inventory::of_routes(topic, &self.chain, &self.options, None));
            return Ok(Survey::new(routes.inspect(|_| progress()).collect(), RegistrationPlan::default()));
        };
        let surveyor = Surveyor::new(&self.chain, catalogs);
        let mut inventories = parallel_map(topics, |topic| surveyor.topic(topic, None).inspect(|_| progress()))?;
        let plan = self.assess(catalogs, &mut inventories, &DryRunWrites::default())?;
        Ok(Survey::new(inventories, plan))
    }

    /// Registers the schemas of every topic that has no error, and adds what the registry refuses. A registrar that
    /// may not write only takes note of them, so that their records need no second survey.
    pub fn register(&self, survey: &mut Survey) -> Result<(), RegistryError> {
        self.register_topics(&mut lock(&self.writing), survey)
    }

    /// Logs a survey's warnings, for commands that have no report to put them in.
    pub fn log_warnings(&self, survey: &Survey) {
        for problem in survey.topics.iter().flat_map(|topic| &topic.problems) {
            if !problem.finding.is_error() {
                self.warnings.raise(problem);
            }
        }
    }

    pub(super) fn register_topics(&self, log: &mut WriteLog, survey: &mut Survey) -> Result<(), RegistryError> {
        let refused = survey.topics.iter().filter(|topic| topic.is_refused());
        let refused = refused.map(|topic| SurveyScope::Topic(topic.topic.clone())).collect();
        let problems = self.write(log, &mut survey.plan, refused, &|| false, &|| {})?;
        survey.attach(problems.into_iter().map(topic_problem).collect());
        Ok(())
    }
}

impl Survey {
    pub(super) fn new(inventories: Vec<Inventory>, plan: RegistrationPlan) -> Self {
        let usage = Inventory::total_usage(&inventories);
        Self { topics: inventories.into_iter().map(TopicSurvey::new).collect(), plan, usage }
    }

    /// What the chain has matched in any of the topics.
    pub fn usage(&self) -> Usage {
        self.usage.clone()
    }

    /// Lists each problem under its topic, if the survey has that topic.
    pub fn attach(&mut self, problems: Vec<Problem>) {
        let mut topics: HashMap<_, _> = self.topics.iter_mut().map(|topic| (topic.topic.clone(), topic)).collect();
        for problem in problems {
            if let Some(topic) = topics.get_mut(&problem.topic) {
                topic.add(problem);
            }
        }
    }

    /// The versions that records use, in the order of their registration, subject by subject.
    pub fn versions_by_topic(&self) -> HashMap<String, Vec<SurveyedVersion>> {
        let mut by_topic = HashMap::<_, Vec<_>>::new();
        for (subject, planned) in self.plan.versions() {
            if planned.rewritten.purpose != Purpose::Reference {
                by_topic.entry(planned.rewritten.scope.name().to_owned()).or_default().push(SurveyedVersion {
                    rewritten: planned.rewritten.clone(),
                    action: planned.action,
                    level: subject.settings.level,
                });
            }
        }
        by_topic
    }
}

impl TopicSurvey {
    fn new(Inventory { scope, targets, problems, subjects, ids, .. }: Inventory) -> Self {
        let problems = problems.into_iter().map(topic_problem).collect();
        Self { topic: scope.name().to_owned(), targets, problems, subjects, ids }
    }

    /// Whether it has an error, so that nothing is registered for it.
    pub fn is_refused(&self) -> bool {
        self.problems.iter().any(|problem| problem.finding.is_error())
    }

    /// Adds a finding, unless the topic already has it. `version` is the source version that it is about, if any.
    pub fn report(&mut self, version: Option<SubjectVersion>, finding: Finding) {
        self.add(Problem::new(&self.topic, version, finding));
    }

    fn add(&mut self, problem: Problem) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

fn topic_problem(ScopedProblem { scope, version, finding }: ScopedProblem) -> Problem {
    Problem::new(scope.name(), version, finding)
}
