//! Carries a survey out: writes what it found missing, and notes the ids of all that the target holds.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use reschema_transform::Finding;

use super::assess::Rehearsed;
use super::{Access, Presence, Registrar, Survey};
use crate::lock::lock;
use crate::sync::image::Image;
use crate::sync::target::{Failure, Standing, Step, Target, Writer, Written};
use crate::{Problem, RegistryError};

/// What a registrar has written. Only the thread that holds it may write.
#[derive(Default)]
pub(super) struct WriteLog {
    pub rehearsed: Rehearsed,
    /// By target subject, the last round of writes that may have changed it.
    last_rounds: HashMap<String, u64>,
}

impl WriteLog {
    fn note_round(&mut self, round: u64, survey: &Survey) {
        for plan in survey.subjects.iter().filter(|plan| plan.has_writes()) {
            self.last_rounds.insert(plan.settings.subject.clone(), round);
        }
    }

    /// Plans each subject again that was written to after the survey read it. A survey holds no lock, and its old
    /// plan would register deleted versions a second time.
    fn renew_stale_plans(&self, target: &Target<'_>, survey: &mut Survey) -> Result<(), RegistryError> {
        let mut problems = Vec::new();
        for plan in survey.subjects.iter_mut().filter(|plan| plan.has_writes()) {
            if self.last_rounds.get(&plan.settings.subject).is_some_and(|round| *round > survey.rounds_seen) {
                *plan = target.plan(&plan.subject, plan.steps.iter().map(|step| step.image.clone()).collect())?;
                problems.append(&mut plan.problems);
            }
        }
        survey.attach(problems);
        Ok(())
    }
}

/// How the writes of one survey have gone so far.
struct Progress {
    /// The topics that have an error. Nothing more is written for them.
    refused: HashSet<String>,
    problems: Vec<Problem>,
}

impl Progress {
    fn is_due(&self, step: &Step) -> bool {
        step.standing.is_written() && !self.refused.contains(&step.image.topic)
    }
}

impl Registrar {
    /// Registers the images of every topic that has no error, and adds what the registry refuses. A registrar that
    /// may not write only takes note of them, so that their records need no second survey.
    pub fn register(&self, survey: &mut Survey) -> Result<(), RegistryError> {
        self.register_until(survey, &AtomicBool::new(false))
    }

    /// Like [`register`](Self::register). An import ends early when `stop` is set, with the target's modes restored.
    pub fn register_until(&self, survey: &mut Survey, stop: &AtomicBool) -> Result<(), RegistryError> {
        self.write(&mut lock(&self.writing), survey, &|| stop.load(Relaxed))
    }

    pub(super) fn write(
        &self,
        log: &mut WriteLog,
        survey: &mut Survey,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<(), RegistryError> {
        self.check_interrupt()?;
        let Some(catalogs) = &self.catalogs else { return Ok(()) };
        let target = Target::new(catalogs);
        log.renew_stale_plans(&target, survey)?;
        let refused = survey.topics.iter().filter(|topic| topic.is_refused()).map(|topic| topic.topic.clone());
        let mut progress = Progress { refused: refused.collect(), problems: Vec::new() };
        self.note_present(survey, &progress);
        match self.access {
            Access::Lookup => return Ok(()),
            Access::DryRun => self.rehearse(log, survey, &progress),
            Access::Write => {
                let written = if self.options.preserves_ids {
                    self.import(&target, survey, &mut progress, should_stop)
                } else {
                    self.append(&target, survey, &mut progress)
                };
                // A round that fails may have written too.
                log.note_round(self.rounds.fetch_add(1, SeqCst) + 1, survey);
                written?;
            }
        }
        self.note_present(survey, &progress);
        survey.attach(progress.problems);
        Ok(())
    }

    /// Registers one version at a time: ids then come out the same on every run, and Apicurio fails on concurrent
    /// writes.
    fn append(&self, target: &Target<'_>, survey: &Survey, progress: &mut Progress) -> Result<(), RegistryError> {
        let order = dependencies_first(
            &survey.subjects,
            |plan| &plan.subject,
            |plan| {
                let references = plan.steps.iter().flat_map(|step| &step.image.text.references);
                references.map(|reference| &reference.subject).collect()
            },
        );
        let mut writer = Writer::new(target);
        let mut steps = order.into_iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step)));
        let written = steps.try_for_each(|(plan, step)| {
            if progress.is_due(step) { self.record(step, writer.register(plan, step), progress) } else { Ok(()) }
        });
        written.and(writer.finish())
    }

    /// Imports each version after those that it refers to.
    fn import(
        &self,
        target: &Target<'_>,
        survey: &Survey,
        progress: &mut Progress,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<(), RegistryError> {
        let steps = survey.subjects.iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step)));
        let writes: Vec<_> = steps.filter(|(_, step)| progress.is_due(step)).collect();
        let writes = dependencies_first(
            &writes,
            |(plan, step)| (plan.subject.as_str(), step.image.number()),
            |(_, step)| step.image.text.references.iter().map(|it| (it.subject.as_str(), Some(it.version))).collect(),
        );
        for run in writes.chunk_by(|(a, _), (b, _)| a.subject == b.subject) {
            if should_stop() {
                break;
            }
            let mut importing = target.begin_import(run[0].0)?;
            for (_, step) in run {
                if progress.is_due(step) && !should_stop() {
                    self.record(step, target.import(&importing, step), progress)?;
                }
            }
            importing.end()?;
        }
        Ok(())
    }

    fn rehearse(&self, log: &mut WriteLog, survey: &Survey, progress: &Progress) {
        for step in survey.subjects.iter().flat_map(|plan| &plan.steps) {
            if progress.is_due(step) {
                self.note(&step.image, Presence::Planned);
                log.rehearsed.add(&step.image);
            }
        }
    }

    /// Notes what came of writing a step.
    fn record(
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
                    self.note(image, Presence::Registered(ids));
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

    /// Notes the ids of the steps that need no write of their own.
    fn note_present(&self, survey: &Survey, progress: &Progress) {
        for plan in &survey.subjects {
            for Step { image, standing, .. } in &plan.steps {
                // Records that were copied before their topic was refused can still be looked up.
                if progress.refused.contains(&image.topic) && self.access != Access::Lookup {
                    continue;
                }
                let presence = match standing {
                    Standing::Registered(ids) => Some(Presence::Registered(*ids)),
                    Standing::Repeat(first) => self.presence(&plan.steps[*first].image),
                    _ => None,
                };
                if let Some(presence) = presence {
                    self.note(image, presence);
                }
            }
        }
    }

    fn note(&self, image: &Image, presence: Presence) {
        let mut registered = lock(&self.registered);
        let earlier = registered.insert(self.registration(image.destination(), image.source_id), presence);
        // The target has lost the schema, and given it another id.
        if earlier.is_some_and(|earlier| earlier.ids() != presence.ids()) {
            lock(&self.resolved).clear();
        }
        // For records that name the schema by its GUID.
        registered.entry(self.registration(image.destination(), None)).or_insert(presence);
    }
}

/// `items` in their order, except that each comes after those that it needs.
fn dependencies_first<'a, T, K: Eq + std::hash::Hash>(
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
