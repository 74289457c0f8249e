//! Finds values of the input by their names and paths.

use std::collections::HashMap;

use reschema_schema_model::graph::{Type, TypeId};

use super::field_usage::InputContainer;
use super::mapper::Mapper;
use crate::config::path::{Path, Segment};
use crate::draft::editor::nullable;
use crate::draft::expr::Expr;
use crate::format::json::JsonKind;

/// A value of the input.
#[derive(Clone)]
pub(super) struct InputValue {
    pub ty: Type,
    pub expr: Expr,
    pub path: Path,
    /// For any JSON, the records that have been chosen from the output's unions on the way to this value.
    pub choices: Vec<TypeId>,
}

/// A value that paths can start from: the root, a record that is being mapped, or the item of a loop.
pub(super) struct Binding {
    pub input: InputValue,
    /// The JSON objects that paths from this binding have entered. They must have no unused keys.
    pub objects: Vec<InputValue>,
}

/// A value, and the way to it from a binding.
pub(super) struct LocatedValue {
    pub input: InputValue,
    binding: usize,
    /// The records on the way, the binding first.
    parents: Vec<InputValue>,
}

impl Mapper<'_, '_> {
    /// Makes an expression with `input` bound.
    pub fn with_binding(&mut self, input: InputValue, build: impl FnOnce(&mut Self) -> Expr) -> Expr {
        self.bindings.push(Binding { input, objects: Vec::new() });
        self.note_dropped();
        let expr = build(self);
        let objects = self.bindings.pop().map(|binding| binding.objects).unwrap_or_default();
        objects.iter().rev().fold(expr, |expr, object| self.refuse_other_keys(object, expr))
    }

    /// Notes which of the fields in `drop` the latest binding has, so that a misspelt name is reported. Such a name
    /// would let through a field that was meant to be dropped.
    fn note_dropped(&mut self) {
        for dropped in &self.rules.dropped {
            let is_here = self.binding_of(&dropped.path).is_some_and(|(at, _)| at == self.bindings.len() - 1);
            if self.is_any_json || is_here && self.find(&dropped.path).is_some() {
                self.editor.usage.note_match(&dropped.item);
            }
        }
    }

    /// Returns the index of the innermost binding that a path lies in, and the rest of the path after that binding.
    pub fn binding_of<'p>(&self, path: &'p Path) -> Option<(usize, &'p [Segment])> {
        let inside =
            self.bindings.iter().enumerate().filter_map(|(at, binding)| Some((at, path.after(&binding.input.path)?)));
        inside.rev().min_by_key(|(_, rest)| rest.len())
    }

    /// The part of a path before the first `[]` that no loop is going through.
    pub fn before_items(&self, path: &Path) -> Path {
        let rest = self.binding_of(path).map_or(&[][..], |(_, rest)| rest);
        let unreachable = rest.iter().position(|segment| *segment == Segment::Items).map_or(0, |at| rest.len() - at);
        Path(path.0[..path.0.len() - unreachable].to_vec())
    }

    /// The value at a path, if the input has one there. For any JSON, a document may still lack it.
    pub fn find(&mut self, path: &Path) -> Option<LocatedValue> {
        let (binding, rest) = self.binding_of(path)?;
        let mut found = LocatedValue { input: self.bindings[binding].input.clone(), binding, parents: Vec::new() };
        for segment in rest {
            let member = self.member(&found.input, segment.name()?)?;
            found.parents.push(std::mem::replace(&mut found.input, member));
        }
        Some(found)
    }

    /// The values on the way from a path's binding to its end, as far as this input has them.
    pub fn parents(&mut self, path: &Path) -> Vec<InputValue> {
        let unbound = self.binding_of(path).map_or(0, |(_, rest)| rest.len());
        let lengths = path.0.len() - unbound..path.0.len();
        lengths.filter_map(|length| Some(self.find(&Path(path.0[..length].to_vec()))?.input)).collect()
    }

    /// Notes that a value is used, and with it the fields on the way to it.
    pub fn take(&mut self, LocatedValue { input, binding, parents }: LocatedValue) -> InputValue {
        let start = &self.bindings[binding].input.path;
        if start.0.last() == Some(&Segment::Items) {
            let collection = InputContainer { path: Path(start.0[..start.0.len() - 1].to_vec()), types: Vec::new() };
            self.field_usage.take(&collection, Segment::Items);
        }
        for parent in parents {
            let container = self.open_record(&parent, binding);
            self.field_usage.take(&container, input.path.0[parent.path.0.len()].clone());
        }
        input
    }

    /// Notes that a path enters this record, so that each of its fields must be used or dropped.
    pub fn open_record(&mut self, record: &InputValue, binding: usize) -> InputContainer {
        let Some((id, fields)) = self.editor.record(&record.ty) else {
            let objects = &mut self.bindings[binding].objects;
            if !objects.iter().any(|known| known.path == record.path) {
                objects.push(record.clone());
            }
            return InputContainer { path: record.path.clone(), types: record.choices.clone() };
        };
        let container = InputContainer { path: record.path.clone(), types: vec![id] };
        let is_new = self
            .field_usage
            .offer(&container, || fields.iter().map(|field| Segment::Field(field.name.clone())).collect());
        if self.field_indexes(id).len() < fields.len() {
            self.mismatches.repeat_field(record.path.clone());
        }
        if is_new && self.editor.is_json() {
            for name in self.rules.names_inside(&record.path).filter_map(Segment::name) {
                if let Some(member) = self.member(record, name) {
                    self.pass_through(&container, &member);
                }
            }
        }
        container
    }

    /// Counts a null or an object on the way to a `from` path as used, even if the document lacks the end of that path.
    pub fn pass_through(&mut self, container: &InputContainer, member: &InputValue) {
        let is_object = self.graph.record(&member.ty).is_some();
        let is_on_the_way = self.rules.draws_on(&member.path) && !self.rules.is_source(&member.path);
        if is_on_the_way && (is_object || member.ty.is_null()) {
            self.field_usage.take(container, member.path.0[container.path.0.len()].clone());
            if is_object {
                self.open_record(member, 0);
            }
        }
    }

    fn member(&mut self, parent: &InputValue, name: &str) -> Option<InputValue> {
        let path = parent.path.field(name);
        let choices = parent.choices.clone();
        if self.is_any_json {
            let object = self.object_slot(parent)?;
            let expr = Expr::Slot(self.editor.layout.member(object, name));
            return Some(InputValue { ty: JsonKind::any(), expr, path, choices });
        }
        let (id, fields) = self.editor.record(&parent.ty)?;
        let index = *self.field_indexes(id).get(name)?;
        let output = self.editor.output_field(&parent.expr, &fields, index, self.transform.nulls);
        let may_be_null = parent.ty.is_nullable() || parent.expr == Expr::Null;
        let ty = if may_be_null { nullable(&output.field.ty) } else { output.field.ty };
        Some(InputValue { ty, expr: output.expr, path, choices })
    }

    pub fn field_indexes(&mut self, record: TypeId) -> &HashMap<String, usize> {
        let fields = self.graph.fields(record).iter();
        self.field_indexes.entry(record).or_insert_with(|| fields.map(|field| field.name.clone()).zip(0..).collect())
    }
}
