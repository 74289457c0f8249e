//! The hazards of a field or a type that has another name now.

use reschema_schema_model::Direction;
use reschema_schema_model::graph::{Field, Graph, Type};

use super::hazard::{Affects, Hazard, Probe, ReadResult};
use crate::rules;

/// A message names no more fields than this.
const MAX_CANDIDATES: usize = 8;

/// The fields of one type that a record has lost, and those that it has gained.
#[derive(Default)]
pub(super) struct ReplacedFields<'a> {
    /// The lost fields, each with its index in the writer's record.
    pub dropped: Vec<(usize, &'a Field)>,
    pub added: Vec<&'a Field>,
}

/// What the reader makes of a field that gets no value.
fn unfilled(field: &Field) -> Probe {
    let fails = || ReadResult::Fails(format!("`{}` has no value and no default", field.name));
    Probe { written: None, read: field.default.clone().map_or_else(fails, ReadResult::Value) }
}

pub(super) fn ignored_alias(lost: &Field, field: &Field, record: &str) -> Hazard {
    Hazard {
        rule: rules::ALIAS_IGNORED,
        message: format!(
            "Java's decoder ignores the alias `{}`, as the record's full name differs from `{record}`",
            lost.name
        ),
        remedy: alias_remedy(record),
        probe: Some(unfilled(field)),
        affects: field.default.clone().map_or(Affects::All, Affects::OtherThan),
    }
}

/// Among several fields of one type, only their author knows which became which.
pub(super) fn probable_rename(ReplacedFields { dropped, added }: &ReplacedFields<'_>, direction: Direction) -> Hazard {
    let dropped_names = list(dropped.iter().map(|(_, field)| field.name.as_str()));
    let added_names = list(added.iter().map(|field| field.name.as_str()));
    let (new, old) = direction.reader_and_writer(added_names, dropped_names);
    let (message, remedy, probe) = match (&dropped[..], &added[..]) {
        ([(_, lost)], [field]) => (
            format!("{old} is gone and {new} is new, with the same type. If that is a rename, readers lose its values"),
            alias_remedy(direction.reader_and_writer(&field.name, &lost.name).1),
            Some(unfilled(field)),
        ),
        _ => (
            format!(
                "the record has lost {old} and gained {new}, all of one type. If any was renamed, readers lose its \
                 values"
            ),
            format!(
                "give each renamed field its old name as an alias, which helps only readers that use the new schema; \
                 the candidates are {old}"
            ),
            None,
        ),
    };
    Hazard { rule: rules::PROBABLE_RENAME, message, remedy, probe, affects: Affects::Nothing }
}

fn list<'n>(names: impl ExactSizeIterator<Item = &'n str>) -> String {
    let others = names.len().saturating_sub(MAX_CANDIDATES);
    let listed = names.take(MAX_CANDIDATES).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if others > 0 { format!("{listed} and {others} more") } else { listed }
}

pub(super) fn alias_remedy(old: &str) -> String {
    format!("add \"aliases\": [\"{old}\"], which helps only readers that use the new schema; or keep the old name")
}

/// A key that is equal for types that hold the same values, whether or not they are optional.
pub(super) fn signature(graph: &Graph, ty: &Type) -> String {
    let ty = ty.optional().unwrap_or(ty);
    let inner: Vec<_> = ty.children().iter().map(|child| signature(graph, child)).collect();
    format!("{:?}", (graph.label(ty), graph.attributes(ty).logical_name(), inner))
}
