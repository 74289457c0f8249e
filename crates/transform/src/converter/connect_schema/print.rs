//! From Avro's schema to Connect's, with its members in the order in which `JsonConverter` writes them.

use std::collections::BTreeSet;

use reschema_schema_model::graph::{Attributes, Body, Graph, Json, Kind, Primitive, Type, TypeId};
use reschema_schema_model::limits::Limits;

use super::{DECIMAL, KEYS, LOGICAL_TYPES, UNNAMED, defaults, map_entry};
use crate::convert::Meaning;
use crate::converter::DecimalFormat;

type JsonMembers = Vec<(String, Json)>;

/// The error says what Connect's schemas cannot represent.
pub(in crate::converter) fn print(
    graph: &Graph,
    is_optional: bool,
    decimals: DecimalFormat,
    limits: &Limits,
) -> Result<Json, String> {
    let mut printer = ConnectSchemaPrinter { graph, decimals, limits, open: Vec::new(), count: 0 };
    printer.schema(&graph.root, is_optional, None).map(Json::Object)
}

/// The logical types in the graph that Connect has no name for, so that only their base types are written.
pub(crate) fn lost_logical_types(graph: &Graph) -> BTreeSet<&str> {
    let mut pending = vec![&graph.root];
    for (id, _) in graph.reachable() {
        pending.extend(graph.fields(id).iter().map(|field| &field.ty));
    }
    let mut lost = BTreeSet::new();
    while let Some(ty) = pending.pop() {
        pending.extend(ty.children());
        if name(graph, ty).is_none() {
            lost.extend(graph.attributes(ty).text("logicalType"));
        }
    }
    lost
}

struct ConnectSchemaPrinter<'a> {
    graph: &'a Graph,
    decimals: DecimalFormat,
    limits: &'a Limits,
    /// The records being printed, outermost first.
    open: Vec<TypeId>,
    count: usize,
}

impl ConnectSchemaPrinter<'_> {
    fn schema(&mut self, ty: &Type, is_optional: bool, default: Option<&Json>) -> Result<JsonMembers, String> {
        // Connect's schemas have no references, so a type that is reused at many levels makes them grow exponentially.
        self.count += 1;
        if self.count > self.limits.flat_fields.value {
            return Err(format!("its schema would have more fields than {}", self.limits.flat_fields));
        }
        let is_optional = is_optional || ty.is_nullable();
        let ty = match ty.branches() {
            [only] => only,
            _ => ty.optional().ok_or("it has a union of several types, which Connect's schemas cannot have")?,
        };
        let attributes = self.graph.attributes(ty);
        let mut members = self.type_members(ty)?;
        members.push(("optional".into(), Json::Boolean(is_optional)));
        let name = name(self.graph, ty);
        let is_named_after_logical_type = name.is_some() && attributes.text("connect.name").is_none();
        let version = match attributes.get("connect.version") {
            None if is_named_after_logical_type && self.graph.record(ty).is_none() => Some(Json::Number("1".into())),
            version => version.cloned(),
        };
        let default = default.filter(|default| **default != Json::Null).or(attributes.get("connect.default"));
        let default = default.and_then(|default| defaults::to_connect(self.graph, ty, default, self.decimals));
        let optional_members = [
            ("name", name.map(text)),
            ("version", version),
            ("doc", attributes.get("connect.doc").cloned()),
            ("parameters", parameters(attributes, name)),
            ("default", default),
        ];
        for (key, value) in optional_members {
            if let Some(value) = value {
                members.push((key.into(), value));
            }
        }
        Ok(members)
    }

    fn inner(&mut self, ty: &Type) -> Result<Json, String> {
        self.schema(ty, false, None).map(Json::Object)
    }

    /// The `type`, and the schemas inside it.
    fn type_members(&mut self, ty: &Type) -> Result<JsonMembers, String> {
        let (name, inner) = match (&ty.kind, map_entry(self.graph, ty)) {
            (_, Some([key, value])) => {
                ("map", vec![("keys", self.inner(&key.ty)?), ("values", self.inner(&value.ty)?)])
            }
            (Kind::Array(item), _) => ("array", vec![("items", self.inner(item)?)]),
            (Kind::Map(item), _) => {
                let keys =
                    ty.attributes.get(KEYS).cloned().map_or_else(|| self.inner(&Primitive::String.into()), Ok)?;
                ("map", vec![("keys", keys), ("values", self.inner(item)?)])
            }
            (Kind::Named(id), _) => match self.graph[*id].body {
                Body::Record { .. } => ("struct", vec![("fields", self.fields(*id)?)]),
                Body::Fixed { .. } if Meaning::of(self.graph, ty) != Some(Meaning::FixedUuid) => ("bytes", Vec::new()),
                _ => ("string", Vec::new()),
            },
            (Kind::Primitive(Primitive::Int | Primitive::Long), _) => {
                return Ok(vec![("type".into(), text(&format!("int{}", Meaning::bits(ty))))]);
            }
            (Kind::Primitive(Primitive::Null) | Kind::Union(_), _) => {
                return Err("it has a field of type null, which Connect's schemas cannot have".into());
            }
            (Kind::Primitive(primitive), _) => (primitive.name(), Vec::new()),
        };
        Ok([("type", text(name))].into_iter().chain(inner).map(|(key, value)| (key.to_owned(), value)).collect())
    }

    fn fields(&mut self, id: TypeId) -> Result<Json, String> {
        if self.open.contains(&id) {
            return Err(format!(
                "`{}` contains itself, but Connect's schemas cannot be recursive",
                self.graph[id].name
            ));
        }
        self.open.push(id);
        let mut fields = Vec::new();
        for field in self.graph.fields(id) {
            let mut members = self.schema(&field.ty, false, field.default.as_ref())?;
            members.push(("field".into(), text(&field.name)));
            fields.push(Json::Object(members));
        }
        self.open.pop();
        Ok(Json::Array(fields))
    }
}

fn name<'a>(graph: &'a Graph, ty: &'a Type) -> Option<&'a str> {
    let attributes = graph.attributes(ty);
    if let Some(name) = attributes.text("connect.name") {
        return Some(name);
    }
    if let Some((id, _)) = graph.record(ty) {
        return Some(graph[id].name.as_str()).filter(|name| !name.starts_with(UNNAMED));
    }
    if !matches!(Meaning::of(graph, ty), Some(Meaning::Time(_) | Meaning::Decimal(_))) {
        return None;
    }
    let logical = attributes.text("logicalType")?;
    LOGICAL_TYPES.iter().find(|(_, known)| *known == logical).map(|(name, _)| *name)
}

fn parameters(attributes: &Attributes, name: Option<&str>) -> Option<Json> {
    let given = attributes.get("connect.parameters").cloned();
    if name != Some(DECIMAL) || given.as_ref().is_some_and(|given| given.get("scale").is_some()) {
        return given;
    }
    let mut members = vec![("scale".to_owned(), text(&attributes.decimal_scale()?.to_string()))];
    if let Some(precision) = attributes.get("precision") {
        members.push(("connect.decimal.precision".to_owned(), text(&precision.to_string())));
    }
    Some(Json::Object(members))
}

fn text(text: &str) -> Json {
    Json::String(text.to_owned())
}
