//! Which fields a chain converts or masks, for people to read.

use reschema_schema_model::graph::{Graph, Kind, Type};

use super::datum::Datum;
use super::expr::Expr;
use crate::convert::{ConversionAction, describe};
use crate::format::layout::Layout;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueChange {
    /// The field's dotted path in the output. It is empty for the whole key or value.
    pub field: String,
    /// The old type and the new, if they differ.
    pub types: Option<[String; 2]>,
    pub is_masked: bool,
}

pub(super) fn value_changes(datum: &Datum, layout: &Layout) -> Vec<ValueChange> {
    let mut finder = ValueChangeFinder { graph: &datum.graph, layout, found: Vec::new() };
    finder.visit(&datum.graph.root, &datum.expr, "");
    finder.found.dedup();
    finder.found
}

struct ValueChangeFinder<'a> {
    graph: &'a Graph,
    layout: &'a Layout,
    found: Vec<ValueChange>,
}

impl ValueChangeFinder<'_> {
    fn visit(&mut self, ty: &Type, expr: &Expr, path: &str) {
        match expr {
            Expr::Switch(_, arms) => arms.iter().for_each(|arm| self.visit(ty, arm, path)),
            Expr::IfAny(_, arms) => arms.iter().for_each(|arm| self.visit(ty, arm, path)),
            Expr::Record(id, values) => {
                for (field, value) in self.graph.fields(*id).iter().zip(values) {
                    self.visit(&field.ty, value, &Graph::path(path, &field.name));
                }
            }
            Expr::Each(Kind::Array(inner) | Kind::Map(inner), _, item) => {
                self.visit(inner, &item.value, &format!("{path}[]"))
            }
            Expr::Convert(..) => self.note(ty, expr, path),
            _ => {}
        }
    }

    fn note(&mut self, ty: &Type, converted: &Expr, path: &str) {
        let mut source = converted;
        let mut is_masked = false;
        while let Expr::Convert(conversion, inner) = source {
            is_masked |= matches!(conversion.action, ConversionAction::Mask(_));
            source = inner;
        }
        let (Expr::Slot(slot), Some(branch)) = (source, converted.branch(ty, self.layout)) else { return };
        let old = &self.layout[*slot].ty;
        let types = [describe(self.layout.graph(), old), describe(self.graph, &ty.branches()[branch])];
        let is_part_of_mask = is_masked && self.layout.graph().record(old).is_some();
        if is_part_of_mask {
            let record = path.rsplit_once('.').map_or("", |(record, _)| record);
            self.found.push(ValueChange { field: record.to_owned(), types: None, is_masked });
        } else {
            let types = if types[0] == types[1] { None } else { Some(types) };
            self.found.push(ValueChange { field: path.to_owned(), types, is_masked });
        }
    }
}
