//! Which schemas a file holds, and which of them is the file's own.

use std::collections::HashSet;

use reschema_schema_model::graph::{Fragment, Kind, Type, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The schema that the file stands for: that of an `.avsc` file, the one that IDL names with `schema`, or the
    /// only type of a protocol that no other one uses.
    Main,
    /// Any other type of an IDL or protocol file that nothing in that file uses.
    Declared,
    /// A type of an IDL or protocol file that is used in that file.
    Inner,
    /// A named type that an `.avsc` file defines as a branch of its union.
    Branch,
}

pub(super) struct TopLevelType {
    pub ty: Type,
    pub role: Role,
    pub line: u32,
}

pub(super) fn top_level_types(fragment: &Fragment) -> Vec<TopLevelType> {
    let root = &fragment.graph.root;
    let mut seen = HashSet::new();
    let mut is_new_definition =
        |ty: &Type| id_of(ty).is_some_and(|id| !fragment.undefined.contains_key(&id) && seen.insert(id));
    let used = used_types(fragment);
    let mut types = Vec::new();
    for declared in &fragment.declared {
        if !is_new_definition(&declared.ty) {
            continue;
        }
        let role = match id_of(&declared.ty) {
            _ if fragment.has_root && declared.ty == *root => Role::Main,
            Some(id) if used.contains(&id) => Role::Inner,
            _ => Role::Declared,
        };
        types.push(TopLevelType { ty: declared.ty.clone(), role, line: declared.line });
    }
    if !fragment.has_root {
        if let [only] = &mut types.iter_mut().filter(|top| top.role == Role::Declared).collect::<Vec<_>>()[..] {
            only.role = Role::Main;
        }
    } else if types.iter().all(|top| top.role != Role::Main) {
        types.insert(0, TopLevelType { ty: root.clone(), role: Role::Main, line: 1 });
        for branch in root.branches() {
            if root.is_union() && is_new_definition(branch) {
                types.push(TopLevelType { ty: branch.clone(), role: Role::Branch, line: 1 });
            }
        }
    }
    types
}

pub(super) fn id_of(ty: &Type) -> Option<TypeId> {
    if let Kind::Named(id) = ty.kind { Some(id) } else { None }
}

/// The named types that the main schema or another named type uses directly.
fn used_types(fragment: &Fragment) -> HashSet<TypeId> {
    let uses = fragment.graph.direct_uses().into_iter();
    uses.filter(|(user, used)| *user != Some(*used)).map(|(_, used)| used).collect()
}
