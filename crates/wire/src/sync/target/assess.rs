//! Simulates a subject's registrations, without writing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reschema_schema_model::Level;
use reschema_transform::Finding;

use super::compatibility::{LevelConflict, LiveVersion, VersionOrigin, conflicts, copied_break, stale_latest};
use super::settings::source_of;
use super::{Action, Ids, PlannedVersion, SubjectPlan, TargetRegistry};
use crate::RegistryError;
use crate::registry::Dialect;
use crate::stored::SchemaIdentity;
use crate::sync::catalog::HistoryEntry;
use crate::sync::rewritten::{Purpose, RewrittenSchema};

/// One use of a schema in a subject's history. Schemas with equal occurrences become one version in the target.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Occurrence {
    identity: SchemaIdentity,
    /// How often the source has rolled back to this schema so far.
    rollbacks: usize,
}

/// The simulated state of a target subject while its schemas are added one by one.
struct Assessment<'a> {
    target: &'a TargetRegistry<'a>,
    plan: SubjectPlan,
    history: Vec<HistoryEntry>,
    /// The history indexed by identity, as working out an identity prints the whole schema.
    by_identity: HashMap<SchemaIdentity, Vec<HistoryEntry>>,
    live: Vec<LiveVersion>,
    /// Whether the subject holds only this job's schemas, at the level that this job would give it. A break that
    /// the source has may then be copied.
    copies_breaks: bool,
}

impl TargetRegistry<'_> {
    pub(super) fn assess(
        &self,
        subject: &str,
        mut schemas: Vec<RewrittenSchema>,
    ) -> Result<SubjectPlan, RegistryError> {
        let (plan, history) = self.read_subject(subject, &schemas)?;
        let live = history.iter().filter(|entry| !entry.is_deleted);
        let live = live.map(|entry| LiveVersion::registered(&entry.version, &entry.stored)).collect();
        let mut by_identity: HashMap<SchemaIdentity, Vec<HistoryEntry>> = HashMap::new();
        for entry in &history {
            by_identity.entry(entry.stored.identity()).or_default().push(entry.clone());
        }
        let mut assessment = Assessment { target: self, plan, history, by_identity, live, copies_breaks: false };

        // A deleted version that becomes the same schema as a live one is sorted last, so that it counts as a repeat of
        // the live one.
        if schemas.iter().any(|rewritten| rewritten.is_deleted) {
            let wanted: HashSet<_> =
                schemas.iter().filter(|rewritten| !rewritten.is_deleted).map(RewrittenSchema::identity).collect();
            schemas.sort_by_cached_key(|rewritten| rewritten.is_deleted && wanted.contains(&rewritten.identity()));
        }
        let occurrences = self.occurrences(&schemas)?;
        let mut present = HashMap::new();
        for (rewritten, occurrence) in schemas.iter().zip(&occurrences) {
            if !present.contains_key(occurrence) {
                present.insert(occurrence, assessment.locate(rewritten, occurrence)?);
            }
        }
        assessment.decide_on_breaks(&schemas, present.values().any(Option::is_none))?;

        let mut earlier = HashMap::new();
        for (index, (rewritten, occurrence)) in schemas.iter().zip(&occurrences).enumerate() {
            let mut planned = PlannedVersion::new(rewritten.clone(), Action::Register);
            planned.is_rollback = occurrence.rollbacks > 0;
            match (earlier.get(occurrence), &present[occurrence]) {
                (Some(first), _) => planned.action = Action::Repeat(*first),
                (None, Some(entry)) => assessment.accept_present(&mut planned, entry),
                (None, None) if rewritten.is_deleted => {
                    let later = schemas.iter().zip(&occurrences).skip(index);
                    let successors =
                        later.filter(|(rewritten, occurrence)| !rewritten.is_deleted && present[occurrence].is_none());
                    assessment
                        .admit_deleted(&mut planned, &successors.map(|(rewritten, _)| rewritten).collect::<Vec<_>>())?;
                }
                (None, None) => assessment.admit(&mut planned)?,
            }
            self.check_encryption(&mut assessment.plan, &mut planned);
            if !matches!(planned.action, Action::Refuse | Action::Skip) {
                earlier.entry(occurrence).or_insert(index);
            }
            assessment.plan.versions.push(planned);
        }
        self.check_mode(&mut assessment.plan)?;
        assessment.plan.note_undeleted_versions();
        assessment.note_collapsed_versions();
        assessment.note_latest();
        assessment.note_kept_ids()?;
        Ok(assessment.plan)
    }

    /// The occurrence of each schema. Confluent's registry lets a subject roll back to an earlier schema, in a new
    /// version that has the property `confluent:version`.
    fn occurrences(&self, schemas: &[RewrittenSchema]) -> Result<Vec<Occurrence>, RegistryError> {
        let can_roll_back = schemas.iter().any(|rewritten| rewritten.text.is_numbered())
            && self.catalog.registry.dialect()? == Dialect::Confluent;
        let mut counts = HashMap::new();
        let mut occurrences: Vec<Occurrence> = Vec::new();
        let mut previous = None;
        for rewritten in schemas {
            let identity = rewritten.identity();
            let mut rollbacks = 0;
            if can_roll_back && !rewritten.is_deleted {
                let is_return = rewritten.text.is_numbered() && previous.as_ref() != Some(&identity);
                let count = counts.entry((&rewritten.source_subject, identity.clone()));
                rollbacks = *count.and_modify(|count| *count += usize::from(is_return)).or_insert(0);
                previous = Some(identity.clone());
            }
            occurrences.push(Occurrence { identity, rollbacks });
        }
        Ok(occurrences)
    }
}

impl Assessment<'_> {
    /// The version that the subject already has for a schema.
    fn locate(
        &mut self,
        rewritten: &RewrittenSchema,
        occurrence: &Occurrence,
    ) -> Result<Option<HistoryEntry>, RegistryError> {
        let mut equal = self.usable_versions(rewritten, &occurrence.identity);
        let catalog = self.target.catalog;
        if equal.is_empty()
            && let Some(spelling) = catalog.spelling(&self.plan.settings.subject, &occurrence.identity)
        {
            equal = self.usable_versions(rewritten, &spelling);
        }
        if equal.is_empty()
            && let Some(respelled) = self.look_up(rewritten)?
        {
            let spelling = respelled.stored.identity();
            equal = self.usable_versions(rewritten, &spelling);
            catalog.note_spelling(&self.plan.settings.subject, occurrence.identity.clone(), spelling);
            if equal.is_empty() {
                equal.push(respelled);
            }
        }
        for live in self.live.iter_mut().filter(|live| live.origin.is_none()) {
            if equal.iter().any(|entry| live.id == Some(entry.version.id)) {
                live.origin = Some(VersionOrigin::of(rewritten));
            }
        }
        if occurrence.rollbacks > 0 {
            return Ok(equal.into_iter().nth(occurrence.rollbacks));
        }
        // If the target has several ids for the schema, the source's id is preferred, as it leaves the bytes of keys
        // unchanged.
        Ok(equal.into_iter().min_by_key(|entry| (Some(entry.version.id) != rewritten.source_id, entry.is_deleted)))
    }

    /// The versions with this identity. A deleted one will do only for a schema that is deleted too.
    fn usable_versions(&self, rewritten: &RewrittenSchema, identity: &SchemaIdentity) -> Vec<HistoryEntry> {
        let equal = self.by_identity.get(identity).into_iter().flatten();
        equal.filter(|entry| rewritten.is_deleted || !entry.is_deleted).cloned().collect()
    }

    /// Asks the registry whether the subject has the schema, as the registry may have stored it in a normalized form.
    fn look_up(&mut self, rewritten: &RewrittenSchema) -> Result<Option<HistoryEntry>, RegistryError> {
        if self.history.is_empty() {
            return Ok(None);
        }
        let subject = &self.plan.settings.subject;
        let mut found = self.target.search(subject, rewritten, rewritten.is_deleted)?;
        // A lookup without metadata inherits that of the latest version. If that holds a version number, no earlier
        // version matches.
        if found.is_none()
            && rewritten.text.metadata.is_none()
            && self.live.last().is_some_and(|latest| latest.text.is_numbered())
        {
            let mut bare = rewritten.clone();
            bare.text.metadata = Some("{}".to_owned());
            found = self.target.search(subject, &bare, rewritten.is_deleted)?;
        }
        let Some(version) = found else { return Ok(None) };
        let stored = Arc::new(self.target.catalog.read(version.schema.clone())?);
        if !super::compare::may_stand_for(&stored, rewritten) {
            return Ok(None);
        }
        // Another instance may have added it since the history was read.
        if !rewritten.is_deleted && self.history.iter().all(|entry| entry.version.number < version.number) {
            self.live.push(LiveVersion::registered(&version, &stored));
            self.plan.live_ids.insert(version.id);
        }
        Ok(Some(HistoryEntry { version, is_deleted: false, stored }))
    }

    fn decide_on_breaks(&mut self, schemas: &[RewrittenSchema], has_new: bool) -> Result<(), RegistryError> {
        let settings = &self.plan.settings;
        // If the process was killed while it copied a break, the subject was left at the level NONE.
        let may_be_left_at_none = settings.level == Level::None && !self.live.is_empty();
        if !(has_new || may_be_left_at_none) || self.live.iter().any(|live| live.origin.is_none()) {
            return Ok(());
        }
        let wanted =
            if settings.is_new { Some(settings.level) } else { self.target.wanted_level(source_of(schemas))? };
        self.copies_breaks = wanted == Some(settings.level) && self.target.may_lift_level()?;
        if may_be_left_at_none && let Some(rewritten) = schemas.first() {
            self.plan.problems.extend(settings.level_difference(wanted).map(|finding| rewritten.problem(finding)));
        }
        Ok(())
    }

    fn accept_present(&mut self, planned: &mut PlannedVersion, entry: &HistoryEntry) {
        planned.action = Action::Exists(Ids::of(&entry.version));
        let differences = self.target.differences(&self.plan.subject, &planned.rewritten, &entry.stored);
        self.plan.report_all(planned, differences);
    }

    /// Checks a new schema against what the subject will hold by then.
    fn admit(&mut self, planned: &mut PlannedVersion) -> Result<(), RegistryError> {
        let rewritten = &planned.rewritten;
        let settings = self.plan.settings.clone();
        let conflicts = conflicts(&settings, rewritten, &self.live);
        let is_old_break = !conflicts.is_empty() && conflicts.iter().all(|conflict| conflict.is_unavoidable);
        // Registries disagree about what is compatible, but the source has accepted these very versions in this order.
        let is_plain_copy =
            !rewritten.is_changed() && self.live.iter().all(|live| live.predecessor_of(rewritten).is_some());
        planned.may_break = self.copies_breaks && (is_old_break || is_plain_copy);

        let mut findings: Vec<_> = match conflicts.first() {
            Some(first) if planned.may_break => {
                planned.is_known_break = true;
                vec![copied_break(&first.message, settings.level)]
            }
            _ => conflicts.iter().map(|conflict| conflict.refusal(&settings)).collect(),
        };
        if !planned.may_break {
            findings.extend(self.ask_registry(rewritten)?.map(|conflict| conflict.refusal(&settings)));
        }
        findings.extend(self.target.obstacles(&settings, rewritten, &self.history, self.live.last())?);
        if findings.is_empty()
            && let Some(latest) = self.live.last().filter(|live| live.origin.is_none())
        {
            let message = format!(
                "this schema will become the target subject's latest version in place of {}, which the job's present \
                 transforms do not produce",
                latest.label
            );
            let remedy = "nothing needs to be done unless producers to the target subject set use.latest.version; if \
                          they do, write to another topic with --to";
            findings.push(Finding::warning("latest-replaced", message, remedy));
        }
        // A refused schema is counted too, so that each later one is judged on its own.
        self.live.push(LiveVersion::planned(rewritten));
        self.plan.report_all(planned, findings);
        Ok(())
    }

    /// Asks the registry whether a Protobuf or JSON Schema is compatible. The registry can only check against a version
    /// that it already has.
    fn ask_registry(&self, rewritten: &RewrittenSchema) -> Result<Option<LevelConflict>, RegistryError> {
        let super::SubjectSettings { subject, level, .. } = &self.plan.settings;
        let Some(latest) = self.live.last().filter(|live| live.id.is_some()) else { return Ok(None) };
        if rewritten.schema.is_some() && latest.text.is_avro() || *level == Level::None {
            return Ok(None);
        }
        let Some(text) = self.target.as_in_target(rewritten)? else { return Ok(None) };
        Ok(self.target.catalog.registry.objection_to_successor(subject, &text)?.map(|why| LevelConflict {
            message: format!(
                "{subject} has the compatibility level {level}, and the registry finds the schema incompatible with \
                 {}: {why}",
                latest.label
            ),
            is_unavoidable: false,
            is_with_foreign_version: latest.origin.is_none(),
        }))
    }

    /// Plans a version that is soft-deleted in the source. Old records may use it, so it is copied if that harms no
    /// live version. If the target cannot soft-delete, the copy stays live, and so needs a successor that replaces it
    /// as the latest version.
    fn admit_deleted(
        &mut self,
        planned: &mut PlannedVersion,
        successors: &[&RewrittenSchema],
    ) -> Result<(), RegistryError> {
        let rewritten = &planned.rewritten;
        let settings = self.plan.settings.clone();
        if let Some(ids) = self.target.ids_to_keep(rewritten)? {
            let why = "it refers to a deleted version, which a new version may not do, so its records keep their \
                       current schema id";
            self.plan.problems.push(rewritten.left_out(why));
            planned.action = Action::Exists(ids);
            return Ok(());
        }
        let conflict = conflicts(&settings, rewritten, &self.live).into_iter().next();
        // The version is the latest until it is soft-deleted, and a subject that is in use should not have an
        // incompatible latest version even for that moment.
        let may_break = self.copies_breaks && (rewritten.is_needed || settings.is_new);
        let has_live_version = !self.live.is_empty() || !successors.is_empty();
        if self.target.catalog.registry.dialect()?.can_soft_delete(has_live_version)
            && (conflict.is_none() || may_break)
        {
            let obstacles = self.target.obstacles(&settings, rewritten, &self.history, self.live.last())?;
            planned.action = Action::RegisterDeleted;
            planned.may_break = may_break;
            self.plan.report_all(planned, obstacles);
            return Ok(());
        }
        let is_succeeded = !successors.is_empty()
            && successors
                .iter()
                .all(|successor| conflicts(&settings, successor, &[LiveVersion::planned(rewritten)]).is_empty());
        if rewritten.is_needed || conflict.is_none() && is_succeeded {
            self.plan.problems.push(rewritten.problem(kept_live(rewritten, &self.plan.subject)));
            return self.admit(planned);
        }
        let why = conflict.map_or("the target registry cannot soft-delete it".to_owned(), |conflict| conflict.message);
        self.plan.problems.push(rewritten.left_out(&why));
        planned.action = Action::Skip;
        Ok(())
    }

    fn note_collapsed_versions(&mut self) {
        let SubjectPlan { subject, versions, problems, .. } = &mut self.plan;
        for PlannedVersion { rewritten, action, .. } in versions.iter().filter(|planned| !planned.rewritten.is_deleted)
        {
            if let Action::Repeat(first) = action
                && let Some(old) = &versions[*first].rewritten.version
                && let Some(new) = &rewritten.version
                && old.subject == new.subject
                && old.number != new.number
                && !rewritten.is_given()
                // A key made from the value is meant to outlast the value's versions.
                && rewritten.outcome.origin(rewritten.part) == Some(rewritten.part)
            {
                let message = format!("this version and version {} become one version of {subject}", old.number);
                let remedy = "nothing needs to be done if the transforms are meant to remove the difference between \
                              the two versions; otherwise correct the transforms";
                problems.push(rewritten.problem(Finding::warning("versions-collapse", message, remedy)));
            }
        }
    }

    /// Warns if the subject's latest will not be the rewritten form of the source's latest.
    fn note_latest(&mut self) {
        let SubjectPlan { subject, versions, problems, .. } = &mut self.plan;
        let Some(latest) = self.live.last() else { return };
        let is_source_latest = |PlannedVersion { rewritten, action, .. }: &PlannedVersion| {
            let has_its_id = matches!(action, Action::Exists(ids) if Some(ids.id) == latest.id);
            rewritten.is_latest && (has_its_id || latest.is(rewritten))
        };
        if let Some(PlannedVersion { rewritten, .. }) = versions.iter().rfind(|planned| planned.rewritten.is_latest)
            && !versions.iter().any(is_source_latest)
        {
            problems.push(rewritten.problem(stale_latest(subject, &latest.label)));
        }
    }

    /// Warns if the subject has the source's ids so far, as after `migrate --preserve-ids`, which this job would end.
    fn note_kept_ids(&mut self) -> Result<(), RegistryError> {
        let SubjectPlan { versions, problems, .. } = &mut self.plan;
        let mut present = versions.iter().filter_map(|planned| match planned.action {
            Action::Exists(ids) => Some((&planned.rewritten, ids.id)),
            _ => None,
        });
        if let Some((first, _)) = present.clone().next()
            && present.all(|(rewritten, id)| rewritten.source_id == Some(id) && !rewritten.is_given())
            && !self.target.is_one_registry()
            && self.target.catalog.registry.dialect()?.can_import()
        {
            let message = "the schemas in the target have the same ids as in the source so far, but a new version \
                           will get a different id";
            let remedy = "if the ids are meant to stay the same, set preserve.ids=true";
            let finding = Finding::warning("ids-not-preserved", message, remedy);
            problems.push(first.scope.problem(finding));
        }
        Ok(())
    }
}

fn kept_live(rewritten: &RewrittenSchema, subject: &str) -> Finding {
    let what = match rewritten.purpose {
        Purpose::TombstoneKeys => "this version is the schema of the old key, which tombstones keep",
        _ => "this version is deleted in the source",
    };
    let message = format!("{what}, but it will stay live in {subject}, as the target registry cannot soft-delete it");
    Finding::warning(
        "deleted-version-live",
        message,
        "nothing needs to be done; the version is copied because old records may need it",
    )
}
