//! All versions of one subject, as the registry has them now.

use super::lists::ListedVersion;
use super::{Registry, Result, Version};

#[derive(Default)]
pub struct SubjectVersions {
    /// The versions that could be read, oldest first.
    pub versions: Vec<HeldVersion>,
    /// The numbers of soft-deleted versions that the registry lists but does not return. Apicurio 3 does that when all
    /// versions of a subject are deleted.
    pub withheld: Vec<i32>,
}

pub struct HeldVersion {
    pub version: Version,
    pub is_deleted: bool,
}

#[doc(hidden)]
impl Registry {
    pub fn read_subject(&self, subject: &str) -> Result<SubjectVersions> {
        let mut all = SubjectVersions::default();
        let list = self.all_versions(subject)?;
        let mut at_hand = self.read_at_once(subject, &list);
        for ListedVersion { number, is_deleted } in list.versions {
            // The list says that the subject has it. If the answer is from another context, the subject is an alias.
            let ask = || self.version_in_any_context(subject, number);
            let found = match at_hand.remove(&number) {
                Some(version) => Some(version),
                None if is_deleted => ask()?,
                None => self.eventually(ask)?,
            };
            match found {
                Some(version) => all.versions.push(HeldVersion { version, is_deleted }),
                None if is_deleted => all.withheld.push(number),
                None => {
                    return Err(self.lagging(&format!("version {number} of {subject}, although it lists that version")));
                }
            }
        }
        Ok(all)
    }
}
