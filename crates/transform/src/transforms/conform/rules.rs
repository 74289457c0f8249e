//! The options that say where fields come from, and which may be dropped.

use std::collections::BTreeMap;
use std::ops::Bound;

use reschema_schema_model::graph::{Body, Graph, Kind, Primitive, Type};

use super::constants::constant;
use crate::config::path::{Brackets, Path, Segment, count_items};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, FamilyOption, Options, split_list, suggestion};

/// In `symbols`, every name that is not listed; in `drop`, every field.
pub(super) const ANY: &str = "*";

pub(super) struct MappingRules {
    pub alias: String,
    /// The rules, by the path of their output field.
    by_path: BTreeMap<Path, MappingRule>,
    /// The items of `drop`, as the user wrote them.
    pub drop_list: Vec<String>,
    /// The fields that `drop` lists by name.
    pub dropped: Vec<SourcePath>,
    /// The records that `drop` lists with `*`, in which any unused field may be dropped.
    drop_wildcards: Vec<Path>,
    /// Every path of the input that a `from` names, in order.
    sources: Vec<Path>,
    /// The item of each [`SourcePath`].
    pub config_items: Vec<ConfigItem>,
}

/// What the options say of one output field.
#[derive(Default)]
pub(super) struct MappingRule {
    /// One of the job keys that name the field, for errors.
    key: String,
    /// The input fields that can fill it. There may be several, as versions of the input may differ.
    pub from: Vec<SourcePath>,
    pub value: Option<OptionValue<String>>,
    pub symbols: Option<OptionValue<Vec<SymbolRename>>>,
}

/// One `old:new` of a `symbols` option.
pub(super) struct SymbolRename {
    pub old: String,
    pub new: String,
}

/// A path of the input that an option names.
pub(super) struct SourcePath {
    pub path: Path,
    pub item: ConfigItem,
}

/// The value of an option, with its job key for errors.
pub(super) struct OptionValue<T> {
    key: String,
    pub value: T,
}

impl MappingRules {
    pub fn new(options: &mut Options) -> Result<Self, ConfigError> {
        let mut rules = Self {
            alias: options.alias().to_owned(),
            by_path: BTreeMap::new(),
            drop_list: options.list("drop"),
            dropped: Vec::new(),
            drop_wildcards: Vec::new(),
            sources: Vec::new(),
            config_items: Vec::new(),
        };
        for text in &rules.drop_list {
            let mut path = parse(text, &options.key("drop"))?;
            match path.0.pop_if(|last| last.name() == Some(ANY)) {
                Some(_) => rules.drop_wildcards.push(path),
                None => {
                    let item = unknown_field(&options.key("drop"), text);
                    rules.config_items.push(item.clone());
                    rules.dropped.push(SourcePath { path, item });
                }
            }
        }
        for option in options.family("from.<path>") {
            rules.add_sources(&option)?;
        }
        rules.sources.sort();
        for FamilyOption { key, rest, value } in options.family("value.<path>") {
            rules.rule_mut(&rest, &key)?.value = Some(OptionValue { key: key.clone(), value });
        }
        for FamilyOption { key, rest, value } in options.family("symbols.<path>") {
            let value = symbol_renames(&value).map_err(|why| ConfigError::new(&key, why))?;
            rules.rule_mut(&rest, &key)?.symbols = Some(OptionValue { key: key.clone(), value });
        }
        Ok(rules)
    }

    fn add_sources(&mut self, FamilyOption { key, rest, value }: &FamilyOption) -> Result<(), ConfigError> {
        let texts = split_list(value);
        if texts.is_empty() {
            return Err(ConfigError::new(
                key,
                "this option must name an input field, or `.` for the whole key or value",
            ));
        }
        let output = output_path(rest, key)?;
        for text in texts {
            let path = if text == "." { Path::default() } else { parse(&text, key)? };
            if count_items(&path.0) > count_items(&output.0) {
                let why = format!(
                    "`{text}` has many values for each `{output}`; give both paths a `[]` for each array or map"
                );
                return Err(ConfigError::new(key, why));
            }
            let mut item = unknown_field(key, &text);
            // Without `*` in `drop`, a misspelt name shows anyway, as the field that was meant is reported as unused.
            if !self.drop_wildcards.is_empty() {
                item = item.for_needed_field();
            }
            self.sources.push(path.clone());
            self.config_items.push(item.clone());
            self.rule_mut(rest, key)?.from.push(SourcePath { path, item });
        }
        Ok(())
    }

    fn rule_mut(&mut self, path: &str, key: &str) -> Result<&mut MappingRule, ConfigError> {
        let path = output_path(path, key)?;
        Ok(self.by_path.entry(path).or_insert_with(|| MappingRule { key: key.to_owned(), ..MappingRule::default() }))
    }

    pub fn key(&self, option: &str) -> String {
        format!("transforms.{}.{option}", self.alias)
    }

    pub fn at(&self, path: &Path) -> Option<&MappingRule> {
        self.by_path.get(path)
    }

    /// The rules for what lies inside an output field.
    pub fn inside<'a>(&'a self, path: &Path) -> impl Iterator<Item = (&'a Path, &'a MappingRule)> {
        let later = self.by_path.range((Bound::Excluded(path), Bound::Unbounded));
        later.take_while(|(other, _)| other.is_inside(path))
    }

    /// Whether a `from` names this input field, or something inside it.
    pub fn draws_on(&self, path: &Path) -> bool {
        self.sources_from(path).next().is_some()
    }

    pub fn is_source(&self, path: &Path) -> bool {
        self.sources.binary_search(path).is_ok()
    }

    /// The fields of an input record that `from` or `drop` names, or goes through.
    pub fn names_inside<'a>(&'a self, record: &'a Path) -> impl Iterator<Item = &'a Segment> {
        self.sources_from(record)
            .chain(self.dropped_paths())
            .chain(&self.drop_wildcards)
            .filter_map(|path| path.after(record)?.first())
    }

    fn sources_from<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let first = self.sources.partition_point(|source| source < path);
        self.sources[first..].iter().take_while(|source| source.after(path).is_some())
    }

    fn dropped_paths(&self) -> impl Iterator<Item = &Path> {
        self.dropped.iter().map(|dropped| &dropped.path)
    }

    /// Whether `drop` lists this very field. It then does not fill an output field of its name.
    pub fn drops(&self, path: &Path) -> bool {
        self.dropped_paths().any(|dropped| dropped == path)
    }

    pub fn may_drop(&self, path: &Path) -> bool {
        self.dropped_paths().any(|dropped| path.after(dropped).is_some())
            || self.drop_wildcards.iter().any(|record| path.is_inside(record))
    }

    pub fn may_drop_all_inside(&self, path: &Path) -> bool {
        self.dropped_paths().chain(&self.drop_wildcards).any(|dropped| path.after(dropped).is_some())
    }

    pub fn are_lossless(&self) -> bool {
        self.drop_list.is_empty() && self.by_path.values().all(|rule| rule.symbols.is_none())
    }

    /// Refuses rules that do not fit the given schema.
    pub fn check(&self, graph: &Graph) -> Result<(), ConfigError> {
        for (path, rule) in &self.by_path {
            let types = types_at(graph, path).map_err(|why| ConfigError::new(&rule.key, why))?;
            if let Some(OptionValue { key, value }) = &rule.value
                && !types.iter().any(|ty| constant(graph, ty, value).is_some())
            {
                let ty = crate::convert::describe(graph, types[0]);
                return Err(ConfigError::new(key, format!("`{value}` is not a valid value of the field's type, {ty}")));
            }
            if let Some(OptionValue { key, value }) = &rule.symbols {
                check_symbols(graph, &types, value).map_err(|why| ConfigError::new(key, why))?;
            }
        }
        Ok(())
    }
}

fn parse(text: &str, key: &str) -> Result<Path, ConfigError> {
    Path::parse(text, Brackets::Items).map_err(|why| ConfigError::new(key, why))
}

/// Parses the path in an option's key. An empty path, as in `symbols.` or `from.`, is the root.
fn output_path(text: &str, key: &str) -> Result<Path, ConfigError> {
    if text.is_empty() { Ok(Path::default()) } else { parse(text, key) }
}

fn unknown_field(key: &str, path: &str) -> ConfigItem {
    ConfigItem::new(key.to_owned(), format!("names `{path}`, which no record has"))
}

/// Parses a list of `old:new`. It splits at the last colon, as old text may contain one and an enum's symbol cannot.
fn symbol_renames(list: &str) -> Result<Vec<SymbolRename>, String> {
    let mut renames = Vec::<SymbolRename>::new();
    for item in split_list(list) {
        let (old, new) = item.rsplit_once(':').ok_or_else(|| format!("`{item}` is not of the form old:new"))?;
        if renames.iter().any(|known| known.old == old.trim()) {
            return Err(format!("`{}` is mapped twice", old.trim()));
        }
        renames.push(SymbolRename { old: old.trim().to_owned(), new: new.trim().to_owned() });
    }
    if renames.is_empty() { Err("this option must list at least one old:new".to_owned()) } else { Ok(renames) }
}

/// The types at a path of the given schema. There are several if the path goes through a union of records.
fn types_at<'a>(graph: &'a Graph, path: &Path) -> Result<Vec<&'a Type>, String> {
    let mut types = vec![&graph.root];
    for (depth, segment) in path.0.iter().enumerate() {
        let branches = types.iter().flat_map(|ty| ty.branches());
        let fields = branches.clone().filter_map(|branch| graph.record(branch)).flat_map(|(_, fields)| fields.iter());
        let mut inner: Vec<_> = match segment {
            Segment::Items => branches.clone().flat_map(Type::children).collect(),
            Segment::Field(name) => fields.clone().filter(|field| field.name == *name).map(|field| &field.ty).collect(),
        };
        if inner.is_empty() {
            let outer = Path(path.0[..depth].to_vec());
            let hint = match segment {
                Segment::Items => format!(": `{outer}` is neither an array nor a map"),
                _ if branches.flat_map(Type::children).next().is_some() => format!("; write `{outer}[]` for the items"),
                Segment::Field(name) => suggestion(name, fields.map(|field| field.name.as_str())),
            };
            return Err(format!("the given schema has no `{}`{hint}", outer.join(segment.clone())));
        }
        inner.dedup();
        types = inner;
    }
    Ok(types)
}

fn check_symbols(graph: &Graph, types: &[&Type], renames: &[SymbolRename]) -> Result<(), String> {
    let mut symbols = Vec::new();
    for branch in types.iter().flat_map(|ty| ty.branches()) {
        match graph.definition(branch).map(|definition| &definition.body) {
            Some(Body::Enum { symbols: own }) => symbols.extend(own.iter().map(String::as_str)),
            _ if branch.kind == Kind::Primitive(Primitive::String) => return Ok(()),
            _ => {}
        }
    }
    if symbols.is_empty() {
        return Err("the field is neither an enum nor a string in the given schema".to_owned());
    }
    match renames.iter().find(|rename| !symbols.contains(&rename.new.as_str())) {
        Some(SymbolRename { new, .. }) => Err(format!("the enum has no symbol `{new}`{}", suggestion(new, symbols))),
        None => Ok(()),
    }
}
