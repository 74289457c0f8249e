//! Walks a writer and a reader together, as the decoder would, and finds where a reader fails or is misled.
//! Each pair of named types is walked once, so a type that is used in many places is reported at the first.

use std::collections::{HashMap, HashSet};

use reschema_schema_model::Direction;
use reschema_schema_model::graph::{Body, Field, Json, Kind, Resolver, Type, TypeId};

use super::hazard::{Affects, Hazard, HazardNode, Hazards, LocatedHazard, PathStep, Probe, ReadResult};
use super::renames::{ReplacedFields, alias_remedy, ignored_alias, probable_rename, signature};
use super::values::{self, long};
use crate::rules;

pub(super) fn find(resolver: &Resolver<'_>, direction: Direction) -> Hazards {
    let hazards = Hazards { found: Vec::new(), nodes: Vec::new() };
    let mut walk = HazardFinder {
        resolver,
        direction,
        route: Vec::new(),
        names: Vec::new(),
        seen: HashMap::new(),
        node: 0,
        hazards,
    };
    walk.types(&resolver.writer.root, &resolver.reader.root);
    walk.hazards
}

struct HazardFinder<'r, 'a> {
    resolver: &'r Resolver<'a>,
    direction: Direction,
    route: Vec<PathStep>,
    /// The fields that lead here, by the writer's name and the reader's.
    names: Vec<(&'a str, &'a str)>,
    /// The node of each pair of named types.
    seen: HashMap<(TypeId, TypeId), usize>,
    /// The node that is being walked.
    node: usize,
    hazards: Hazards,
}

impl<'a> HazardFinder<'_, 'a> {
    /// Walks the pair of types, and returns the index of its node.
    fn types(&mut self, writer: &'a Type, reader: &'a Type) -> usize {
        let paired = self.resolver.branches(writer, reader);
        if !writer.is_union() {
            return self.branch(writer, paired[0], reader);
        }
        self.add_node(|this| {
            for (index, (w, r)) in writer.branches().iter().zip(paired).enumerate() {
                let child = this.within(Some(PathStep::Branch(index)), None, |this| this.branch(w, r, reader));
                this.set_child(index, child);
            }
        })
    }

    /// `r` is the branch of `reader` that the decoder takes for `w`.
    fn branch(&mut self, w: &'a Type, r: Option<&'a Type>, reader: &'a Type) -> usize {
        let Some(r) = r else { return self.add_node(|this| this.no_branch(w, reader)) };
        if let Some(why) = self.resolver.mismatch(w, r) {
            return self.add_node(|this| this.report(failure(why)));
        }
        if let (Kind::Named(w), Kind::Named(r)) = (&w.kind, &r.kind) {
            let next = self.hazards.nodes.len();
            let node = *self.seen.entry((*w, *r)).or_insert(next);
            if node != next {
                return node;
            }
        }
        self.add_node(|this| this.pair(w, r))
    }

    fn pair(&mut self, w: &'a Type, r: &'a Type) {
        let Resolver { writer, reader, .. } = *self.resolver;
        for hazard in values::compare(writer, w, reader, r) {
            self.report(hazard);
        }
        match (&w.kind, &r.kind) {
            (Kind::Array(w), Kind::Array(r)) | (Kind::Map(w), Kind::Map(r)) => {
                let child = self.within(Some(PathStep::Item), None, |this| this.types(w, r));
                self.set_child(0, child);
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
                        affects: Affects::Nothing,
                    });
                }
                match &writer[*w].body {
                    Body::Enum { symbols } => self.symbols(symbols, *r),
                    _ => self.fields(*w, *r),
                }
            }
            _ => {}
        }
    }

    fn symbols(&mut self, written: &[String], r: TypeId) {
        let reader = &self.resolver.reader[r];
        let Body::Enum { symbols } = &reader.body else { return };
        let known: HashSet<_> = symbols.iter().map(String::as_str).collect();
        let lacking: Vec<_> = written.iter().map(|symbol| !known.contains(symbol.as_str())).collect();
        let Some(first) = lacking.iter().position(|is_lacking| *is_lacking) else { return };
        let why = format!("the reader lacks the symbol {}", written[first]);
        let (hazard, read) = match reader.attributes.text("default").filter(|default| known.contains(default)) {
            // That is what a default is for, so it is reported only if records hold the symbol.
            Some(default) => {
                let remedy =
                    "keep the symbol, unless it is fine for readers to get the enum's default instead".to_owned();
                let hazard = Hazard { rule: rules::RECORDS_MISREAD, remedy, ..failure(why) };
                (hazard, ReadResult::Value(Json::String(default.to_owned())))
            }
            None => (failure(why.clone()), ReadResult::Fails(why)),
        };
        let probe = Some(Probe { written: Some(long(first as i64)), read });
        self.report(Hazard { probe, affects: Affects::Symbols(lacking), ..hazard });
    }

    fn no_branch(&mut self, w: &Type, union: &Type) {
        let Resolver { writer, reader, .. } = *self.resolver;
        let mut hazard = failure(format!("the reader's union has no branch for {}", writer.label(w)));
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
        let mut dropped = HashMap::new();
        for (index, (written, read)) in writer.fields(w).iter().zip(pairs).enumerate() {
            let Some(read) = read else {
                dropped.insert(written.name.as_str(), (index, written));
                continue;
            };
            let child = self.within(Some(PathStep::Field(index)), Some((&written.name, &read.name)), |this| {
                this.defaults(written, read);
                this.types(&written.ty, &read.ty)
            });
            self.set_child(index, child);
        }

        let aliased: Vec<_> =
            added.iter().map(|field| field.aliases.iter().find_map(|alias| dropped.remove(alias.as_str()))).collect();
        let mut by_type = HashMap::<_, ReplacedFields<'_>>::new();
        for (field, _) in added.iter().zip(&aliased).filter(|(_, aliased)| aliased.is_none()) {
            by_type.entry(signature(reader, &field.ty)).or_default().added.push(field);
        }
        for (index, field) in writer.fields(w).iter().enumerate() {
            if dropped.contains_key(field.name.as_str()) {
                by_type.entry(signature(writer, &field.ty)).or_default().dropped.push((index, field));
            }
        }
        let mut renames = HashMap::new();
        for replaced in by_type.values() {
            for (field, lost) in replaced.added.iter().zip(&replaced.dropped) {
                renames.insert(&field.name, (*lost, replaced));
            }
        }

        for (field, aliased) in added.into_iter().zip(aliased) {
            if let Some(lost) = aliased {
                self.lose_value(lost, field, ignored_alias(lost.1, field, writer[w].name.as_str()));
                continue;
            }
            if let Some((lost, replaced)) = renames.get(&field.name) {
                self.lose_value(*lost, field, probable_rename(replaced, self.direction));
            }
            if let Some(why) = self.resolver.unfillable(field) {
                let hazard = failure(format!("the writer lacks `{}`, {why}", field.name));
                self.within(None, Some((&field.name, &field.name)), |this| this.report(hazard));
            }
        }
    }

    /// Reports that the value of the writer's field `lost` does not reach the reader's `field`.
    fn lose_value(&mut self, (index, lost): (usize, &'a Field), field: &'a Field, hazard: Hazard) {
        let child = self.within(Some(PathStep::Field(index)), Some((&lost.name, &field.name)), |this| {
            this.add_node(|this| this.report(hazard))
        });
        self.set_child(index, child);
    }

    fn defaults(&mut self, written: &Field, read: &Field) {
        // `1` and `1.0` are the same default. Two integers are not compared as floats, which would round large ones.
        let is_same_number = |one: &Json, other: &Json| match (one, other) {
            (Json::Number(one), Json::Number(other)) => {
                format!("{one}{other}").contains(['.', 'e', 'E']) && one.parse::<f64>() == other.parse()
            }
            _ => false,
        };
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
                remedy: "keep the old default, unless every stored record has the field".to_owned(),
                probe: None,
                affects: Affects::Nothing,
            });
        }
    }

    fn within<T>(
        &mut self,
        step: Option<PathStep>,
        names: Option<(&'a str, &'a str)>,
        visit: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let steps = self.route.len();
        let depth = self.names.len();
        self.route.extend(step);
        self.names.extend(names);
        let result = visit(self);
        self.route.truncate(steps);
        self.names.truncate(depth);
        result
    }

    fn add_node(&mut self, visit: impl FnOnce(&mut Self)) -> usize {
        let parent = self.node;
        let node = self.hazards.nodes.len();
        self.hazards.nodes.push(HazardNode { hazards: Vec::new(), children: Vec::new() });
        self.node = node;
        visit(self);
        self.node = parent;
        node
    }

    fn set_child(&mut self, index: usize, child: usize) {
        let children = &mut self.hazards.nodes[self.node].children;
        children.resize(children.len().max(index + 1), None);
        children[index] = Some(child);
    }

    fn report(&mut self, hazard: Hazard) {
        let (writer, reader): (Vec<_>, Vec<_>) = self.names.iter().copied().unzip();
        self.hazards.nodes[self.node].hazards.push(self.hazards.found.len());
        self.hazards.found.push(LocatedHazard {
            hazard,
            route: self.route.clone(),
            reader_path: reader.join("."),
            writer_path: writer.join("."),
        });
    }
}

fn failure(why: String) -> Hazard {
    Hazard {
        rule: rules::READER_FAILS,
        message: why.clone(),
        remedy: "undo the change, or write the new version to another topic".to_owned(),
        probe: Some(Probe { written: None, read: ReadResult::Fails(why) }),
        affects: Affects::All,
    }
}
