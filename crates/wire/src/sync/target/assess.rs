//! Plays a subject's registrations through without writing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reschema_schema_model::Level;
use reschema_transform::Finding;

use super::compatibility::{Conflict, Held, Origin, conflicts, copied_break, stale_latest};
use super::settings::source_of;
use super::{Ids, Standing, Step, SubjectPlan, Target};
use crate::RegistryError;
use crate::registry::Dialect;
use crate::stored::Identity;
use crate::sync::catalog::Entry;
use crate::sync::image::{Image, Purpose};

/// Images with equal occurrences become one version.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Occurrence {
    identity: Identity,
    /// How often the source has returned to this schema so far.
    rollbacks: usize,
}

/// A subject while its images are added one by one.
struct Assessment<'a> {
    target: &'a Target<'a>,
    plan: SubjectPlan,
    history: Vec<Entry>,
    /// The history again, as working out an identity prints the whole schema.
    by_identity: HashMap<Identity, Vec<Entry>>,
    held: Vec<Held>,
    /// Whether the subject holds only this job's images, at the level that this job would give it. A break that
    /// the source has may then be copied.
    copies_breaks: bool,
}

impl Target<'_> {
    pub(super) fn assess(&self, subject: &str, mut images: Vec<Image>) -> Result<SubjectPlan, RegistryError> {
        let (plan, history) = self.look_at(subject, &images)?;
        let live = history.iter().filter(|entry| !entry.is_deleted);
        let held = live.map(|entry| Held::registered(&entry.version, &entry.stored)).collect();
        let mut by_identity: HashMap<Identity, Vec<Entry>> = HashMap::new();
        for entry in &history {
            by_identity.entry(entry.stored.identity()).or_default().push(entry.clone());
        }
        let mut assessment = Assessment { target: self, plan, history, by_identity, held, copies_breaks: false };

        // A deleted version that becomes the same schema as a live one is a mere repeat of it.
        if images.iter().any(|image| image.is_deleted) {
            let wanted: HashSet<_> = images.iter().filter(|image| !image.is_deleted).map(Image::identity).collect();
            images.sort_by_cached_key(|image| image.is_deleted && wanted.contains(&image.identity()));
        }
        let occurrences = self.occurrences(&images)?;
        let mut present = HashMap::new();
        for (image, occurrence) in images.iter().zip(&occurrences) {
            if !present.contains_key(occurrence) {
                present.insert(occurrence, assessment.locate(image, occurrence)?);
            }
        }
        assessment.decide_on_breaks(&images, present.values().any(Option::is_none))?;

        let mut earlier = HashMap::new();
        for (index, (image, occurrence)) in images.iter().zip(&occurrences).enumerate() {
            let mut step = Step::new(image.clone(), Standing::New);
            step.is_rollback = occurrence.rollbacks > 0;
            match (earlier.get(occurrence), &present[occurrence]) {
                (Some(first), _) => step.standing = Standing::Repeat(*first),
                (None, Some(entry)) => assessment.accept_present(&mut step, entry),
                (None, None) if image.is_deleted => {
                    let later = images.iter().zip(&occurrences).skip(index);
                    let successors = later.filter(|(image, it)| !image.is_deleted && present[it].is_none());
                    assessment.admit_deleted(&mut step, &successors.map(|(image, _)| image).collect::<Vec<_>>())?;
                }
                (None, None) => assessment.admit(&mut step)?,
            }
            self.check_encryption(&mut assessment.plan, &mut step);
            if !matches!(step.standing, Standing::Refused | Standing::Skipped) {
                earlier.entry(occurrence).or_insert(index);
            }
            assessment.plan.steps.push(step);
        }
        self.check_mode(&mut assessment.plan)?;
        assessment.plan.note_undeleted_versions();
        assessment.note_collapsed_versions();
        assessment.note_latest();
        assessment.note_kept_ids()?;
        Ok(assessment.plan)
    }

    /// Confluent's registry lets a subject return to an earlier schema, in a version with `confluent:version`.
    fn occurrences(&self, images: &[Image]) -> Result<Vec<Occurrence>, RegistryError> {
        let can_roll_back = images.iter().any(|image| image.text.is_numbered())
            && self.target.registry.dialect()? == Dialect::Confluent;
        let mut counts = HashMap::new();
        let mut occurrences: Vec<Occurrence> = Vec::new();
        let mut previous = None;
        for image in images {
            let identity = image.identity();
            let mut rollbacks = 0;
            if can_roll_back && !image.is_deleted {
                let is_return = image.text.is_numbered() && previous.as_ref() != Some(&identity);
                let count = counts.entry((&image.source_subject, identity.clone()));
                rollbacks = *count.and_modify(|count| *count += usize::from(is_return)).or_insert(0);
                previous = Some(identity.clone());
            }
            occurrences.push(Occurrence { identity, rollbacks });
        }
        Ok(occurrences)
    }
}

impl Assessment<'_> {
    /// The version that the subject already has for an image.
    fn locate(&mut self, image: &Image, occurrence: &Occurrence) -> Result<Option<Entry>, RegistryError> {
        let mut equal = self.usable_versions(image, &occurrence.identity);
        let catalog = self.target.target;
        if equal.is_empty()
            && let Some(spelling) = catalog.spelling(&self.plan.settings.subject, &occurrence.identity)
        {
            equal = self.usable_versions(image, &spelling);
        }
        if equal.is_empty()
            && let Some(respelled) = self.look_up(image)?
        {
            let spelling = respelled.stored.identity();
            equal = self.usable_versions(image, &spelling);
            catalog.note_spelling(&self.plan.settings.subject, occurrence.identity.clone(), spelling);
            if equal.is_empty() {
                equal.push(respelled);
            }
        }
        for held in self.held.iter_mut().filter(|held| held.origin.is_none()) {
            if equal.iter().any(|entry| held.id == Some(entry.version.id)) {
                held.origin = Some(Origin::of(image));
            }
        }
        if occurrence.rollbacks > 0 {
            return Ok(equal.into_iter().nth(occurrence.rollbacks));
        }
        // Of several ids for one schema, the source's keeps the bytes of keys.
        Ok(equal.into_iter().min_by_key(|entry| (Some(entry.version.id) != image.source_id, entry.is_deleted)))
    }

    /// The versions with this identity. A deleted one will do only for an image that is deleted too.
    fn usable_versions(&self, image: &Image, identity: &Identity) -> Vec<Entry> {
        let equal = self.by_identity.get(identity).into_iter().flatten();
        equal.filter(|entry| image.is_deleted || !entry.is_deleted).cloned().collect()
    }

    /// The registry's own opinion, for a schema that it may have spelled anew.
    fn look_up(&mut self, image: &Image) -> Result<Option<Entry>, RegistryError> {
        if self.history.is_empty() {
            return Ok(None);
        }
        let subject = &self.plan.settings.subject;
        let mut found = self.target.search(subject, image, image.is_deleted)?;
        // A question without metadata inherits the latest's, and a version number in that matches no earlier version.
        if found.is_none() && image.text.metadata.is_none() && self.held.last().is_some_and(|it| it.text.is_numbered())
        {
            let mut bare = image.clone();
            bare.text.metadata = Some("{}".to_owned());
            found = self.target.search(subject, &bare, image.is_deleted)?;
        }
        let Some(version) = found else { return Ok(None) };
        let stored = Arc::new(self.target.target.read(version.schema.clone())?);
        if !super::compare::may_stand_for(&stored, image) {
            return Ok(None);
        }
        // Another instance may have added it since the history was read.
        if !image.is_deleted && self.history.iter().all(|entry| entry.version.number < version.number) {
            self.held.push(Held::registered(&version, &stored));
            self.plan.live_ids.insert(version.id);
        }
        Ok(Some(Entry { version, is_deleted: false, stored }))
    }

    fn decide_on_breaks(&mut self, images: &[Image], has_new: bool) -> Result<(), RegistryError> {
        let settings = &self.plan.settings;
        // A kill while a break was being copied leaves the subject at NONE.
        let may_be_left_at_none = settings.level == Level::None && !self.held.is_empty();
        if !(has_new || may_be_left_at_none) || self.held.iter().any(|held| held.origin.is_none()) {
            return Ok(());
        }
        let wanted =
            if settings.is_free { Some(settings.level) } else { self.target.wanted_level(source_of(images))? };
        self.copies_breaks = wanted == Some(settings.level) && self.target.can_set_none()?;
        if let Some(image) = images.first().filter(|_| may_be_left_at_none) {
            self.plan.problems.extend(settings.level_difference(wanted).map(|finding| image.problem(finding)));
        }
        Ok(())
    }

    fn accept_present(&mut self, step: &mut Step, entry: &Entry) {
        step.standing = Standing::Registered(Ids::of(&entry.version));
        for finding in self.target.differences(&self.plan.subject, &step.image, &entry.stored) {
            self.plan.report(step, finding);
        }
    }

    /// Checks a new image against what the subject will hold by then.
    fn admit(&mut self, step: &mut Step) -> Result<(), RegistryError> {
        let image = &step.image;
        let settings = self.plan.settings.clone();
        let conflicts = conflicts(&settings, image, &self.held);
        let is_old_break = !conflicts.is_empty() && conflicts.iter().all(|it| it.is_unavoidable);
        // Registries disagree about what is compatible, and the source has taken these very versions in this order.
        let is_plain_copy = !image.is_changed() && self.held.iter().all(|held| held.predecessor_of(image).is_some());
        step.may_break = self.copies_breaks && (is_old_break || is_plain_copy);

        let mut findings: Vec<_> = match conflicts.first() {
            Some(first) if step.may_break => {
                step.is_known_break = true;
                vec![copied_break(&first.message, settings.level)]
            }
            _ => conflicts.iter().map(|conflict| conflict.refusal(&settings)).collect(),
        };
        if !step.may_break {
            findings.extend(self.ask_registry(image)?.map(|conflict| conflict.refusal(&settings)));
        }
        findings.extend(self.target.obstacles(&settings, image, &self.history, self.held.last())?);
        if let Some(latest) = self.held.last().filter(|held| held.origin.is_none() && findings.is_empty()) {
            let message = format!("it takes the place of {}, which is not this job's, as the latest", latest.label);
            let remedy =
                "none, unless that subject's producers set use.latest.version; else write to another topic with --to";
            findings.push(Finding::warning("latest-replaced", message, remedy));
        }
        // A refused image is held too, so that each later one is judged on its own.
        self.held.push(Held::planned(image));
        findings.into_iter().for_each(|finding| self.plan.report(step, finding));
        Ok(())
    }

    /// The registry's verdict on Protobuf or JSON Schema. It can give one only against a version that it has.
    fn ask_registry(&self, image: &Image) -> Result<Option<Conflict>, RegistryError> {
        let super::Settings { subject, level, .. } = &self.plan.settings;
        let Some(latest) = self.held.last().filter(|held| held.id.is_some()) else { return Ok(None) };
        if image.schema.is_some() && latest.text.is_avro() || *level == Level::None {
            return Ok(None);
        }
        let Some(text) = self.target.as_in_target(image)? else { return Ok(None) };
        Ok(self.target.target.registry.objection_to_successor(subject, &text)?.map(|why| Conflict {
            message: format!(
                "{subject} is {level}, and the registry finds the schema incompatible with {}: {why}",
                latest.label
            ),
            is_unavoidable: false,
            is_with_foreign_version: latest.origin.is_none(),
        }))
    }

    /// Old records may use a deleted version, so it goes along if that harms no live one. Where the target
    /// cannot soft-delete, it stays live, and so needs a successor that takes its place as the latest.
    fn admit_deleted(&mut self, step: &mut Step, successors: &[&Image]) -> Result<(), RegistryError> {
        let (image, settings) = (&step.image, self.plan.settings.clone());
        if let Some(ids) = self.target.ids_to_keep(image)? {
            let why =
                "it refers to a deleted version, which nothing new may do, so its records keep the id that they have";
            self.plan.problems.push(image.left_out(why));
            step.standing = Standing::Registered(ids);
            return Ok(());
        }
        let conflict = conflicts(&settings, image, &self.held).into_iter().next();
        // While it is being written it is the latest, which a subject that is in use should be spared.
        let may_break = self.copies_breaks && (image.is_needed || settings.is_free);
        let has_live_version = !self.held.is_empty() || !successors.is_empty();
        if self.target.target.registry.dialect()?.can_soft_delete(has_live_version) && (conflict.is_none() || may_break)
        {
            let obstacles = self.target.obstacles(&settings, image, &self.history, self.held.last())?;
            (step.standing, step.may_break) = (Standing::Retired, may_break);
            obstacles.into_iter().for_each(|finding| self.plan.report(step, finding));
            return Ok(());
        }
        let is_succeeded = !successors.is_empty()
            && successors.iter().all(|it| conflicts(&settings, it, &[Held::planned(image)]).is_empty());
        if image.is_needed || conflict.is_none() && is_succeeded {
            self.plan.problems.push(image.problem(kept_live(image, &self.plan.subject)));
            return self.admit(step);
        }
        let why = conflict.map_or("the target cannot soft-delete it".to_owned(), |it| it.message);
        self.plan.problems.push(image.left_out(&why));
        step.standing = Standing::Skipped;
        Ok(())
    }

    fn note_collapsed_versions(&mut self) {
        let SubjectPlan { subject, steps, problems, .. } = &mut self.plan;
        for Step { image, standing, .. } in steps.iter().filter(|step| !step.image.is_deleted) {
            if let Standing::Repeat(first) = standing
                && let (Some((old_subject, old)), Some((new_subject, new))) = (&steps[*first].image.version, &image.version)
                && old_subject == new_subject
                && old != new
                // A key made from the value is meant to outlast the value's versions.
                && image.outcome.origin(image.part) == Some(image.part)
            {
                let message = format!("this version and version {old} become one version of {subject}");
                let remedy = "none, if the chain is meant to remove their difference";
                problems.push(image.problem(Finding::warning("versions-collapse", message, remedy)));
            }
        }
    }

    /// Warns if the subject's latest will not be the image of the source's latest.
    fn note_latest(&mut self) {
        let SubjectPlan { subject, steps, problems, .. } = &mut self.plan;
        let Some(latest) = self.held.last() else { return };
        let is_it = |Step { image, standing, .. }: &Step| {
            let has_its_id = matches!(standing, Standing::Registered(ids) if Some(ids.id) == latest.id);
            image.is_latest && (has_its_id || latest.is(image))
        };
        if let Some(Step { image, .. }) = steps.iter().rfind(|step| step.image.is_latest)
            && !steps.iter().any(is_it)
        {
            problems.push(image.problem(stale_latest(subject, &latest.label)));
        }
    }

    /// Warns if the subject has the source's ids so far, as after `migrate --preserve-ids`, which this job would end.
    fn note_kept_ids(&mut self) -> Result<(), RegistryError> {
        let SubjectPlan { steps, problems, .. } = &mut self.plan;
        let mut present = steps.iter().filter_map(|step| match step.standing {
            Standing::Registered(ids) => Some((&step.image, ids.id)),
            _ => None,
        });
        if let Some((first, _)) = present.clone().next()
            && present.all(|(image, id)| image.source_id == Some(id))
            && !self.target.is_one_registry()
            && self.target.target.registry.dialect()?.can_import()
        {
            let message = "its versions have the source's ids in the target, and a new version will get another id";
            let remedy = "if the ids are meant to stay the same, set preserve.ids=true";
            let finding = Finding::warning("ids-not-preserved", message, remedy);
            problems.push(crate::Problem::new(&first.topic, None, finding));
        }
        Ok(())
    }
}

fn kept_live(image: &Image, subject: &str) -> Finding {
    let what = match image.purpose {
        Purpose::TombstoneKeys => "it is the old key, which tombstones keep",
        _ => "it is deleted in the source",
    };
    let message = format!("{what}, and will be live in {subject}, as the target cannot soft-delete it");
    Finding::warning("deleted-version-live", message, "none: old records need it, or may")
}
