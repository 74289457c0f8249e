//! From a default, which is JSON, to the value that it stands for.

use reschema_schema_model::graph::{Graph, Json, Kind, Primitive, Type};

use super::expr::{Expr, Item};
use crate::Format;
use crate::format::avro::defaults::{value_of, write_single};

/// A record's default that omits fields takes those fields' own defaults, which can recurse forever or grow
/// exponentially. These two limits stop that.
const MAX_VALUES: u32 = 10_000;
const MAX_DEPTH: u32 = 256;

/// The expression for a default. `None` if `json` is not a value of `ty`.
pub(crate) fn constant(graph: &Graph, ty: &Type, json: &Json) -> Option<Expr> {
    DefaultEncoder { graph, values: 0 }.expr(ty, json, 0)
}

struct DefaultEncoder<'a> {
    graph: &'a Graph,
    values: u32,
}

impl DefaultEncoder<'_> {
    /// Records, arrays and maps are not encoded as bytes, so that later steps can still edit their fields and items.
    fn expr(&mut self, ty: &Type, json: &Json, depth: u32) -> Option<Expr> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return None;
        }
        let ty = &ty.branches()[self.graph.default_branch(ty, json)?];

        match (&ty.kind, json) {
            (Kind::Primitive(Primitive::Null), _) => Some(Expr::Null),
            (Kind::Array(item), Json::Array(items)) => {
                let items = items.iter().map(|json| self.item(None, item, json, depth));
                Some(Expr::Collection(ty.kind.clone(), items.collect::<Option<_>>()?))
            }
            (Kind::Map(item), Json::Object(members)) => {
                let items = members.iter().map(|(key, json)| self.item(Some(key), item, json, depth));
                Some(Expr::Collection(ty.kind.clone(), items.collect::<Option<_>>()?))
            }
            (Kind::Named(id), Json::Object(_)) => {
                let fields = self.graph.fields(*id).iter();
                let values = fields.map(|field| self.expr(&field.ty, value_of(field, json)?, depth + 1));
                Some(Expr::Record(*id, values.collect::<Option<_>>()?))
            }
            _ => {
                let mut bytes = Vec::new();
                write_single(self.graph, ty, json, &mut bytes)?;
                Some(Expr::Constant(ty.kind.clone(), bytes))
            }
        }
    }

    fn item(&mut self, key: Option<&str>, ty: &Type, json: &Json, depth: u32) -> Option<Item> {
        Some(Item { key: key.map(|key| Expr::text(Format::Avro, key)), value: self.expr(ty, json, depth + 1)? })
    }
}
