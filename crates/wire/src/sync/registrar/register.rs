//! Carries out a survey's plan: registers the schemas that the target lacks, and notes the ids of all that it holds.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use reschema_transform::Finding;

use super::assess::{DryRunWrites, RegistrationPlan};
use super::order::dependencies_first;
use super::{Access, Presence, Registrar};
use crate::RegistryError;
use crate::lock::lock;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{ScopedProblem, SurveyScope};
use crate::sync::target::{
    Action, PlannedVersion, SubjectPlan, TargetRegistry, VersionWriter, WriteError, WrittenVersion,
};

/// What a registrar has written. Only the thread that holds its lock may write to the target.
#[derive(Default)]
pub(super) struct WriteLog {
    pub dry_run: DryRunWrites,
    /// For each target subject, the last round of writes that may have changed it.
    last_rounds: HashMap<String, u64>,
}

impl WriteLog {
    fn note_round(&mut self, round: u64, plan: &RegistrationPlan) {
        for subject in plan.subjects.iter().filter(|subject| subject.has_writes()) {
            self.last_rounds.insert(subject.settings.subject.clone(), round);
        }
    }

    /// Plans each subject again that was written to after the survey read it. A survey holds no lock, and its old
    /// plan would register deleted versions a second time.
    fn renew_stale_subjects(
        &self,
        target: &TargetRegistry<'_>,
        plan: &mut RegistrationPlan,
        results: &mut WriteResults<'_>,
    ) -> Result<(), RegistryError> {
        for subject in plan.subjects.iter_mut().filter(|subject| subject.has_writes()) {
            if self.last_rounds.get(&subject.settings.subject).is_some_and(|round| *round > plan.rounds_seen) {
                let schemas = subject.versions.iter().map(|planned| planned.rewritten.clone()).collect();
                *subject = target.plan(&subject.subject, schemas)?;
                for problem in subject.problems.drain(..) {
                    results.add(problem);
                }
            }
        }
        Ok(())
    }
}

/// How the writes of one survey have gone so far.
struct WriteResults<'a> {
    /// The topics or subjects that have an error. Nothing more is written for them.
    refused: HashSet<SurveyScope>,
    problems: Vec<ScopedProblem>,
    /// Called for each version that is written.
    progress: &'a dyn Fn(),
}

impl WriteResults<'_> {
    fn is_due(&self, planned: &PlannedVersion) -> bool {
        planned.action.is_written() && !self.refused.contains(&planned.rewritten.scope)
    }

    fn add(&mut self, problem: ScopedProblem) {
        if problem.finding.is_error() {
            self.refused.insert(problem.scope.clone());
        }
        self.problems.push(problem);
    }
}

impl Registrar {
    /// Carries out the plan for every topic or subject that is not `refused`, as far as the registrar's access allows.
    /// Returns the problems that show only while writing.
    pub(super) fn write(
        &self,
        log: &mut WriteLog,
        plan: &mut RegistrationPlan,
        refused: HashSet<SurveyScope>,
        should_stop: &dyn Fn() -> bool,
        progress: &dyn Fn(),
    ) -> Result<Vec<ScopedProblem>, RegistryError> {
        self.check_interrupt()?;
        let Some(catalogs) = &self.catalogs else { return Ok(Vec::new()) };
        let target = TargetRegistry::new(catalogs);
        let mut results = WriteResults { refused, problems: Vec::new(), progress };
        log.renew_stale_subjects(&target, plan, &mut results)?;
        self.note_present(plan, &results);
        match self.access {
            Access::Lookup => {}
            Access::DryRun => self.note_dry_run(log, plan, &results),
            Access::Write => {
                let written = if self.options.preserves_ids {
                    self.import(&target, plan, &mut results, should_stop)
                } else {
                    self.append(&target, plan, &mut results)
                };
                // A round that fails may have written too.
                log.note_round(self.rounds.fetch_add(1, SeqCst) + 1, plan);
                written?;
            }
        }
        self.note_present(plan, &results);
        Ok(results.problems)
    }

    /// Registers one version at a time: ids then come out the same on every run, and Apicurio fails on concurrent
    /// writes.
    fn append(
        &self,
        target: &TargetRegistry<'_>,
        plan: &RegistrationPlan,
        results: &mut WriteResults<'_>,
    ) -> Result<(), RegistryError> {
        let order = dependencies_first(
            &plan.subjects,
            |subject| &subject.subject,
            |subject| {
                let references = subject.versions.iter().flat_map(|planned| &planned.rewritten.text.references);
                references.map(|reference| &reference.subject).collect()
            },
        );
        let mut writer = VersionWriter::new(target);
        let written = self.append_in_order(&mut writer, &order, results);
        written.and(writer.finish())
    }

    fn append_in_order(
        &self,
        writer: &mut VersionWriter<'_>,
        subjects: &[&SubjectPlan],
        results: &mut WriteResults<'_>,
    ) -> Result<(), RegistryError> {
        for subject in subjects {
            for planned in &subject.versions {
                if results.is_due(planned) {
                    self.record(planned, writer.register(subject, planned), results)?;
                }
            }
        }
        Ok(())
    }

    /// Imports each version after those that it refers to.
    fn import(
        &self,
        target: &TargetRegistry<'_>,
        plan: &RegistrationPlan,
        results: &mut WriteResults<'_>,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<(), RegistryError> {
        let writes: Vec<_> = plan.versions().filter(|(_, planned)| results.is_due(planned)).collect();
        let writes = dependencies_first(
            &writes,
            |(subject, planned)| (subject.subject.as_str(), planned.rewritten.number()),
            |(_, planned)| {
                let references = planned.rewritten.text.references.iter();
                references.map(|reference| (reference.subject.as_str(), Some(reference.version))).collect()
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

    fn note_dry_run(&self, log: &mut WriteLog, plan: &RegistrationPlan, results: &WriteResults<'_>) {
        for (_, planned) in plan.versions() {
            if results.is_due(planned) {
                self.note(&planned.rewritten, Presence::Planned);
                log.dry_run.add(&planned.rewritten);
            }
        }
    }

    /// Records the result of writing a version.
    fn record(
        &self,
        planned: &PlannedVersion,
        result: Result<WrittenVersion, WriteError>,
        results: &mut WriteResults<'_>,
    ) -> Result<(), RegistryError> {
        let rewritten = &planned.rewritten;
        let findings = match result {
            Ok(WrittenVersion { ids, findings }) => {
                self.registrations.fetch_add(1, Relaxed);
                (results.progress)();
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
                results.add(rewritten.left_out(finding.message()));
            } else {
                results.add(rewritten.problem(finding));
            }
        }
        Ok(())
    }

    /// Notes the ids of the versions that need no write of their own.
    fn note_present(&self, plan: &RegistrationPlan, results: &WriteResults<'_>) {
        for subject in &plan.subjects {
            for PlannedVersion { rewritten, action, .. } in &subject.versions {
                // Records that were copied before their topic was refused can still be looked up.
                if results.refused.contains(&rewritten.scope) && self.access != Access::Lookup {
                    continue;
                }
                let presence = match action {
                    Action::Exists(ids) => Some(Presence::Registered(*ids)),
                    Action::Repeat(first) => self.presence(&subject.versions[*first].rewritten),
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
        // The target has lost the schema and has now given it another id, so cached answers may hold the old id.
        if earlier.is_some_and(|earlier| earlier.ids() != presence.ids()) {
            lock(&self.resolved).clear();
        }
        // Records that name the schema by its GUID have no source id, so it is also noted without one.
        registered.entry(self.registration(rewritten.destination(), None)).or_insert(presence);
    }
}
