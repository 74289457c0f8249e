//! The tree of questions that records of one kind go down. The chain runs for a node when a record first gets there.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::limits::Limits;

use super::outcome::{OutcomeSet, Writers};
use super::text::TextProgram;
use crate::config::matcher::Matcher;
use crate::config::usage::Usage;
use crate::draft::{Answer, Draft, KnownAnswers, PartSource, Question, Stop};
use crate::finding::FindingKind;
use crate::format::avro::scan::Scanner;
use crate::format::json::directed::DirectedScanner;
use crate::format::layout::{Layout, ScanMode};
use crate::format::marks::Marks;
use crate::{Chain, Converter, Error, Finding, Input, Outcome, Part, Record};

/// A field that names topics can have any number of values. To bound memory, a variant's whole tree is forgotten when a
/// fork has this many children.
const MAX_ROUTES: usize = 10_000;

/// What all variants of a plan share.
pub(super) struct PlanContext {
    pub chain: Chain,
    pub topic: String,
    pub inputs: [Input; 2],
    pub outcomes: OutcomeSet,
    pub usage: Usage,
}

/// The plan for records that agree in which parts are null and in their JSON shapes.
pub(super) struct Variant {
    pub signature: Vec<u8>,
    sources: [PartSource; 2],
    scanners: [PartScanner; 2],
    /// The revisions of the layouts that the scanners were made for.
    revisions: [Option<usize>; 2],
    /// A tree whose root is at 0.
    pub nodes: Vec<PlanNode>,
}

enum PartScanner {
    /// The part needs no scan here. That includes JSON that is read by its shape, which was scanned to find the
    /// variant.
    None,
    Avro(Box<Scanner>),
    AnyJson(Box<DirectedScanner>),
}

pub(super) enum PlanNode {
    /// Not built yet; holds the answers that lead here.
    Pending(Vec<(Question, Answer)>),
    /// Asks a question. The children, one for each answer, are adjacent and begin at this index.
    Ask(Question, usize),
    /// Tests a field's text. The child at this index is for no match, and the next for a match.
    Match(Box<TextTest>, usize),
    Route(Box<RouteFork>),
    /// Gives the record a timestamp, and goes on at this index.
    Stamp(Box<TextProgram>, usize),
    Emit(Arc<Outcome>, Writers),
    Drop,
    Refuse(Error),
}

pub(super) struct TextTest {
    program: TextProgram,
    matcher: Arc<Matcher>,
}

impl TextTest {
    /// `text` is a scratch buffer.
    pub fn holds(&self, record: &Record<'_>, marks: &[Marks; 2], text: &mut Vec<u8>) -> Result<bool, Error> {
        text.clear();
        if !self.program.run(record, marks, text)? {
            return Ok(false);
        }
        let part = self.program.origin;
        self.matcher.matches(&String::from_utf8_lossy(text)).map_err(|reason| Error::Record { part, reason })
    }
}

/// A question whose answer is any text. It gains a child for each new answer.
pub(super) struct RouteFork {
    pub question: Question,
    pub answers: Vec<(Question, Answer)>,
    program: TextProgram,
    children: HashMap<Vec<u8>, usize>,
}

impl RouteFork {
    pub fn child(&self, text: Option<String>) -> PlanNode {
        PlanNode::Pending([&self.answers[..], &[(self.question.clone(), Answer::Text(text))]].concat())
    }
}

impl Variant {
    pub fn new(signature: Vec<u8>, sources: [PartSource; 2]) -> Self {
        Self {
            signature,
            sources,
            scanners: [PartScanner::None, PartScanner::None],
            revisions: [None; 2],
            nodes: vec![PlanNode::Pending(Vec::new())],
        }
    }

    /// Builds a new scanner for each layout that has gained slots since its scanner was built.
    pub fn renew_scanners(&mut self, limits: &Limits) {
        for part in Part::BOTH {
            let PartSource::Structured(layout) = &self.sources[part] else { continue };
            if self.revisions[part].replace(layout.revision()) != Some(layout.revision()) {
                self.scanners[part] = match layout.scan_mode {
                    ScanMode::Avro => PartScanner::Avro(Scanner::new(layout, limits).into()),
                    ScanMode::AnyJson => PartScanner::AnyJson(DirectedScanner::new(layout, limits).into()),
                    ScanMode::JsonShape => PartScanner::None,
                };
            }
        }
    }

    /// Scans the key and the value, and returns their lengths if they are Avro. If `whole` is set, bytes after an Avro
    /// datum are an error.
    #[inline(always)]
    pub fn scan(&self, record: &Record<'_>, whole: bool, marks: &mut [Marks; 2]) -> Result<[usize; 2], Error> {
        let mut lengths = [0; 2];
        for part in Part::BOTH {
            let Some(datum) = record.part(part) else { continue };
            let bad = |reason| Error::Record { part, reason };
            match &self.scanners[part] {
                PartScanner::None => {}
                PartScanner::AnyJson(scanner) => scanner.scan(datum, &mut marks[part]).map_err(bad)?,
                PartScanner::Avro(scanner) => {
                    let scanned = scanner.scan(datum, &mut marks[part]);
                    lengths[part] = scanned.map_err(|malformed| bad(scanner.describe(&malformed)))?;
                    // Java ignores trailing bytes. They suggest a wrong schema, and dropping them would lose data.
                    let surplus = datum.len() - lengths[part];
                    if whole && surplus > 0 {
                        return Err(bad(trailing_bytes(surplus)));
                    }
                }
            }
        }
        Ok(lengths)
    }

    pub fn answer(&self, question: &Question, record: &Record<'_>, marks: &[Marks; 2]) -> usize {
        match question {
            Question::HasHeader(name) => record.headers().iter().any(|(header, _)| header == name).into(),
            Question::Branch(part, slot) => marks[*part].get(self.layout(*part).taken(*slot)),
            Question::Has(meta) => record.meta(*meta).is_some().into(),
            Question::Route(..) | Question::Matches(..) | Question::Timestamp(_) => 0,
        }
    }

    /// The node that this record goes to from the fork at `at`.
    pub fn route(
        &mut self,
        at: usize,
        record: &Record<'_>,
        marks: &[Marks; 2],
        text: &mut Vec<u8>,
        outcomes: &mut OutcomeSet,
    ) -> Result<usize, Error> {
        let new = self.nodes.len();
        let PlanNode::Route(fork) = &mut self.nodes[at] else { return Ok(at) };
        text.clear();
        fork.program.run(record, marks, text)?;
        if let Some(known) = fork.children.get(text) {
            return Ok(*known);
        }
        if fork.children.len() == MAX_ROUTES {
            // The limit bounds memory, and is no fault of this record, which starts again from the root.
            self.nodes = vec![PlanNode::Pending(Vec::new())];
            outcomes.forget();
            return Ok(0);
        }
        fork.children.insert(text.clone(), new);
        let child = fork.child(Some(String::from_utf8_lossy(text).into_owned()).filter(|name| !name.trim().is_empty()));
        self.nodes.push(child);
        Ok(new)
    }

    /// Runs the chain for a pending node.
    pub fn build(&mut self, at: usize, context: &mut PlanContext) {
        let PlanNode::Pending(answers) = std::mem::replace(&mut self.nodes[at], PlanNode::Drop) else { return };
        let mut draft = Draft::new(&context.topic, &mut self.sources, KnownAnswers(&answers));
        let result = context.chain.apply(&mut draft).and_then(|()| Outcome::of(&mut draft, &context.chain));
        context.usage.merge(&draft.usage);
        self.nodes[at] = match result {
            Ok((outcome, writers)) => PlanNode::Emit(context.outcomes.intern(outcome), writers),
            Err(Stop::Drop) => PlanNode::Drop,
            Err(Stop::Refuse(findings)) => PlanNode::Refuse(context.attribute_failure(findings, &self.sources)),
            Err(Stop::Reject(part, reason)) => PlanNode::Refuse(Error::Record { part, reason }),
            Err(Stop::Ask(Question::Route(text, example))) => {
                let program = TextProgram::new(&text, self.sources[text.origin].layout());
                PlanNode::Route(Box::new(RouteFork {
                    question: Question::Route(text, example),
                    answers,
                    program,
                    children: HashMap::default(),
                }))
            }
            Err(Stop::Ask(question)) => {
                let count = match &question {
                    Question::Branch(part, slot) => self.layout(*part)[*slot].ty.branches().len(),
                    Question::Timestamp(_) => 1,
                    _ => 2,
                };
                let first = self.nodes.len();
                self.nodes.extend((0..count).map(|answer| {
                    PlanNode::Pending([&answers[..], &[(question.clone(), Answer::Index(answer))]].concat())
                }));
                match question {
                    Question::Matches(text, matcher) => {
                        let program = TextProgram::new(&text, self.sources[text.origin].layout());
                        PlanNode::Match(Box::new(TextTest { program, matcher }), first)
                    }
                    Question::Timestamp(text) => {
                        PlanNode::Stamp(TextProgram::new(&text, self.sources[text.origin].layout()).into(), first)
                    }
                    other => PlanNode::Ask(other, first),
                }
            }
        };
    }

    pub fn layout(&self, part: Part) -> &Layout {
        match &self.sources[part] {
            PartSource::Structured(layout) => layout,
            _ => unreachable!("a question about a slot comes from a structured input"),
        }
    }
}

#[cold]
fn trailing_bytes(count: usize) -> String {
    let bytes = if count == 1 { "1 byte is".to_owned() } else { format!("{count} bytes are") };
    format!("does not fit its schema: {bytes} left over after the end of the Avro data")
}

impl PlanContext {
    pub fn new(chain: Chain, topic: &str, inputs: [Input; 2]) -> Self {
        Self { chain, topic: topic.to_owned(), inputs, outcomes: OutcomeSet::default(), usage: Usage::default() }
    }

    /// Whether each shape of the part's documents gets a variant of its own.
    pub fn reads_by_shape(&self, part: Part) -> bool {
        self.is_json(part) && !self.chain.reads_any_json(part)
    }

    /// Whether the part is JSON that brings its schema in an envelope.
    fn has_own_schema(&self, part: Part, sources: &[PartSource; 2]) -> bool {
        self.is_json(part)
            && matches!(&sources[part], PartSource::Structured(layout) if layout.scan_mode == ScanMode::Avro)
    }

    fn is_json(&self, part: Part) -> bool {
        matches!(self.inputs[part], Input::Json | Input::Converter(Converter::Json(..)))
    }

    /// Decides whether findings are the fault of a schema or of one record. A JSON document's shape, and the schema in
    /// its envelope, belong to that record alone.
    fn attribute_failure(&self, findings: Vec<Finding>, sources: &[PartSource; 2]) -> Error {
        let errors = findings.iter().filter(|finding| finding.is_error());
        match errors.filter(|error| !error.is(FindingKind::UnusableSchema)).find_map(Finding::part) {
            Some(part) if self.reads_by_shape(part) || self.has_own_schema(part, sources) => {
                Error::Record { part, reason: format!("cannot be rewritten: {}", Finding::join(&findings)) }
            }
            _ => Error::Schema(findings),
        }
    }
}
