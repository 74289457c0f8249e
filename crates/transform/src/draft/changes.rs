//! What a chain did to a schema's types and fields, for people to read.

use std::collections::{HashMap, HashSet};

use reschema_schema_model::graph::{Body, Graph, Kind, Type, TypeId};

use super::datum::Datum;
use super::expr::Expr;
use super::redaction::Redaction;
use super::value_changes::{ValueChange, value_changes};
use crate::convert::ConversionAction;
use crate::format::layout::{Children, Layout, ScanMode, Slot};
use crate::{Finding, Part};

/// A name before and after the transforms. `from` is `None` for a new name, and `to` for a removed one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Every named type, changed or not.
    pub types: Vec<Change>,
    /// The root's fields, changed or not, with their dotted paths in the input. Then nested fields and
    /// symbols that were renamed, and fields that are gone.
    pub fields: Vec<Change>,
    /// The fields whose values are converted or masked, at any depth.
    pub values: Vec<ValueChange>,
    /// What is worth knowing beforehand, but not worth a line in a service's log.
    pub notes: Vec<Finding>,
    /// One for each step that masks or excludes fields.
    pub redactions: Vec<Redaction>,
    /// Where the last `Conform` step took each field of its schema from.
    pub mapping: Vec<FieldSource>,
}

/// Where `Conform` takes one field from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldSource {
    pub field: String,
    /// Only JSON has several sources. Each document then uses the first that it has.
    pub sources: Vec<ValueSource>,
    /// The old type and the new, if they differ.
    pub conversion: Option<[String; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueSource {
    /// The input field at this path.
    Field(String),
    Constant(String),
    Default(String),
}

impl Changes {
    pub(crate) fn of(part: Part, datum: &Datum, layout: &Layout) -> Self {
        let input = layout.graph();
        let output = &datum.graph;
        let mut changes = Self { notes: datum.notes.clone(), redactions: datum.redactions.clone(), ..Self::default() };
        changes.mapping = datum.conformed.as_ref().map(|conformed| conformed.mapping.clone()).unwrap_or_default();
        if layout.scan_mode != ScanMode::Avro {
            let new = |(id, _)| Change { from: None, to: Some(output[id].name.to_string()) };
            changes.types = output.reachable().into_iter().map(new).collect();
            return changes;
        }
        let mut paths = HashMap::new();
        name_slots(layout, Slot::ROOT, "", &mut paths);
        let mut used = HashSet::new();
        changes.add_root_fields(&datum.expr, output, layout, &paths, &mut used);

        if datum.conformed.is_none() {
            changes.values = value_changes(datum, layout);
        }
        let mut survivors = HashSet::new();
        let mut names = HashSet::new();
        for (id, path) in output.reachable() {
            let original = Some(datum.original(id)).filter(|original| original.0 < input.definitions.len());
            survivors.extend(original);
            // A recursive record may have several copies, which print as one type.
            if !names.insert(&output[id].name) {
                continue;
            }
            changes.types.push(Change {
                from: original.map(|original| input[original].name.to_string()),
                to: Some(output[id].name.to_string()),
            });
            if original == Some(id) && (!path.is_empty() || matches!(output[id].body, Body::Enum { .. })) {
                let renamed = members(input, id).into_iter().zip(members(output, id)).filter(|(old, new)| old != new);
                changes.fields.extend(renamed.map(|(old, new)| Change {
                    from: Some(Graph::path(&path, old)),
                    to: Some(Graph::path(&path, new)),
                }));
            }
        }
        // Making a key from the value removes nothing from the value, so nothing is listed as removed.
        if datum.origin == part {
            let gone = input.reachable().into_iter().filter(|(id, _)| !survivors.contains(id));
            changes.types.extend(gone.map(|(id, _)| Change { from: Some(input[id].name.to_string()), to: None }));
            let unused = unused(layout, Slot::ROOT, &used).unwrap_or_default();
            changes.fields.extend(unused.into_iter().map(|slot| Change { from: Some(paths[&slot].clone()), to: None }));
        }
        changes
    }

    /// Lists the fields of the output's root, and adds the slots that they read to `used`.
    fn add_root_fields(
        &mut self,
        expr: &Expr,
        output: &Graph,
        layout: &Layout,
        paths: &HashMap<Slot, String>,
        used: &mut HashSet<Slot>,
    ) {
        match expr {
            Expr::Switch(_, arms) => arms.iter().for_each(|arm| self.add_root_fields(arm, output, layout, paths, used)),
            Expr::IfAny(_, arms) => arms.iter().for_each(|arm| self.add_root_fields(arm, output, layout, paths, used)),
            Expr::Record(id, values) => {
                for (field, value) in output.fields(*id).iter().zip(values) {
                    let slots = slots_in(value);
                    // A record whose fields were edited has no slot of its own. Its source is found by going up from
                    // its first slot, one level for each record around that slot.
                    let outward = |path: &String| {
                        (0..depth(value, layout))
                            .fold(path.as_str(), |path, _| path.rsplit_once('.').map_or("", |(parent, _)| parent))
                            .trim_end_matches("[]")
                            .to_owned()
                    };
                    let from = slots.first().map(|slot| outward(&paths[slot])).filter(|path| !path.is_empty());
                    self.fields.push(Change { from, to: Some(field.name.clone()) });
                    used.extend(slots);
                }
            }
            Expr::Slot(slot) => {
                used.insert(*slot);
                let record = |ty: &Type| layout.graph().record(ty).map(|(id, _)| id);
                for id in layout[*slot].ty.branches().iter().filter_map(record) {
                    let pairs = layout.graph().fields(id).iter().zip(output.fields(id));
                    self.fields.extend(pairs.map(|(old, new)| Change {
                        from: Some(Graph::path(&paths[slot], &old.name)),
                        to: Some(new.name.clone()),
                    }));
                }
            }
            other => used.extend(slots_in(other)),
        }
    }
}

/// The symbols of an enum, or the field names of a record.
fn members(graph: &Graph, id: TypeId) -> Vec<&str> {
    match &graph[id].body {
        Body::Enum { symbols } => symbols.iter().map(String::as_str).collect(),
        _ => graph.fields(id).iter().map(|field| field.name.as_str()).collect(),
    }
}

/// Adds the dotted path of `slot`, and of every slot inside it, to `paths`.
fn name_slots(layout: &Layout, slot: Slot, path: &str, paths: &mut HashMap<Slot, String>) {
    paths.insert(slot, path.to_owned());
    if let Some(items) = layout[slot].items {
        name_slots(layout, items.item, &format!("{path}[]"), paths);
    }
    let fields = if let Kind::Named(id) = layout[slot].ty.kind { layout.graph().fields(id) } else { &[] };
    for (index, inner) in layout[slot].children.slots().iter().enumerate() {
        name_slots(
            layout,
            *inner,
            &fields.get(index).map_or(path.to_owned(), |field| Graph::path(path, &field.name)),
            paths,
        );
    }
}

/// How many records lie around the first slot of `expr`.
fn depth(expr: &Expr, layout: &Layout) -> usize {
    let first =
        |inner: &[Expr]| inner.iter().find(|expr| !slots_in(expr).is_empty()).map_or(0, |expr| depth(expr, layout));
    match expr {
        // A masked record replaces its slot as a whole, so it adds no level.
        Expr::Record(_, inner) if !inner.is_empty() && inner.iter().all(|field| masks_record(field, layout)) => 0,
        Expr::Record(_, inner) => 1 + first(inner),
        Expr::Switch(_, inner) => first(inner),
        Expr::IfAny(_, arms) => first(&arms[..]),
        Expr::Each(_, _, item) => depth(&item.value, layout),
        _ => 0,
    }
}

fn masks_record(expr: &Expr, layout: &Layout) -> bool {
    let Expr::Convert(conversion, inner) = expr else { return false };
    matches!(conversion.action, ConversionAction::Mask(_))
        && layout.graph().record(&inner.kind(layout).into()).is_some()
}

fn slots_in(expr: &Expr) -> Vec<Slot> {
    match expr {
        Expr::Slot(slot) | Expr::Call(_, _, slot) => vec![*slot],
        Expr::Record(_, inner) | Expr::Switch(_, inner) => inner.iter().flat_map(slots_in).collect(),
        Expr::Convert(_, inner) => slots_in(inner),
        Expr::IfAny(_, arms) => arms.iter().flat_map(slots_in).collect(),
        Expr::Each(_, slot, item) => {
            Some(slots_in(&item.value)).filter(|slots| !slots.is_empty()).unwrap_or(vec![*slot])
        }
        Expr::Collection(_, items) => items.iter().flat_map(|item| slots_in(&item.value)).collect(),
        Expr::Null | Expr::Constant(..) | Expr::Meta(..) | Expr::Header(_) | Expr::Fail(..) => Vec::new(),
    }
}

/// The outermost fields in `slot` that the output does not use at all. `None` if it uses nothing of `slot`.
fn unused(layout: &Layout, slot: Slot, used: &HashSet<Slot>) -> Option<Vec<Slot>> {
    if used.contains(&slot) {
        return Some(Vec::new());
    }
    if let Some(items) = layout[slot].items {
        return unused(layout, items.item, used);
    }
    let is_record = matches!(layout[slot].children, Children::Fields(_));
    let mut is_used = false;
    let mut unused_fields = Vec::new();
    for child in layout[slot].children.slots() {
        match unused(layout, *child, used) {
            Some(inner) => {
                is_used = true;
                unused_fields.extend(inner);
            }
            None if is_record => unused_fields.push(*child),
            None => {}
        }
    }
    is_used.then_some(unused_fields)
}
