//! Reads complete lists of subjects and versions. Registries silently truncate long lists.

use std::collections::{BTreeSet, HashMap};

use reqwest::Method;
use reschema_transform::{Finding, Part};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::escape::segment;
use super::text::VersionReply;
use super::{Dialect, Registry, RegistryError, Result, Version, found, unless_forbidden};

/// The page size to ask for. Apicurio removes artifacts that are not schemas from a page after it has cut the page, so
/// a small page could come back empty before the end of the list. A registry for which this size is too large applies
/// its own limit.
const PAGE: usize = 100_000;
/// Apicurio truncates the list of subjects at this length, unless it is asked for more. Its older releases cannot be
/// asked for more.
const APICURIO_SUBJECTS: usize = 1000;
/// Apicurio 3 truncates a list of versions at this length, whatever it is asked for.
const APICURIO_VERSIONS: usize = 500;
/// A subject with at least this many versions is read in bulk, not version by version.
pub(crate) const LONG_HISTORY: usize = 5;

/// The subjects of a registry.
pub struct SubjectList {
    /// The subjects of the client's context, sorted.
    pub own: Vec<String>,
    /// The subjects of other contexts, each prefixed with its context.
    pub elsewhere: Vec<String>,
    /// Whether the list has exactly the length at which Apicurio 2 truncates it, and the registry cannot be asked for
    /// more.
    may_be_cut: bool,
}

impl SubjectList {
    pub fn cut_warning(&self) -> Option<Finding> {
        let message = "the registry lists exactly 1,000 subjects and cannot be asked for more, so some subjects may \
                       be missing from the list";
        let remedy = "raise the registry's own limit on listed subjects, and run this again";
        self.may_be_cut.then(|| Finding::warning("subject-list-cut", message, remedy))
    }
}

/// A name that stands for a subject.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Alias {
    pub name: String,
    pub subject: String,
}

pub(crate) struct VersionList {
    /// The versions, in ascending order.
    pub versions: Vec<ListedVersion>,
    pub latest: Option<Version>,
}

/// One entry in the list of a subject's versions.
#[derive(Clone, Copy)]
pub(crate) struct ListedVersion {
    pub number: i32,
    pub is_deleted: bool,
}

/// Any reply of which only the subject and its aliases are needed.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct SubjectReply {
    subject: String,
    #[serde(default)]
    aliases: Option<Vec<String>>,
}

/// The items of all pages of a list.
struct PagedList<T> {
    items: BTreeSet<T>,
    /// Whether the registry gave the same list again when it was asked for the rest.
    is_unpaged: bool,
}

#[doc(hidden)]
impl Registry {
    pub fn list_subjects(&self, deleted: bool) -> Result<SubjectList> {
        let PagedList { items, is_unpaged } = self.pages::<String>(&format!("/subjects?deleted={deleted}"))?;
        let may_be_cut = is_unpaged && items.len() == APICURIO_SUBJECTS && self.dialect()? == Dialect::Apicurio2;
        let mut list = SubjectList { own: Vec::new(), elsewhere: Vec::new(), may_be_cut };
        for subject in items {
            match self.unqualified(&subject) {
                Some(name) => list.own.push(name.to_owned()),
                None => list.elsewhere.push(subject),
            }
        }
        Ok(list)
    }

    /// The aliases of this context's subjects. They are not listed among the subjects.
    pub fn aliases(&self) -> Result<Vec<Alias>> {
        if self.dialect()? != Dialect::Confluent {
            return Ok(Vec::new());
        }
        let path = format!("/schemas?aliases=true&latestOnly=true&subjectPrefix={}", self.segment(""));
        let mut aliases = Vec::new();
        for SubjectReply { subject, aliases: names } in if_offered(self.pages(&path).map(|pages| pages.items))? {
            for name in names.into_iter().flatten() {
                aliases.push(Alias { name: self.own_name(&name), subject: self.own_name(&subject) });
            }
        }
        aliases.sort();
        Ok(aliases)
    }

    /// The subjects that have this id, sorted. `subject` selects the context, as it does for the schema.
    pub fn subjects_of(&self, id: i32, subject: &str) -> Result<Vec<String>> {
        let path = format!("/schemas/ids/{id}/versions?deleted=true&subject={}", self.segment(subject));
        let holders: BTreeSet<SubjectReply> = if_offered(self.call(Method::GET, &path, None))?;
        Ok(holders.iter().map(|holder| self.own_name(&holder.subject)).collect())
    }

    /// The subject that the registry associates with a topic's keys or values. As in Java's clients, a registry without
    /// that API counts as one without associations.
    pub(crate) fn associated_subject(&self, topic: &str, part: Part) -> Result<Option<String>> {
        let path = format!("/associations/resources/-/{}?resourceType=topic&associationType={part}", segment(topic));
        let associations: Vec<SubjectReply> = match self.call(Method::GET, &path, None) {
            Err(RegistryError::Refused { status: 404, .. }) => Vec::new(),
            other => other?,
        };
        match &associations[..] {
            [] => Ok(None),
            [only] => Ok(Some(self.own_name(&only.subject))),
            _ => Err(RegistryError::Settings(format!(
                "the schema registry at {} associates several subjects with the {part}s of {topic}. Set \
                 {part}.subject.name.strategy to a strategy that names the subject",
                self.url()
            ))),
        }
    }

    /// Lists all of a subject's versions. Most lists fit in one page, and comparing the page with the latest version
    /// shows whether this one does. That costs no extra call, as whoever reads the history needs the latest version
    /// anyway.
    pub(crate) fn all_versions(&self, subject: &str) -> Result<VersionList> {
        let path = format!("/subjects/{}/versions", self.segment(subject));
        let mut all: BTreeSet<i32> = self.get(&format!("{path}?deleted=true"))?.unwrap_or_default();
        let mut live: BTreeSet<i32> = if all.is_empty() { None } else { self.get(&path)? }.unwrap_or_default();
        let latest = if live.is_empty() { None } else { self.version_in_any_context(subject, -1)? };
        let number = latest.as_ref().map(|version| &version.number);
        if number != live.last() || number != all.last() {
            all = self.version_numbers(subject, true)?.into_iter().collect();
            live = self.version_numbers(subject, false)?.into_iter().collect();
        }
        // A version may have been registered between the two calls.
        let versions =
            all.union(&live).map(|number| ListedVersion { number: *number, is_deleted: !live.contains(number) });
        Ok(VersionList { versions: versions.collect(), latest })
    }

    /// Reads as many of the listed versions as possible in bulk, and returns them by number. The caller asks for the
    /// rest one by one, so a registry or gateway without bulk reads only costs time.
    pub(crate) fn read_at_once(&self, subject: &str, list: &VersionList) -> HashMap<i32, Version> {
        let Some(latest) = &list.latest else { return HashMap::new() };
        let mut versions = HashMap::new();
        // If the subject is an alias, its latest version is another subject's, and any versions under its own name are
        // hidden.
        if list.versions.len() >= LONG_HISTORY && latest.subject == subject {
            versions = self.search_by_prefix(subject, list.versions.len()).unwrap_or_default();
        }
        // If the two answers disagree about the latest version, they come from different times or different replicas.
        if versions.get(&latest.number).is_some_and(|version| version.id != latest.id) {
            versions.clear();
        }
        versions.insert(latest.number, latest.clone());
        versions
    }

    /// Reads up to `count` versions of a subject. The search also matches longer names, but lists this subject first.
    fn search_by_prefix(&self, subject: &str, count: usize) -> Result<HashMap<i32, Version>> {
        let mut versions = HashMap::new();
        // Another registry may ignore the prefix, and send every schema that it has.
        if self.dialect()? != Dialect::Confluent {
            return Ok(versions);
        }
        while versions.len() < count {
            let offset = versions.len();
            let prefix = self.segment(subject);
            let path = format!("/schemas?subjectPrefix={prefix}&deleted=true&offset={offset}&limit={}", count - offset);
            for reply in self.call::<Vec<VersionReply>>(Method::GET, &path, None)? {
                let version = self.read_version(reply, "");
                if version.subject == subject {
                    versions.insert(version.number, version);
                }
            }
            if versions.len() == offset {
                break;
            }
        }
        Ok(versions)
    }

    /// The sorted numbers of a subject's versions. If Apicurio may have truncated the list, each later number is asked
    /// for on its own.
    pub(super) fn version_numbers(&self, subject: &str, deleted: bool) -> Result<Vec<i32>> {
        let path = format!("/subjects/{}/versions", self.segment(subject));
        let query = format!("?deleted={deleted}");
        let mut numbers = Vec::from_iter(
            found(self.pages::<i32>(&format!("{path}{query}")))?.into_iter().flat_map(|pages| pages.items),
        );
        if numbers.len() == APICURIO_VERSIONS {
            let latest = self.version(subject, -1)?.map_or(0, |version| version.number);
            for number in numbers[APICURIO_VERSIONS - 1].saturating_add(1)..i32::MAX {
                match self.get::<serde::de::IgnoredAny>(&format!("{path}/{number}{query}"))? {
                    Some(_) => numbers.push(number),
                    None if number > latest => break,
                    None => {}
                }
            }
        }
        Ok(numbers)
    }

    /// Asks for further pages until nothing new comes. Karapace and Redpanda ignore `offset`, and return the whole list
    /// each time.
    fn pages<T: DeserializeOwned + Ord>(&self, path: &str) -> Result<PagedList<T>> {
        let mut items = BTreeSet::new();
        let mut offset = 0;
        loop {
            let page: Vec<T> = match self.call(Method::GET, &format!("{path}&offset={offset}&limit={PAGE}"), None) {
                // Past the end of a list of versions, some registries answer that the subject does not exist.
                Err(RegistryError::Refused { code: 40401, .. }) if offset > 0 => Vec::new(),
                other => other?,
            };
            let known = items.len();
            let length = page.len();
            items.extend(page);
            if items.len() == known {
                return Ok(PagedList { items, is_unpaged: length == known });
            }
            offset += length;
        }
    }
}

/// Gives an empty result if the registry lacks the API, or if these credentials may not use it.
fn if_offered<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(RegistryError::Refused { status: 404 | 405, .. }) => Ok(T::default()),
        other => Ok(unless_forbidden(other)?.unwrap_or_default()),
    }
}
