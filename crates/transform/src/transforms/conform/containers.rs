//! Makes arrays and maps, item by item.

use std::mem::discriminant;

use reschema_schema_model::graph::{Kind, Primitive, Type};

use super::claims::Owner;
use super::input::Input;
use super::mapper::{Mapper, Target, fail};
use super::mismatches::no_object;
use crate::Format;
use crate::config::path::{Path, Segment};
use crate::draft::editor::Nulls;
use crate::draft::expr::{Expr, Item};
use crate::draft::loops::with_items;
use crate::format::json::JsonKind;

impl<'a> Mapper<'a, '_> {
    /// Converts an array to an array, or a map to a map.
    pub fn collection(&mut self, input: &Input, target: Target<'a, '_>) -> Option<Expr> {
        let branch = target.ty.branches().iter().find(|it| discriminant(&it.kind) == discriminant(&input.ty.kind))?;
        let item_type = if self.is_any_json { JsonKind::any() } else { input.ty.children().first()?.clone() };
        let mut items = Vec::new();
        for Item { key, value } in self.editor.items(&input.expr) {
            let value = self.item(input, item_type.clone(), value, &branch.children()[0], target.path);
            items.push(Item { key: key.map(|key| self.map_key(key, input, target)), value });
        }
        Some(with_items(&input.expr, branch.kind.clone(), items))
    }

    /// Converts a JSON object to a map.
    pub fn object_as_map(&mut self, input: &Input, target: Target<'a, '_>) -> Option<Expr> {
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

    fn item(&mut self, collection: &Input, ty: Type, expr: Expr, output: &'a Type, path: &Path) -> Expr {
        let is_of_shape = self.editor.is_json() && !self.is_any_json;
        // The items of a JSON array are a union of their shapes, and a path must see each shape on its own.
        if is_of_shape && ty.is_union() {
            let mut replacements = Vec::new();
            for case in expr.cases(self.editor.layout) {
                let shape =
                    case.branch(&ty, self.editor.layout).map_or(JsonKind::Null.ty(), |it| ty.branches()[it].clone());
                replacements.push((case.clone(), self.item(collection, shape, case, output, path)));
            }
            return expr.replace_cases(self.editor.layout, &replacements);
        }
        let item = Input { ty, expr, path: collection.path.join(Segment::Items), choices: collection.choices.clone() };
        let owner = Owner { path: collection.path.clone(), types: Vec::new() };
        if !self.is_any_json {
            self.claims.offer(&owner, || vec![Segment::Items]);
        }
        let target = Target { ty: output, path: &path.join(Segment::Items), default: None };
        // As with `from.skus[]=items[].sku`. The item then does not stand in for a part that it lacks.
        let is_part_taken =
            self.rules.at(target.path).into_iter().flat_map(|rule| &rule.from).any(|it| it.path.is_inside(&item.path));
        if is_of_shape {
            // The claim on `[]` is shared by all shapes, and so says nothing of this one.
            if is_part_taken && !item.ty.is_null() && self.graph.record(&item.ty).is_none() {
                return fail(no_object(&item.path));
            }
            self.pass_through(&owner, &item);
        }
        let itself = if is_part_taken { Vec::new() } else { vec![item.path.clone()] };
        self.with_binding(item, |mapper| mapper.fill(target, &itself))
    }

    fn map_key(&mut self, key: Expr, map: &Input, target: Target<'_, '_>) -> Expr {
        if !self.editor.is_json() {
            return key;
        }
        let text = Type::from(Primitive::String);
        let input = Input { ty: text.clone(), expr: key, ..map.clone() };
        self.scalar(&input, Target { ty: &text, path: &target.path.field("key"), default: None }, None)
            .unwrap_or(Expr::Null)
    }
}
