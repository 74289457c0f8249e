//! From an expression to the program that writes it as JSON.

use reschema_schema_model::graph::{Graph, Json};

use super::program::Program;
use crate::draft::expr::Expr;
use crate::format::layout::Layout;

pub(crate) fn compile(graph: &Graph, expr: &Expr, layout: &Layout, out: &mut Program) {
    match expr {
        Expr::Null => out.literal(b"null"),

        Expr::Record(id, values) => {
            out.literal(b"{");
            for (index, (field, value)) in graph.fields(*id).iter().zip(values).enumerate() {
                let comma = if index == 0 { "" } else { "," };
                out.literal(format!("{comma}{}:", Json::String(field.name.clone())).as_bytes());
                compile(graph, value, layout, out);
            }
            out.literal(b"}");
        }
        // A shape has no unions, and so no switches.
        case => out.case(case, layout),
    }
}
