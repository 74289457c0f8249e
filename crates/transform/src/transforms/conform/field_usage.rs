//! Which input fields the mapper has seen, and which of them it has used.

use std::collections::{BTreeSet, HashMap, HashSet};

use reschema_schema_model::graph::TypeId;

use super::unique_by;
use crate::config::path::{Path, Segment};

/// A record, an array or a map of the input. The members of a record are its fields; the only member of an array or a
/// map is `[]`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct InputContainer {
    pub path: Path,
    /// Tells apart the records that a union has at one path. This holds the record's type, or, for any JSON, the output
    /// records that were chosen on the way to it.
    pub types: Vec<TypeId>,
}

#[derive(Default)]
pub(super) struct FieldUsage {
    /// The containers with their members, in the order in which they were seen.
    offered: Vec<(InputContainer, Vec<Segment>)>,
    seen: HashSet<InputContainer>,
    taken: HashMap<Path, HashMap<Vec<TypeId>, HashSet<Segment>>>,
}

impl FieldUsage {
    /// Notes members that must be used or dropped. Returns false if the container has been noted before.
    pub fn offer(&mut self, container: &InputContainer, members: impl FnOnce() -> Vec<Segment>) -> bool {
        let is_new = self.seen.insert(container.clone());
        if is_new {
            self.offered.push((container.clone(), members()));
        }
        is_new
    }

    pub fn take(&mut self, container: &InputContainer, member: Segment) {
        self.taken
            .entry(container.path.clone())
            .or_default()
            .entry(container.types.clone())
            .or_default()
            .insert(member);
    }

    /// The paths of the members that were not taken.
    pub fn left_over(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        for (container, members) in &self.offered {
            let taken = self.taken.get(&container.path).and_then(|by_types| by_types.get(&container.types));
            let left = members.iter().filter(|member| taken.is_none_or(|taken| !taken.contains(member)));
            paths.extend(left.map(|member| container.path.join(member.clone())));
        }
        unique_by(paths, Path::clone)
    }

    /// The keys that are taken from a JSON object, counting only uses under the same choices of union branches.
    pub fn keys(&self, container: &InputContainer) -> BTreeSet<String> {
        let agrees = |types: &[TypeId]| types.iter().zip(&container.types).all(|(theirs, mine)| theirs == mine);
        let by_types = self.taken.get(&container.path).into_iter().flatten();
        let members = by_types.filter(|(types, _)| agrees(types)).flat_map(|(_, members)| members);
        members.filter_map(Segment::name).map(str::to_owned).collect()
    }
}
