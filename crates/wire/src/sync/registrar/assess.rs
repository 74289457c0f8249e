//! Checks the subjects of a survey as wholes, against what the target holds. It writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::SeqCst;

use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;

use super::{Registrar, Survey};
use crate::lock::lock;
use crate::overrides::HIDDEN_LOOP;
use crate::parallel::parallel_map;
use crate::sync::image::Image;
use crate::sync::naming::Catalogs;
use crate::sync::survey::TopicSurvey;
use crate::sync::target::{SubjectPlan, Target};
use crate::{Problem, RegistryError};

/// By target subject, what a dry run would have registered so far. A real run would find those versions in the
/// target, so a schema that comes later must fit them too.
#[derive(Default)]
pub(super) struct Rehearsed(HashMap<String, Vec<Image>>);

impl Rehearsed {
    pub fn add(&mut self, image: &Image) {
        let earlier = self.0.entry(image.subject.clone()).or_default();
        if !earlier.iter().any(|old| is_same(old, image)) {
            earlier.push(image.clone());
        }
    }

    /// The subject's rehearsed images, and then the rest of `images`.
    fn followed_by(&self, subject: &str, images: &[&Image]) -> Vec<Image> {
        let mut all = self.0.get(subject).cloned().unwrap_or_default();
        let rehearsed = all.len();
        for &image in images {
            match all[..rehearsed].iter_mut().find(|old| is_same(old, image)) {
                Some(old) => old.clone_from(image),
                None => all.push(image.clone()),
            }
        }
        all
    }
}

fn is_same(a: &Image, b: &Image) -> bool {
    a.version == b.version && a.source_id == b.source_id && a.text == b.text
}

impl Registrar {
    pub(super) fn assess(
        &self,
        catalogs: &Catalogs,
        mut topics: Vec<TopicSurvey>,
        rehearsed: &Rehearsed,
    ) -> Result<Survey, RegistryError> {
        for topic in &topics {
            lock(&self.usage).merge(&topic.usage);
        }
        let rounds_seen = self.rounds.load(SeqCst);
        let target = Target::new(catalogs);
        if self.options.preserves_ids && topics.iter().any(|topic| !topic.images.is_empty()) {
            target.require_import()?;
            report_rivals(&mut topics);
        }
        let mut by_subject = BTreeMap::<&str, Vec<&Image>>::new();
        for image in topics.iter().flat_map(|topic| &topic.images) {
            by_subject.entry(&image.subject).or_default().push(image);
        }
        let by_subject: Vec<_> = by_subject.into_iter().collect();
        let mut subjects = parallel_map(&by_subject, |(subject, images)| {
            target.plan(subject, rehearsed.followed_by(subject, images))
        })?;
        let mut problems = self.loops(catalogs, &topics, &subjects);
        problems.extend(subjects.iter_mut().flat_map(|plan| std::mem::take(&mut plan.problems)));
        let mut survey = Survey { topics, subjects, rounds_seen };
        survey.attach(problems);
        Ok(survey)
    }

    /// A changed schema under a source subject would be read back as the source's next version.
    fn loops(&self, catalogs: &Catalogs, topics: &[TopicSurvey], subjects: &[SubjectPlan]) -> Vec<Problem> {
        let (source, target) = (&catalogs.source.registry, &catalogs.target.registry);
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
                Finding::of_kind(
                    FindingKind::Loop,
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
}

/// Images that would need one id, or one version of a subject, for different schemas.
fn report_rivals(surveys: &mut [TopicSurvey]) {
    let (mut ids, mut places) = (HashMap::new(), HashMap::new());
    for survey in surveys {
        for image in survey.images.clone() {
            let Some(id) = image.source_id else { continue };
            let (identity, rival) = ids.entry(id).or_insert_with(|| (image.identity(), image.subject.clone()));
            let why = if *identity != image.identity() {
                format!("id {id} would stand for one schema in {rival} and another in {}", image.subject)
            } else if let Some(number @ 1..) = image.number()
                && *places.entry((image.subject.clone(), number)).or_insert(id) != id
            {
                format!("two schemas would be version {number} of {}", image.subject)
            } else {
                continue;
            };
            survey.report(image.version.clone(), Image::clash(&why));
        }
    }
}
