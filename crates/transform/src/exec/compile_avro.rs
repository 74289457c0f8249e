//! From a typed expression to the program that writes it as Avro.

use reschema_schema_model::graph::{Graph, Kind, Type};

use super::program::Program;
use crate::draft::expr::Expr;
use crate::format::avro::varint::write_long;
use crate::format::layout::Layout;

/// The expression has a case that its type lacks. Only a schema with a union inside a union, which
/// Avro forbids, leads here.
pub(crate) struct NoSuchBranch;

pub(crate) fn compile(
    graph: &Graph,
    ty: &Type,
    expr: &Expr,
    layout: &mut Layout,
    out: &mut Program,
) -> Result<(), NoSuchBranch> {
    if let Expr::Slot(slot) = expr
        && same_branches(&layout[*slot].ty, ty)
    {
        out.copy(layout[*slot].start, layout[*slot].end);
        return Ok(());
    }
    let opened = expr.open(layout);
    let expr = opened.as_ref().unwrap_or(expr);
    if let Expr::Switch(slot, cases) = expr {
        let arms = out.switch(layout.taken(*slot), cases.len());
        return cases.iter().zip(arms).try_for_each(|(case, arm)| compile(graph, ty, case, layout, arm));
    }
    let kind = expr.kind(layout);
    let index = ty.branches().iter().position(|branch| same_branch(&branch.kind, &kind)).ok_or(NoSuchBranch)?;
    if ty.is_union() {
        let mut tag = Vec::new();
        write_long(index as i64, &mut tag);
        out.literal(&tag);
    }
    match expr {
        Expr::Record(id, values) => {
            for (field, value) in graph.fields(*id).iter().zip(values) {
                compile(graph, &field.ty, value, layout, out)?;
            }
        }
        case => out.case(case, layout),
    }
    Ok(())
}

/// Whether a value keeps its union index, or its lack of one. Nothing else can differ: a slot is
/// only ever written as the type that it was read as.
fn same_branches(input: &Type, output: &Type) -> bool {
    input.is_union() == output.is_union()
        && input.branches().len() == output.branches().len()
        && input.branches().iter().zip(output.branches()).all(|(a, b)| same_branch(&a.kind, &b.kind))
}

/// A union holds one array and one map at most, so their items need not be compared.
fn same_branch(a: &Kind, b: &Kind) -> bool {
    matches!((a, b), (Kind::Array(_), Kind::Array(_)) | (Kind::Map(_), Kind::Map(_))) || a == b
}
