//! Walks a writer and a reader together, as the decoder would, and finds where a reader fails or is misled.
//! Each pair of named types is walked once, so a type that is used in many places is reported at the first.

use std::collections::{HashMap, HashSet, VecDeque};

use reschema_schema_model::Direction;
use reschema_schema_model::graph::{Body, Field, Graph, Json, Kind, Resolver, Type, TypeId};

use super::hazard::{Hazard, LocatedHazard, PathStep, Probe, ReadResult, symbol_reader};
use super::values::{self, long};
use crate::rules;

pub(super) fn find(resolver: &Resolver<'_>, direction: Direction) -> Vec<LocatedHazard> {
    let mut walk =
        Walk { resolver, direction, route: Vec::new(), names: Vec::new(), seen: HashSet::new(), found: Vec::new() };
    walk.types(&resolver.writer.root, &resolver.reader.root);
    walk.found
}

struct Walk<'r, 'a> {
    resolver: &'r Resolver<'a>,
    direction: Direction,
    route: Vec<PathStep>,
    /// The fields that lead here, by the writer's name and the reader's.
    names: Vec<(&'a str, &'a str)>,
    seen: HashSet<(TypeId, TypeId)>,
    found: Vec<LocatedHazard>,
}

impl<'a> Walk<'_, 'a> {
    fn types(&mut self, writer: &'a Type, reader: &'a Type) {
        for (index, (w, r)) in writer.branches().iter().zip(self.resolver.branches(writer, reader)).enumerate() {
            self.within(writer.is_union().then_some(PathStep::Branch(index)), None, |this| match r {
                Some(r) => this.pair(w, r),
                None => this.no_branch(w, reader),
            });
        }
    }

    fn pair(&mut self, w: &'a Type, r: &'a Type) {
        let Resolver { writer, reader, .. } = *self.resolver;
        if let Some(why) = self.resolver.mismatch(w, r) {
            return self.report(failure(why, None));
        } else if let (Kind::Named(w), Kind::Named(r)) = (&w.kind, &r.kind)
            && !self.seen.insert((*w, *r))
        {
            return;
        }
        for hazard in values::compare(writer, w, reader, r) {
            self.report(hazard);
        }
        match (&w.kind, &r.kind) {
            (Kind::Array(w), Kind::Array(r)) | (Kind::Map(w), Kind::Map(r)) => {
                self.within(Some(PathStep::Item), None, |this| this.types(w, r))
            }
            (Kind::Named(w), Kind::Named(r)) => {
                if self.resolver.name(*w) != &reader[*r].name {
                    let (new, old) = self.direction.reader_and_writer(&reader[*r].name, &writer[*w].name);
                    let message = format!("`{old}` is now `{new}`, so generated classes and strict readers may fail");
                    self.report(Hazard {
                        rule: rules::FULL_NAME_CHANGED,
                        message,
                        remedy: alias_remedy(old.as_str()),
                        probe: None,
                    });
                }
                match &writer[*w].body {
                    Body::Enum { symbols } => {
                        let is_readable = symbol_reader(reader, *r);
                        if let Some(at) = symbols.iter().position(|symbol| !is_readable(symbol)) {
                            self.report(failure(
                                format!("the reader lacks the symbol {}", symbols[at]),
                                Some(long(at as i64)),
                            ));
                        }
                    }
                    _ => self.fields(*w, *r),
                }
            }
            _ => {}
        }
    }

    fn no_branch(&mut self, w: &Type, union: &Type) {
        let Resolver { writer, reader, .. } = *self.resolver;
        let mut hazard = failure(format!("the reader's union has no branch for {}", writer.label(w)), None);
        if let Some(written) = writer.definition(w)
            && let Some(namesake) = union
                .branches()
                .iter()
                .filter_map(|branch| reader.definition(branch))
                .find(|read| read.name.simple() == written.name.simple() && read.name != written.name)
        {
            let (new, old) = self.direction.reader_and_writer(&namesake.name, &written.name);
            hazard.rule = rules::UNION_BRANCH_RENAMED;
            hazard.message =
                format!("`{old}` is now `{new}`, and Java's decoder picks a union's branch by its full name");
            hazard.remedy = alias_remedy(old.as_str());
        }
        self.report(hazard);
    }

    fn fields(&mut self, w: TypeId, r: TypeId) {
        let Resolver { writer, reader, .. } = *self.resolver;
        let (pairs, added) = self.resolver.fields(w, r);
        let (mut dropped, mut dropped_by_type) = (HashMap::new(), HashMap::<_, VecDeque<_>>::new());
        for (index, (written, read)) in writer.fields(w).iter().zip(pairs).enumerate() {
            let Some(read) = read else {
                dropped.insert(written.name.as_str(), (index, written));
                dropped_by_type.entry(signature(writer, &written.ty)).or_default().push_back(written.name.as_str());
                continue;
            };
            self.within(Some(PathStep::Field(index)), Some((&written.name, &read.name)), |this| {
                this.defaults(written, read);
                this.types(&written.ty, &read.ty);
            });
        }
        for field in added {
            let aliased = field.aliases.iter().find_map(|alias| dropped.remove(alias.as_str()));
            let mut likes = std::iter::from_fn(|| dropped_by_type.get_mut(&signature(reader, &field.ty))?.pop_front());
            if let Some((index, lost)) = aliased.or_else(|| likes.find_map(|name| dropped.remove(name))) {
                let hazard = self.lost_value(lost, field, aliased.map(|_| writer[w].name.as_str()));
                self.within(Some(PathStep::Field(index)), Some((&lost.name, &field.name)), |this| this.report(hazard));
            }
            if let Some(why) = self.resolver.unfillable(field).filter(|_| aliased.is_none()) {
                let hazard = failure(format!("the writer lacks `{}`, {why}", field.name), None);
                self.within(None, Some((&field.name, &field.name)), |this| this.report(hazard));
            }
        }
    }

    /// The value of `lost` does not reach `field`. `renamed` is their record, if an alias was meant to join them.
    fn lost_value(&self, lost: &Field, field: &Field, renamed: Option<&str>) -> Hazard {
        let read = field.default.clone().map_or_else(
            || ReadResult::Fails(format!("`{}` has no value and no default", field.name)),
            ReadResult::Value,
        );
        let probe = Some(Probe { written: None, read });
        if let Some(record) = renamed {
            let message = format!(
                "Java's decoder ignores the alias `{}`, as the record's full name differs from `{record}`",
                lost.name
            );
            return Hazard { rule: rules::ALIAS_IGNORED, message, remedy: alias_remedy(record), probe };
        }
        let (new, old) = self.direction.reader_and_writer(&field.name, &lost.name);
        let message = format!(
            "`{old}` is gone and `{new}` is new, with the same type. If that is a rename, readers lose its values"
        );
        Hazard { rule: rules::PROBABLE_RENAME, message, remedy: alias_remedy(old), probe }
    }

    fn defaults(&mut self, written: &Field, read: &Field) {
        let is_same_number = |a: &Json, b: &Json| matches!((a, b), (Json::Number(a), Json::Number(b)) if format!("{a}{b}").contains(['.', 'e', 'E']) && a.parse::<f64>() == b.parse());
        if let Some((new, old)) =
            read.default.as_ref().zip(written.default.as_ref()).map(|(r, w)| self.direction.reader_and_writer(r, w))
            && new != old
            && !is_same_number(new, old)
        {
            self.report(Hazard {
                rule: rules::DEFAULT_CHANGED,
                message: format!(
                    "the default was {old} and is now {new}, so readers disagree about records that lack the field"
                ),
                remedy: "keep the default, unless no stored record lacks the field".to_owned(),
                probe: None,
            });
        }
    }

    fn within(&mut self, step: Option<PathStep>, names: Option<(&'a str, &'a str)>, visit: impl FnOnce(&mut Self)) {
        let (steps, depth) = (self.route.len(), self.names.len());
        self.route.extend(step);
        self.names.extend(names);
        visit(self);
        self.route.truncate(steps);
        self.names.truncate(depth);
    }

    fn report(&mut self, hazard: Hazard) {
        let (writer, reader): (Vec<_>, Vec<_>) = self.names.iter().copied().unzip();
        self.found.push(LocatedHazard {
            hazard,
            route: self.route.clone(),
            reader_path: reader.join("."),
            writer_path: writer.join("."),
        });
    }
}

fn failure(why: String, written: Option<Vec<u8>>) -> Hazard {
    let remedy = "undo the change, or write the new version to another topic".to_owned();
    Hazard {
        rule: rules::READER_FAILS,
        message: why.clone(),
        remedy,
        probe: Some(Probe { written, read: ReadResult::Fails(why) }),
    }
}

fn alias_remedy(old: &str) -> String {
    format!("add \"aliases\": [\"{old}\"], which helps only readers that use the new schema; or keep the old name")
}

/// Equal for types that hold the same values, whether or not they are optional.
fn signature(graph: &Graph, ty: &Type) -> String {
    let ty = ty.optional().unwrap_or(ty);
    let inner: Vec<_> = ty.children().iter().map(|child| signature(graph, child)).collect();
    format!("{:?}", (graph.label(ty), graph.attributes(ty).logical_name(), inner))
}
