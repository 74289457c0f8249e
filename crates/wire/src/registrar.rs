//! Looks before it writes: surveys topics, checks their subjects as wholes, and only then registers.
//! `plan` stops after the survey; `run` goes on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use reschema_transform::{Chain, Finding, Part};

use crate::catalog::{Catalog, lock};
use crate::image::Image;
use crate::migration::{dependencies_first, report_rivals};
use crate::naming::Destination;
use crate::overrides::HIDDEN_LOOP;
use crate::parallel::parallel_map;
use crate::protobuf::IndexMap;
use crate::stored::Stored;
use crate::survey::{Sighting, Surveyor, TopicSurvey};
use crate::target::{Failure, Ids, Standing, Step, SubjectPlan, Target, Writer, Written};
use crate::{Encoding, Error, Problem, Registry, RegistryError, RewriterOptions, SchemaId};

/// The id of a schema that the target lacks, for a registrar that may not write.
const NOT_REGISTERED: Ids = Ids { id: -1, guid: None };

/// What all the rewriters of a job share.
pub struct Registrar {
    pub(crate) chain: Chain,
    pub(crate) options: RewriterOptions,
    pub(crate) source: Catalog,
    pub(crate) target: Catalog,
    /// What [`Encoding::Auto`] has turned out to be, by topic.
    pub(crate) encodings: Mutex<HashMap<(String, Part), Encoding>>,
    is_read_only: bool,
    /// The subjects that the job reads, by their names on the server.
    source_subjects: Mutex<HashSet<String>>,
    registered: Mutex<HashMap<Registration, Ids>>,
    /// Held while catching up, so that two threads do not interleave one history.
    writing: Mutex<()>,
    warned: Mutex<HashMap<String, HashSet<Finding>>>,
    registrations: AtomicU64,
}

#[derive(PartialEq, Eq, Hash)]
struct Registration {
    destination: Destination,
    /// Where ids are preserved, equal schemas with different ids stay apart.
    source_id: Option<i32>,
}

/// What would happen to some topics. Every problem is listed under its topic.
#[derive(Debug)]
pub struct Survey {
    /// In the order asked for.
    pub topics: Vec<TopicSurvey>,
    /// The target's subjects, by name.
    pub subjects: Vec<SubjectPlan>,
}

impl Survey {
    /// Lists each problem under its topic, which must be one of the survey.
    pub fn attach(&mut self, problems: Vec<Problem>) {
        let places: HashMap<_, _> = self.topics.iter().enumerate().map(|(at, it)| (it.topic.clone(), at)).collect();
        for problem in problems {
            self.topics[places[&problem.topic]].report(problem.version, problem.finding);
        }
    }
}

impl Registrar {
    pub(crate) fn new(
        chain: Chain,
        source: Registry,
        target: Registry,
        options: RewriterOptions,
        is_read_only: bool,
    ) -> Self {
        let mut source = Catalog::new(source);
        source.local.clone_from(&options.local_schemas);
        Self {
            chain,
            options,
            source,
            is_read_only,
            target: Catalog::new(target),
            encodings: Mutex::default(),
            source_subjects: Mutex::default(),
            registered: Mutex::default(),
            writing: Mutex::default(),
            warned: Mutex::default(),
            registrations: AtomicU64::new(0),
        }
    }

    /// How many schemas it has registered.
    pub fn registrations(&self) -> u64 {
        self.registrations.load(Relaxed)
    }

    /// The ids of an image that has been registered, or found there.
    pub fn known(&self, image: &Image) -> Option<Ids> {
        lock(&self.registered).get(&self.registration(image.destination(), image.source_id)).copied()
    }

    /// Writes nothing. `progress` is called as each topic has been read.
    pub fn survey(&self, topics: &[String], progress: &(dyn Fn() + Sync)) -> Result<Survey, RegistryError> {
        let surveyor = Surveyor::new(self);
        self.assess(parallel_map(topics, |topic| self.survey_topic(&surveyor, topic, None).inspect(|_| progress()))?)
    }

    /// Registers the images of every topic that has no error, and adds what the registry refuses.
    pub fn register(&self, survey: &mut Survey) -> Result<(), RegistryError> {
        self.register_until(survey, &AtomicBool::new(false))
    }

    /// Like [`register`](Self::register). An import ends early when `stop` is set, with the target's modes restored.
    pub fn register_until(&self, survey: &mut Survey, stop: &AtomicBool) -> Result<(), RegistryError> {
        let refused = survey.topics.iter().filter(|it| it.is_refused()).map(|it| it.topic.clone());
        let mut progress = Progress { refused: refused.collect(), problems: Vec::new() };
        self.note_present(survey, &progress);
        if self.is_read_only {
            return Ok(());
        }
        let target = self.target();
        if self.options.preserves_ids {
            self.import(&target, survey, &mut progress, stop)?;
        } else {
            // One at a time: ids then come out the same on every run, and Apicurio fails on concurrent writes.
            let order = dependencies_first(
                &survey.subjects,
                |plan| &plan.subject,
                |plan| plan.steps.iter().flat_map(|step| &step.image.text.references).map(|it| &it.subject).collect(),
            );
            let mut writer = Writer::new(&target);
            let mut steps = order.into_iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step)));
            let written = steps.try_for_each(|(plan, step)| match progress.is_due(step) {
                true => self.record(step, writer.register(plan, step), &mut progress),
                false => Ok(()),
            });
            written.and(writer.finish())?;
        }
        self.note_present(survey, &progress);
        survey.attach(progress.problems);
        Ok(())
    }

    /// For commands that have no report to put them in.
    pub fn log_warnings(&self, survey: &Survey) {
        let problems = survey.topics.iter().flat_map(|it| &it.problems);
        problems.filter(|it| !it.finding.is_error()).for_each(|it| self.warn(it));
    }

    /// The ids of a record's output schema, after catching up with its topic's history if it is new.
    pub(crate) fn ids(
        &self,
        topic: &str,
        destination: &Destination,
        source_id: SchemaId,
        sighting: &Sighting<'_>,
    ) -> Result<Ids, Error> {
        let source_id = source_id.number();
        let registration = self.registration(destination.clone(), source_id);
        let known = || lock(&self.registered).get(&registration).copied();
        if let Some(ids) = known() {
            return Ok(ids);
        }
        let _turn = lock(&self.writing);
        // Another worker may have registered it meanwhile.
        if let Some(ids) = known() {
            return Ok(ids);
        }
        let mut surveyor = Surveyor::new(self);
        surveyor.model = Some(sighting.outcome);
        let mut survey = self.assess(vec![self.survey_topic(&surveyor, topic, Some(sighting))?])?;
        self.register(&mut survey)?;
        self.log_warnings(&survey);
        let problems = survey.topics.into_iter().flat_map(|it| it.problems);
        known()
            .or(self.is_read_only.then_some(NOT_REGISTERED))
            .ok_or_else(|| Error::Schema(problems.filter(|it| it.finding.is_error()).collect()))
    }

    /// How records must be changed if the target has the messages of a Protobuf schema in another order.
    pub(crate) fn moved_messages(
        &self,
        source: &Stored,
        subject: &str,
        ids: Ids,
    ) -> Result<Option<IndexMap>, RegistryError> {
        let Some(old) = source.messages().filter(|_| ids != NOT_REGISTERED) else { return Ok(None) };
        let (registry, id) = (&self.target.registry, SchemaId::Id(ids.id));
        let stored = registry.eventually(|| self.target.schema(id, subject))?;
        let stored = stored.ok_or_else(|| registry.lagging(&format!("id {id} of {subject}")))?;
        Ok(stored.messages().and_then(|new| IndexMap::new(&old, &new)))
    }

    /// The warnings that a topic's records have given so far.
    pub fn warnings(&self, topic: &str) -> Vec<Finding> {
        let mut warnings = Vec::from_iter(lock(&self.warned).get(topic).cloned().unwrap_or_default());
        warnings.sort_by_key(Finding::to_string);
        warnings
    }

    /// Logs a warning, once for each topic. A command that only reads has a report to put it in.
    pub(crate) fn warn(&self, problem: &Problem) {
        let is_new = lock(&self.warned).entry(problem.topic.clone()).or_default().insert(problem.finding.clone());
        if is_new && !self.is_read_only {
            tracing::warn!(topic = problem.topic, code = problem.finding.code(), "{problem}");
        }
    }

    pub(crate) fn assess(&self, mut topics: Vec<TopicSurvey>) -> Result<Survey, RegistryError> {
        let target = self.target();
        if self.options.preserves_ids && topics.iter().any(|it| !it.images.is_empty()) {
            target.require_import()?;
            report_rivals(&mut topics);
        }
        let mut by_subject = BTreeMap::<&str, Vec<&Image>>::new();
        for image in topics.iter().flat_map(|it| &it.images) {
            by_subject.entry(&image.subject).or_default().push(image);
        }
        let by_subject: Vec<_> = by_subject.into_iter().collect();
        let mut subjects = parallel_map(&by_subject, |(subject, images)| {
            let images = images.iter().copied().cloned().collect();
            if self.options.preserves_ids {
                target.assess_import(subject, images)
            } else {
                target.assess(subject, images)
            }
        })?;
        let mut problems = self.loops(&topics, &subjects);
        problems.extend(subjects.iter_mut().flat_map(|it| std::mem::take(&mut it.problems)));
        let mut survey = Survey { topics, subjects };
        survey.attach(problems);
        Ok(survey)
    }

    /// Notes what came of writing a step.
    pub(crate) fn record(
        &self,
        step: &Step,
        result: Result<Written, Failure>,
        progress: &mut Progress,
    ) -> Result<(), RegistryError> {
        let image = &step.image;
        let findings = match result {
            Ok(Written { ids, findings }) => {
                self.registrations.fetch_add(1, Relaxed);
                tracing::debug!("registered id {} under {}", ids.id, image.subject);
                if !findings.iter().any(Finding::is_error) {
                    self.note(image, ids);
                }
                findings
            }
            Err(Failure::Refused(finding)) => vec![finding],
            Err(Failure::Registry(error)) => return Err(error),
        };
        for finding in findings {
            if finding.is_error() && image.is_dispensable() {
                progress.problems.push(image.left_out(finding.message()));
                continue;
            }
            if finding.is_error() {
                progress.refused.insert(image.topic.clone());
            }
            progress.problems.push(image.problem(finding));
        }
        Ok(())
    }

    fn survey_topic(
        &self,
        surveyor: &Surveyor<'_>,
        topic: &str,
        sighting: Option<&Sighting<'_>>,
    ) -> Result<TopicSurvey, RegistryError> {
        let mut survey = surveyor.topic(topic, sighting)?;
        if self.options.preserves_ids || !self.target().is_one_registry() {
            surveyor.add_references(&mut survey)?;
        }
        Ok(survey)
    }

    /// Notes the ids of the steps that need no write of their own.
    fn note_present(&self, survey: &Survey, progress: &Progress) {
        for plan in &survey.subjects {
            for Step { image, standing, .. } in &plan.steps {
                let ids = match standing {
                    _ if progress.refused.contains(&image.topic) && !self.is_read_only => None,
                    Standing::Registered(ids) => Some(*ids),
                    Standing::Repeat(first) => self.known(&plan.steps[*first].image),
                    _ => None,
                };
                ids.into_iter().for_each(|ids| self.note(image, ids));
            }
        }
    }

    fn note(&self, image: &Image, ids: Ids) {
        let mut registered = lock(&self.registered);
        registered.insert(self.registration(image.destination(), image.source_id), ids);
        // For records that name the schema by its GUID.
        registered.entry(self.registration(image.destination(), None)).or_insert(ids);
    }

    fn registration(&self, destination: Destination, source_id: Option<i32>) -> Registration {
        Registration { destination, source_id: source_id.filter(|_| self.options.preserves_ids) }
    }

    /// A changed schema under a source subject would be read back as the source's next version.
    fn loops(&self, topics: &[TopicSurvey], subjects: &[SubjectPlan]) -> Vec<Problem> {
        let (source, target) = (&self.source.registry, &self.target.registry);
        let mut read = lock(&self.source_subjects);
        for topic in topics {
            read.extend(topic.subjects.iter().map(|subject| source.qualified(subject)));
            let versions = topic.images.iter().filter(|image| image.version.is_some());
            read.extend(versions.map(|image| source.qualified(&image.source_subject)));
        }
        let is_read = |subject: &str| source.is_same_server(target) && read.contains(&target.qualified(subject));
        let remedy = "write to other topics, for example with --to 'fixed.${topic}'; under RecordNameStrategy, rename the record";
        let mut problems = Vec::new();
        for SubjectPlan { subject, settings, steps, .. } in subjects {
            let finding = if is_read(subject) {
                Finding::error(
                    "loop",
                    format!("a changed schema would be registered under {subject}, which the job reads"),
                    remedy,
                )
            } else if is_read(&settings.subject) {
                let real = &settings.subject;
                let message = format!(
                    "a changed schema would be registered under {subject}, an alias of {real}, which the job reads"
                );
                self.options.refusal(HIDDEN_LOOP, message, "remove the alias, or write to other topics with --to")
            } else {
                continue;
            };
            let changed = steps.iter().filter(|step| step.image.is_changed());
            problems.extend(changed.map(|step| Problem::new(&step.image.topic, None, finding.clone())));
        }
        problems
    }

    pub(crate) fn target(&self) -> Target<'_> {
        Target::new(&self.source, &self.target, &self.options)
    }
}

/// How the writes of one survey have gone so far.
pub(crate) struct Progress {
    /// The topics that have an error. Nothing more is written for them.
    refused: HashSet<String>,
    problems: Vec<Problem>,
}

impl Progress {
    pub fn is_due(&self, step: &Step) -> bool {
        step.standing.is_written() && !self.refused.contains(&step.image.topic)
    }
}
