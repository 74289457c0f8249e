//! Subjects on their own, without records, and imports that keep their ids.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reschema_transform::Part;

use crate::RegistryError;
use crate::image::{Image, Purpose};
use crate::parallel::parallel_map;
use crate::registrar::{Progress, Registrar, Survey};
use crate::survey::{Surveyor, TopicSurvey};
use crate::target::Target;

/// A subject to migrate, and the topic and part that the chain takes it for. Without those it is only copied.
pub type Assignment = (String, Option<(String, Part)>);

impl Registrar {
    /// Writes nothing. The survey has a "topic" for each subject, and for each that they refer to.
    pub fn survey_subjects(
        &self,
        mut pending: Vec<Assignment>,
        progress: &(dyn Fn() + Sync),
    ) -> Result<Survey, RegistryError> {
        let surveyor = Surveyor::new(self);
        let mut surveys: Vec<TopicSurvey> = Vec::new();
        let mut copied = HashSet::new();
        while !pending.is_empty() {
            let round = parallel_map(&pending, |(subject, place)| {
                progress();
                match place {
                    Some((topic, part)) => surveyor.subject(subject, topic, *part),
                    None => surveyor.copy(subject, Purpose::Records),
                }
            })?;
            let is_copy = |it: &&TopicSurvey| {
                !it.images.is_empty() && it.images.iter().all(|image| !image.is_changed() && image.subject == it.topic)
            };
            copied.extend(round.iter().filter(is_copy).map(|it| it.topic.clone()));
            pending.clear();
            for subject in round.iter().flat_map(TopicSurvey::referred_subjects) {
                if copied.insert(subject.clone()) {
                    pending.push((subject.clone(), None));
                }
            }
            surveys.extend(round);
        }
        let (mut survey, target) = (self.assess(surveys)?, self.target());
        let differences = parallel_map(&survey.subjects, |plan| target.compare_levels(plan))?;
        survey.attach(differences.into_iter().flatten().collect());
        Ok(survey)
    }

    /// Imports each version after those that it refers to.
    pub(crate) fn import(
        &self,
        target: &Target<'_>,
        survey: &Survey,
        progress: &mut Progress,
        stop: &AtomicBool,
    ) -> Result<(), RegistryError> {
        let steps = survey.subjects.iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step)));
        let writes: Vec<_> = steps.filter(|(_, step)| progress.is_due(step)).collect();
        let writes = dependencies_first(
            &writes,
            |(plan, step)| (plan.subject.as_str(), step.image.number()),
            |(_, step)| step.image.text.references.iter().map(|it| (it.subject.as_str(), Some(it.version))).collect(),
        );
        for run in writes.chunk_by(|(a, _), (b, _)| a.subject == b.subject) {
            if stop.load(Relaxed) {
                break;
            }
            let mut importing = target.begin_import(run[0].0)?;
            for (_, step) in run {
                if progress.is_due(step) && !stop.load(Relaxed) {
                    self.record(step, target.import(&importing, step), progress)?;
                }
            }
            importing.end()?;
        }
        Ok(())
    }
}

/// Images that would need one id, or one version of a subject, for different schemas.
pub(crate) fn report_rivals(surveys: &mut [TopicSurvey]) {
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

/// `items` in their order, except that each comes after those that it needs.
pub(crate) fn dependencies_first<'a, T, K: Eq + std::hash::Hash>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
    needs: impl Fn(&'a T) -> Vec<K>,
) -> Vec<&'a T> {
    let places: HashMap<_, _> = items.iter().enumerate().map(|(at, it)| (key(it), at)).collect();
    let (mut order, mut is_seen) = (Vec::new(), vec![false; items.len()]);
    let mut stack: Vec<_> = (0..items.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = stack.pop() {
        if is_ready {
            order.push(&items[at]);
        } else if !std::mem::replace(&mut is_seen[at], true) {
            stack.push((at, true));
            stack.extend(needs(&items[at]).iter().rev().filter_map(|it| Some((*places.get(it)?, false))));
        }
    }
    order
}
