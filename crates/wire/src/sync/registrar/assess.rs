//! Checks each subject of a survey as a whole, against what the target holds. It writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::SeqCst;

use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;

use super::Registrar;
use crate::RegistryError;
use crate::lock::lock;
use crate::overrides::HIDDEN_LOOP;
use crate::parallel::parallel_map;
use crate::sync::naming::Catalogs;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::{ScopedProblem, SubjectVersion};
use crate::sync::survey::{Inventory, distribute};
use crate::sync::target::{Action, PlannedVersion, SubjectPlan, TargetRegistry};

/// What is to be done in the target.
#[derive(Debug, Default)]
pub(super) struct RegistrationPlan {
    /// The plan of each target subject, sorted by name.
    pub subjects: Vec<SubjectPlan>,
    /// How many rounds of writes had ended before the target was read.
    pub rounds_seen: u64,
}

impl RegistrationPlan {
    /// Every version, with its subject.
    pub fn versions(&self) -> impl Iterator<Item = (&SubjectPlan, &PlannedVersion)> {
        self.subjects.iter().flat_map(|subject| subject.versions.iter().map(move |planned| (subject, planned)))
    }
}

/// For each target subject, the schemas that a dry run would have registered so far. A real run would find those
/// versions in the target, so a later schema must be compatible with them too.
#[derive(Default)]
pub(super) struct DryRunWrites(HashMap<String, Vec<RewrittenSchema>>);

impl DryRunWrites {
    pub fn add(&mut self, rewritten: &RewrittenSchema) {
        let earlier = self.0.entry(rewritten.subject.clone()).or_default();
        if !earlier.iter().any(|old| is_same(old, rewritten)) {
            earlier.push(rewritten.clone());
        }
    }

    /// The schemas that the dry run has noted for the subject, followed by the rest of `schemas`.
    fn followed_by(&self, subject: &str, schemas: &[&RewrittenSchema]) -> Vec<RewrittenSchema> {
        let mut all = self.0.get(subject).cloned().unwrap_or_default();
        let earlier = all.len();
        for &rewritten in schemas {
            match all[..earlier].iter_mut().find(|old| is_same(old, rewritten)) {
                Some(old) => old.clone_from(rewritten),
                None => all.push(rewritten.clone()),
            }
        }
        all
    }
}

fn is_same(a: &RewrittenSchema, b: &RewrittenSchema) -> bool {
    a.version == b.version && a.source_id == b.source_id && a.text == b.text
}

impl Registrar {
    /// Plans the writes to each target subject, and adds the problems that it finds to `inventories`.
    pub(super) fn assess(
        &self,
        catalogs: &Catalogs,
        inventories: &mut [Inventory],
        dry_run: &DryRunWrites,
    ) -> Result<RegistrationPlan, RegistryError> {
        lock(&self.usage).merge(&Inventory::total_usage(inventories));
        let rounds_seen = self.rounds.load(SeqCst);
        let target = TargetRegistry::new(catalogs);
        if self.options.preserves_ids && inventories.iter().any(|inventory| !inventory.schemas.is_empty()) {
            target.require_import()?;
            report_clashes(inventories);
        }
        let mut by_subject = BTreeMap::<&str, Vec<&RewrittenSchema>>::new();
        for rewritten in inventories.iter().flat_map(|inventory| &inventory.schemas) {
            by_subject.entry(&rewritten.subject).or_default().push(rewritten);
        }
        let by_subject: Vec<_> = by_subject.into_iter().collect();
        let mut subjects = parallel_map(&by_subject, |(subject, schemas)| {
            target.plan(subject, dry_run.followed_by(subject, schemas))
        })?;
        let mut problems = self.loops(catalogs, inventories, &mut subjects);
        for plan in &mut subjects {
            problems.append(&mut plan.problems);
        }
        distribute(problems, inventories);
        Ok(RegistrationPlan { subjects, rounds_seen })
    }

    /// Reports changed schemas that would be registered under a subject that the job reads. The job would read each
    /// back as the source's next version, and change it again.
    fn loops(
        &self,
        catalogs: &Catalogs,
        inventories: &[Inventory],
        subjects: &mut [SubjectPlan],
    ) -> Vec<ScopedProblem> {
        let source = &catalogs.source.registry;
        let target = &catalogs.target.registry;
        let mut read = lock(&self.source_subjects);
        for inventory in inventories {
            read.extend(inventory.subjects.iter().map(|subject| source.qualified(subject)));
            let versions = inventory.schemas.iter().filter(|rewritten| rewritten.version.is_some());
            read.extend(versions.map(|rewritten| source.qualified(&rewritten.source_subject)));
        }
        let is_read = |subject: &str| source.is_same_server(target) && read.contains(&target.qualified(subject));
        let remedy = "write to other topics, for example with --to 'fixed.${topic}'; under RecordNameStrategy, give \
                      the record type a new name";
        let mut problems = Vec::new();
        for SubjectPlan { subject, settings, versions, problems: subject_problems, .. } in subjects {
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
            // A given schema that the subject already has adds no version to it.
            let adds_nothing = |planned: &PlannedVersion| {
                planned.rewritten.is_given() && matches!(planned.action, Action::Exists(_) | Action::Repeat(_))
            };
            let changed = versions.iter().filter(|planned| planned.rewritten.is_changed() && !adds_nothing(planned));
            let loops: Vec<_> = changed.map(|planned| planned.rewritten.scope.problem(finding.clone())).collect();
            if finding.is_error() && !loops.is_empty() {
                // Nothing will be registered here, so warnings about the result would only hide the cause.
                subject_problems.retain(|problem| problem.finding.is_error());
            }
            problems.extend(loops);
        }
        problems
    }
}

/// Reports different schemas that an import would give one id, or one version of a subject.
fn report_clashes(inventories: &mut [Inventory]) {
    let mut ids = HashMap::new();
    let mut places = HashMap::new();
    for inventory in inventories {
        for rewritten in inventory.schemas.clone() {
            let Some(id) = rewritten.source_id else { continue };
            let (identity, other_subject) =
                ids.entry(id).or_insert_with(|| (rewritten.identity(), rewritten.subject.clone()));
            let why = if *identity != rewritten.identity() {
                format!(
                    "id {id} would stand for one schema in {other_subject} and for a different schema in {}",
                    rewritten.subject
                )
            } else if let Some(number @ 1..) = rewritten.number()
                && *places.entry(SubjectVersion::new(&rewritten.subject, number)).or_insert(id) != id
            {
                format!("two different schemas would both be imported as version {number} of {}", rewritten.subject)
            } else {
                continue;
            };
            inventory.report(rewritten.version.clone(), RewrittenSchema::clash(&why));
        }
    }
}
