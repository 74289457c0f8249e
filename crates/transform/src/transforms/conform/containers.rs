//! Makes arrays and maps, item by item.

use std::mem::discriminant;

use reschema_schema_model::graph::{Kind, Primitive, Type};

use super::field_usage::InputContainer;
use super::input::InputValue;
use super::mapper::{Mapper, OutputValue, fail};
use super::mismatches::not_an_object;
use crate::Format;
use crate::config::path::{Path, Segment};
use crate::draft::editor::Nulls;
use crate::draft::expr::{Expr, Item};
use crate::draft::loops::with_items;
use crate::format::json::JsonKind;

impl<'a> Mapper<'a, '_> {
    /// Converts an array to an array, or a map to a map.
    pub fn collection(&mut self, input: &InputValue, target: OutputValue<'a, '_>) -> Option<Expr> {
        let branch =
            target.ty.branches().iter().find(|branch| discriminant(&branch.kind) == discriminant(&input.ty.kind))?;
        let item_type = if self.is_any_json { JsonKind::any() } else { input.ty.children().first()?.clone() };
        let mut items = Vec::new();
        for Item { key, value } in self.editor.items(&input.expr) {
            let value = self.item(input, item_type.clone(), value, &branch.children()[0], target.path);
            items.push(Item { key: key.map(|key| self.map_key(key, input, target)), value });
        }
        Some(with_items(&input.expr, branch.kind.clone(), items))
    }

    /// Converts a JSON object to a map.
    pub fn object_as_map(&mut self, input: &InputValue, target: OutputValue<'a, '_>) -> Option<Expr> {
        if self.is_any_json {
            return self.collection(input, target);
        }
        let branch = target.ty.branches().iter().find(|branch| matches!(branch.kind, Kind::Map(_)))?;
        let (id, _) = self.graph.record(&input.ty)?;
        let mut items = Vec::new();
        for member in self.editor.output_fields(id, &input.expr, Nulls::Keep) {
            let value = self.item(input, member.field.ty, member.expr, &branch.children()[0], target.path);
            items.push(Item { key: Some(Expr::text(Format::Avro, &member.field.name)), value });
        }
        Some(Expr::Collection(branch.kind.clone(), items))
    }

    fn item(&mut self, collection: &InputValue, ty: Type, expr: Expr, output: &'a Type, path: &Path) -> Expr {
        let is_json_shape = self.editor.is_json() && !self.is_any_json;
        // The items of a JSON array are a union of their shapes, and a path must see each shape on its own.
        if is_json_shape && ty.is_union() {
            let mut replacements = Vec::new();
            for case in expr.cases(self.editor.layout) {
                let shape = case
                    .branch(&ty, self.editor.layout)
                    .map_or(JsonKind::Null.ty(), |index| ty.branches()[index].clone());
                replacements.push((case.clone(), self.item(collection, shape, case, output, path)));
            }
            return expr.replace_cases(self.editor.layout, &replacements);
        }
        let item =
            InputValue { ty, expr, path: collection.path.join(Segment::Items), choices: collection.choices.clone() };
        let container = InputContainer { path: collection.path.clone(), types: Vec::new() };
        if !self.is_any_json {
            self.field_usage.offer(&container, || vec![Segment::Items]);
        }
        let target = OutputValue { ty: output, path: &path.join(Segment::Items), default: None };
        // A rule such as `from.skus[]=items[].sku` takes a field from inside each item. If an item lacks that field,
        // the whole item must not be used in its place.
        let takes_inner_field = self
            .rules
            .at(target.path)
            .into_iter()
            .flat_map(|rule| &rule.from)
            .any(|source| source.path.is_inside(&item.path));
        if is_json_shape {
            // `[]` is marked as used for all shapes at once, so this shape must be checked here.
            if takes_inner_field && !item.ty.is_null() && self.graph.record(&item.ty).is_none() {
                return fail(not_an_object(&item.path));
            }
            self.pass_through(&container, &item);
        }
        let itself = if takes_inner_field { Vec::new() } else { vec![item.path.clone()] };
        self.with_binding(item, |mapper| mapper.fill(target, &itself))
    }

    fn map_key(&mut self, key: Expr, map: &InputValue, target: OutputValue<'_, '_>) -> Expr {
        if !self.editor.is_json() {
            return key;
        }
        let text = Type::from(Primitive::String);
        let input = InputValue { ty: text.clone(), expr: key, ..map.clone() };
        self.scalar(&input, OutputValue { ty: &text, path: &target.path.field("key"), default: None }, None)
            .unwrap_or(Expr::Null)
    }
}
