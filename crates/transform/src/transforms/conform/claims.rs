//! Which input fields the mapper has seen, and which of them it has used.

use std::collections::{BTreeSet, HashMap, HashSet};

use reschema_schema_model::graph::TypeId;

use crate::config::path::{Path, Segment};

/// A record of the input, or an array or a map, whose one member is `[]`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub path: Path,
    /// Tells apart the records that a union has at one path. It is the record's type, or in any JSON the output
    /// records that were chosen on the way to it.
    pub types: Vec<TypeId>,
}

#[derive(Default)]
pub(super) struct Claims {
    /// In the order in which they were seen.
    offered: Vec<(Owner, Vec<Segment>)>,
    seen: HashSet<Owner>,
    taken: HashMap<Path, HashMap<Vec<TypeId>, HashSet<Segment>>>,
}

impl Claims {
    /// Notes members that must go somewhere. Returns false if it has them already.
    pub fn offer(&mut self, owner: &Owner, members: impl FnOnce() -> Vec<Segment>) -> bool {
        let is_new = self.seen.insert(owner.clone());
        if is_new {
            self.offered.push((owner.clone(), members()));
        }
        is_new
    }

    pub fn take(&mut self, owner: &Owner, member: Segment) {
        self.taken.entry(owner.path.clone()).or_default().entry(owner.types.clone()).or_default().insert(member);
    }

    /// The paths of the members that were not taken.
    pub fn left_over(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        for (owner, members) in &self.offered {
            let taken = self.taken.get(&owner.path).and_then(|by_types| by_types.get(&owner.types));
            let left = members.iter().filter(|member| taken.is_none_or(|taken| !taken.contains(member)));
            paths.extend(left.map(|member| owner.path.join(member.clone())));
        }
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }

    /// The keys that are taken from a JSON object, wherever the same choices have been made so far.
    pub fn keys(&self, owner: &Owner) -> BTreeSet<String> {
        let agrees = |types: &[TypeId]| types.iter().zip(&owner.types).all(|(theirs, mine)| theirs == mine);
        let by_types = self.taken.get(&owner.path).into_iter().flatten();
        let members = by_types.filter(|(types, _)| agrees(types)).flat_map(|(_, members)| members);
        members.filter_map(Segment::name).map(str::to_owned).collect()
    }
}
