//! Carries a survey out: writes what it found missing, and notes the ids of all that the target holds.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use reschema_transform::Finding;

use super::assess::DryRunWrites;
use super::{Access, Presence, Registrar, Survey};
use crate::lock::lock;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::target::{Action, PlannedVersion, TargetRegistry, VersionWriter, WriteError, Written};
use crate::{Problem, RegistryError};

/// What a registrar has written. Only the thread that holds it may write.
#[derive(Default)]
pub(super) struct WriteLog {
    pub dry_run: DryRunWrites,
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
    fn renew_stale_plans(&self, target: &TargetRegistry<'_>, survey: &mut Survey) -> Result<(), RegistryError> {
        let mut problems = Vec::new();
        for plan in survey.subjects.iter_mut().filter(|plan| plan.has_writes()) {
            if self.last_rounds.get(&plan.settings.subject).is_some_and(|round| *round > survey.rounds_seen) {
                *plan = target
                    .plan(&plan.subject, plan.versions.iter().map(|planned| planned.rewritten.clone()).collect())?;
                problems.append(&mut plan.problems);
            }
        }
        survey.attach(problems);
        Ok(())
    }
}

/// How the writes of one survey have gone so far.
struct WriteResults {
    /// The topics that have an error. Nothing more is written for them.
    refused: HashSet<String>,
    problems: Vec<Problem>,
}

impl WriteResults {
    fn is_due(&self, planned: &PlannedVersion) -> bool {
        planned.action.is_written() && !self.refused.contains(&planned.rewritten.topic)
    }
}

impl Registrar {
    /// Registers the schemas of every topic that has no error, and adds what the registry refuses. A registrar that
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
        let target = TargetRegistry::new(catalogs);
        log.renew_stale_plans(&target, survey)?;
        let refused = survey.topics.iter().filter(|topic| topic.is_refused()).map(|topic| topic.topic.clone());
        let mut results = WriteResults { refused: refused.collect(), problems: Vec::new() };
        self.note_present(survey, &results);
        match self.access {
            Access::Lookup => return Ok(()),
            Access::DryRun => self.note_dry_run(log, survey, &results),
            Access::Write => {
                let written = if self.options.preserves_ids {
                    self.import(&target, survey, &mut results, should_stop)
                } else {
                    self.append(&target, survey, &mut results)
                };
                // A round that fails may have written too.
                log.note_round(self.rounds.fetch_add(1, SeqCst) + 1, survey);
                written?;
            }
        }
        self.note_present(survey, &results);
        survey.attach(results.problems);
        Ok(())
    }

    /// Registers one version at a time: ids then come out the same on every run, and Apicurio fails on concurrent
    /// writes.
    fn append(
        &self,
        target: &TargetRegistry<'_>,
        survey: &Survey,
        results: &mut WriteResults,
    ) -> Result<(), RegistryError> {
        let order = dependencies_first(
            &survey.subjects,
            |plan| &plan.subject,
            |plan| {
                let references = plan.versions.iter().flat_map(|planned| &planned.rewritten.text.references);
                references.map(|reference| &reference.subject).collect()
            },
        );
        let mut writer = VersionWriter::new(target);
        let mut versions = order.into_iter().flat_map(|plan| plan.versions.iter().map(move |planned| (plan, planned)));
        let written = versions.try_for_each(|(plan, planned)| {
            if results.is_due(planned) { self.record(planned, writer.register(plan, planned), results) } else { Ok(()) }
        });
        written.and(writer.finish())
    }

    /// Imports each version after those that it refers to.
    fn import(
        &self,
        target: &TargetRegistry<'_>,
        survey: &Survey,
        results: &mut WriteResults,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<(), RegistryError> {
        let versions = survey.subjects.iter().flat_map(|plan| plan.versions.iter().map(move |planned| (plan, planned)));
        let writes: Vec<_> = versions.filter(|(_, planned)| results.is_due(planned)).collect();
        let writes = dependencies_first(
            &writes,
            |(plan, planned)| (plan.subject.as_str(), planned.rewritten.number()),
            |(_, planned)| {
                planned.rewritten.text.references.iter().map(|it| (it.subject.as_str(), Some(it.version))).collect()
            },
        );
        for run in writes.chunk_by(|(a, _), (b, _)| a.subject == b.subject) {
            if should_stop() {
                break;
            }
            let mut importing = target.begin_import(run[0].0)?;
            for (_, planned) in run {
                if results.is_due(planned) && !should_stop() {
                    self.record(planned, target.import(&importing, planned), results)?;
                }
            }
            importing.end()?;
        }
        Ok(())
    }

    fn note_dry_run(&self, log: &mut WriteLog, survey: &Survey, results: &WriteResults) {
        for planned in survey.subjects.iter().flat_map(|plan| &plan.versions) {
            if results.is_due(planned) {
                self.note(&planned.rewritten, Presence::Planned);
                log.dry_run.add(&planned.rewritten);
            }
        }
    }

    /// Notes what came of writing a version.
    fn record(
        &self,
        planned: &PlannedVersion,
        result: Result<Written, WriteError>,
        results: &mut WriteResults,
    ) -> Result<(), RegistryError> {
        let rewritten = &planned.rewritten;
        let findings = match result {
            Ok(Written { ids, findings }) => {
                self.registrations.fetch_add(1, Relaxed);
                tracing::debug!("registered id {} under {}", ids.id, rewritten.subject);
                if !findings.iter().any(Finding::is_error) {
                    self.note(rewritten, Presence::Registered(ids));
                }
                findings
            }
            Err(WriteError::Refused(finding)) => vec![finding],
            Err(WriteError::Registry(error)) => return Err(error),
        };
        for finding in findings {
            if finding.is_error() && rewritten.is_optional() {
                results.problems.push(rewritten.left_out(finding.message()));
                continue;
            }
            if finding.is_error() {
                results.refused.insert(rewritten.topic.clone());
            }
            results.problems.push(rewritten.problem(finding));
        }
        Ok(())
    }

    /// Notes the ids of the versions that need no write of their own.
    fn note_present(&self, survey: &Survey, results: &WriteResults) {
        for plan in &survey.subjects {
            for PlannedVersion { rewritten, action, .. } in &plan.versions {
                // Records that were copied before their topic was refused can still be looked up.
                if results.refused.contains(&rewritten.topic) && self.access != Access::Lookup {
                    continue;
                }
                let presence = match action {
                    Action::Exists(ids) => Some(Presence::Registered(*ids)),
                    Action::Repeat(first) => self.presence(&plan.versions[*first].rewritten),
                    _ => None,
                };
                if let Some(presence) = presence {
                    self.note(rewritten, presence);
                }
            }
        }
    }

    fn note(&self, rewritten: &RewrittenSchema, presence: Presence) {
        let mut registered = lock(&self.registered);
        let earlier = registered.insert(self.registration(rewritten.destination(), rewritten.source_id), presence);
        // The target has lost the schema, and given it another id.
        if earlier.is_some_and(|earlier| earlier.ids() != presence.ids()) {
            lock(&self.resolved).clear();
        }
        // For records that name the schema by its GUID.
        registered.entry(self.registration(rewritten.destination(), None)).or_insert(presence);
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
