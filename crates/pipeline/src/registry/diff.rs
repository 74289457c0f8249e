//! Compares two registries, subject by subject.
//!
//! Versions are paired by their content. Their numbers, like their ids, are the registry's own choice, and a copy keeps
//! them only through an import.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reschema_transform::Finding;
use reschema_wire::internal::{Aspect, Catalog, Compatibility, Config, HistoryEntry, parallel_map, uncopied_settings};
use reschema_wire::{Registry, RegistryError};

use super::Progress;
use crate::migrate::{other_contexts, select};
use crate::{Error, Job};

pub struct RegistryComparison {
    /// How many subjects either side has.
    pub subjects: usize,
    pub differences: Vec<Difference>,
    pub findings: Vec<Finding>,
}

pub struct Difference {
    /// `None` if the difference is in the registries' default levels.
    pub subject: Option<String>,
    /// The version's number on each side that has it.
    pub versions: [Option<i32>; 2],
    pub kind: DifferenceKind,
}

/// Each array holds the first side's value, and then the second's.
pub enum DifferenceKind {
    /// Only the side with this index has the subject.
    Subject(usize),
    /// Only the side with this index has the version.
    Version(usize),
    Content(Aspect),
    /// The version is soft-deleted only on the side with this index.
    Deleted(usize),
    /// The version comes after others on one side, and before them on the other.
    Order,
    Level([Compatibility; 2]),
    Id([i32; 2]),
    Number,
}

pub fn diff(
    job: &Job,
    sides: [&Registry; 2],
    compares_ids: bool,
    progress: Progress<'_>,
) -> Result<RegistryComparison, Error> {
    let mut subjects = BTreeSet::new();
    let mut findings = Vec::new();
    let selection = job.subject_selection();
    for side in sides {
        let listed = side.list_subjects(true)?;
        findings.extend(listed.cut_warning());
        findings.extend(other_contexts(job, side, &listed.elsewhere)?);
        for subject in listed.own {
            if selection.includes(&subject)? {
                subjects.insert(subject);
            }
        }
    }
    let subjects = Vec::from_iter(subjects);
    let is_selective = job.selects_subjects();
    if is_selective {
        // This is called only for its error, in case the job selects nothing.
        select(job, &subjects)?;
    } else if subjects.is_empty() {
        findings.push(Finding::warning(
            "nothing-compared",
            "neither side has a subject",
            "check the URLs and contexts",
        ));
    }
    let configs = [sides[0].default_config()?, sides[1].default_config()?];
    let defaults = configs.each_ref().map(Compatibility::from);
    let mut differences = Vec::new();
    if defaults[0] != defaults[1] && !is_selective {
        differences.push(Difference { subject: None, versions: [None; 2], kind: DifferenceKind::Level(defaults) });
    }
    let done = AtomicUsize::new(0);
    let compared = parallel_map(&subjects, |subject| {
        progress(done.fetch_add(1, Relaxed), subjects.len());
        let mut pair =
            SubjectComparison { subject: subject.clone(), compares_ids, found: Vec::new(), has_other_settings: false };
        pair.compare(sides, &configs, is_selective).map(|()| pair)
    })?;
    let mut has_other_settings = configs.iter().any(|config| !config.others.is_empty());
    for pair in compared {
        has_other_settings |= pair.has_other_settings;
        differences.extend(pair.found);
    }
    if has_other_settings || !sides[0].aliases()?.is_empty() || !sides[1].aliases()?.is_empty() {
        let message = "a registry has aliases, modes, or settings other than compatibility levels and groups, and \
                       those are not compared";
        findings.push(Finding::warning(
            "settings-not-compared",
            message,
            "run `registry pull` on each registry to list them",
        ));
    }
    Ok(RegistryComparison { subjects: subjects.len(), differences, findings })
}

struct SubjectComparison {
    subject: String,
    compares_ids: bool,
    found: Vec<Difference>,
    has_other_settings: bool,
}

impl SubjectComparison {
    fn compare(
        &mut self,
        sides: [&Registry; 2],
        defaults: &[Config; 2],
        is_selective: bool,
    ) -> Result<(), RegistryError> {
        let [first, second] = sides.map(|side| Catalog::new(side.clone()).history(&self.subject));
        let histories = [self.versions_to_compare(first?.entries), self.versions_to_compare(second?.entries)];
        match histories.each_ref().map(Vec::is_empty) {
            [true, true] => {}
            [false, true] => self.add([None; 2], DifferenceKind::Subject(0)),
            [true, false] => self.add([None; 2], DifferenceKind::Subject(1)),
            [false, false] => {
                let own = [sides[0].config(&self.subject)?, sides[1].config(&self.subject)?];
                for (side, own) in sides.iter().zip(&own) {
                    self.has_other_settings |= uncopied_settings(side, &self.subject, own.as_ref())?.is_some();
                }
                let levels = [0, 1].map(|side| match own[side].clone() {
                    Some(own) => Compatibility::from(&own.inheriting(&defaults[side])),
                    None => Compatibility::from(&defaults[side]),
                });
                // If both subjects use their registries' defaults, the difference between those has been reported
                // already.
                if levels[0] != levels[1] && (is_selective || own.iter().any(Option::is_some)) {
                    self.add([None; 2], DifferenceKind::Level(levels));
                }
                self.compare_versions(&histories);
            }
        }
        Ok(())
    }

    /// Unless ids are compared, leaves out each deleted version whose schema a live version has too. A registry drops
    /// such a version when its schema is registered again, so only its id sets it apart.
    fn versions_to_compare(&self, mut entries: Vec<HistoryEntry>) -> Vec<HistoryEntry> {
        if !self.compares_ids {
            let live: Vec<_> = entries.iter().filter(|entry| !entry.is_deleted).cloned().collect();
            entries
                .retain(|entry| !entry.is_deleted || live.iter().all(|live| differing_aspect(entry, live).is_some()));
        }
        entries
    }

    fn compare_versions(&mut self, [first, second]: &[Vec<HistoryEntry>; 2]) {
        let mut free: BTreeSet<_> = (0..second.len()).collect();
        let mut unpaired = Vec::new();
        let mut last_live = None;
        for ours in first {
            let mut equal = free.iter().copied().filter(|index| differing_aspect(ours, &second[*index]).is_none());
            let next = equal.next();
            let alike = next.into_iter().chain(equal).find(|index| second[*index].is_deleted == ours.is_deleted);
            let Some(index) = alike.or(next) else {
                unpaired.push(ours);
                continue;
            };
            free.remove(&index);
            let theirs = &second[index];
            let numbers = [Some(ours.version.number), Some(theirs.version.number)];
            if ours.is_deleted != theirs.is_deleted {
                self.add(numbers, DifferenceKind::Deleted(usize::from(theirs.is_deleted)));
            } else if !ours.is_deleted && last_live.replace(index) > Some(index) {
                self.add(numbers, DifferenceKind::Order);
            }
            if self.compares_ids && ours.version.id != theirs.version.id {
                self.add(numbers, DifferenceKind::Id([ours.version.id, theirs.version.id]));
            }
            if self.compares_ids && numbers[0] != numbers[1] {
                self.add(numbers, DifferenceKind::Number);
            }
        }
        for ours in unpaired {
            let number = ours.version.number;
            let mut difference = None;
            if let Ok(index) = second.binary_search_by_key(&number, |theirs| theirs.version.number)
                && free.remove(&index)
            {
                difference = differing_aspect(ours, &second[index]);
            }
            match difference {
                Some(aspect) => self.add([Some(number); 2], DifferenceKind::Content(aspect)),
                None => self.add([Some(number), None], DifferenceKind::Version(0)),
            }
        }
        for index in free {
            self.add([None, Some(second[index].version.number)], DifferenceKind::Version(1));
        }
    }

    fn add(&mut self, versions: [Option<i32>; 2], kind: DifferenceKind) {
        self.found.push(Difference { subject: Some(self.subject.clone()), versions, kind });
    }
}

/// Says in what two versions differ. References do not count if either version is deleted: a copy of a deleted version
/// has them inlined, as a registry accepts no new reference to a deleted version.
fn differing_aspect(a: &HistoryEntry, b: &HistoryEntry) -> Option<Aspect> {
    a.stored.difference(&b.stored).filter(|aspect| *aspect != Aspect::References || !a.is_deleted && !b.is_deleted)
}
