//! The tree of questions that records of one kind go down. The chain runs for a node when a record first gets there.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::limits::Limits;

use super::outcome::{OutcomeSet, Writers};
use super::text::TextProgram;
use crate::config::matcher::Matcher;
use crate::config::usage::Usage;
use crate::draft::{Answer, Answers, Draft, Question, Source, Stop};
use crate::finding::FindingKind;
use crate::format::avro::scan::Scanner;
use crate::format::json::directed::DirectedScanner;
use crate::format::layout::{Layout, Reading};
use crate::format::marks::Marks;
use crate::{Chain, Converter, Error, Finding, Input, Outcome, Part, Record};

/// Data that names topics has no end of names either. When a fork has this many children, its whole tree is forgotten.
const MAX_ROUTES: usize = 10_000;
/// What the variants share.
pub(super) struct SharedState {
    pub chain: Chain,
    pub topic: String,
    pub inputs: [Input; 2],
    pub outcomes: OutcomeSet,
    pub usage: Usage,
}

/// The plan for records that agree in which parts are null and in their JSON shapes.
pub(super) struct Variant {
    pub signature: Vec<u8>,
    sources: [Source; 2],
    scanners: [PartScanner; 2],
    /// The revisions of the layouts that the scanners were made for.
    revisions: [Option<usize>; 2],
    /// A tree whose root is at 0.
    pub nodes: Vec<Node>,
}

enum PartScanner {
    /// Also for JSON that is read by its shape, which has been scanned to find the variant.
    None,
    Avro(Box<Scanner>),
    AnyJson(Box<DirectedScanner>),
}

pub(super) enum Node {
    /// Not built yet; holds the answers that lead here.
    Pending(Vec<(Question, Answer)>),
    /// Its children lie side by side from this index, one for each answer.
    Ask(Question, usize),
    /// The same for a predicate on a field's text.
    Match(Box<TextTest>, usize),
    Route(Box<Fork>),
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
    /// `text` is only a buffer.
    pub fn holds(&self, record: &Record<'_>, marks: &[Marks; 2], text: &mut Vec<u8>) -> Result<bool, Error> {
        text.clear();
        if !self.program.run(record, marks, text)? {
            return Ok(false);
        }
        let part = self.program.origin;
        self.matcher.matches(&String::from_utf8_lossy(text)).map_err(|reason| Error::Record { part, reason })
    }
}

/// A question with no end of answers. It gains a child for each that comes.
pub(super) struct Fork {
    pub question: Question,
    pub answers: Vec<(Question, Answer)>,
    program: TextProgram,
    children: HashMap<Vec<u8>, usize>,
}

impl Fork {
    pub fn child(&self, text: Option<String>) -> Node {
        Node::Pending([&self.answers[..], &[(self.question.clone(), Answer::Text(text))]].concat())
    }
}

impl Variant {
    pub fn new(signature: Vec<u8>, sources: [Source; 2]) -> Self {
        Self {
            signature,
            sources,
            scanners: [PartScanner::None, PartScanner::None],
            revisions: [None; 2],
            nodes: vec![Node::Pending(Vec::new())],
        }
    }

    pub fn renew_scanners(&mut self, limits: &Limits) {
        for part in Part::BOTH {
            let Source::Structured(layout) = &self.sources[part] else { continue };
            if self.revisions[part].replace(layout.revision()) != Some(layout.revision()) {
                self.scanners[part] = match layout.reading {
                    Reading::Avro => PartScanner::Avro(Scanner::new(layout, limits).into()),
                    Reading::AnyJson => PartScanner::AnyJson(DirectedScanner::new(layout, limits).into()),
                    Reading::JsonShape => PartScanner::None,
                };
            }
        }
    }

    /// Returns the lengths of the Avro datums. With `whole`, nothing may follow them.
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
                    lengths[part] = scanned.map_err(|fault| bad(scanner.describe(&fault)))?;
                    // Java passes over such bytes. They point to a wrong schema, and to drop them is to lose data.
                    let surplus = datum.len() - lengths[part];
                    if whole && surplus > 0 {
                        return Err(bad(format!("does not fit its schema: {surplus} bytes follow the datum")));
                    }
                }
            }
        }
        Ok(lengths)
    }

    pub fn answer(&self, question: &Question, record: &Record<'_>, marks: &[Marks; 2]) -> usize {
        match question {
            Question::HasHeader(name) => record.headers().iter().any(|(it, _)| it == name).into(),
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
        let Node::Route(fork) = &mut self.nodes[at] else { return Ok(at) };
        text.clear();
        fork.program.run(record, marks, text)?;
        if let Some(known) = fork.children.get(text) {
            return Ok(*known);
        }
        if fork.children.len() == MAX_ROUTES {
            // The limit bounds memory, and is no fault of this record, which starts again from the root.
            self.nodes = vec![Node::Pending(Vec::new())];
            outcomes.forget();
            return Ok(0);
        }
        fork.children.insert(text.clone(), new);
        let child = fork.child(Some(String::from_utf8_lossy(text).into_owned()).filter(|it| !it.trim().is_empty()));
        self.nodes.push(child);
        Ok(new)
    }

    /// Runs the chain for a pending node.
    pub fn build(&mut self, at: usize, shared: &mut SharedState) {
        let Node::Pending(answers) = std::mem::replace(&mut self.nodes[at], Node::Drop) else { return };
        let mut draft = Draft::new(&shared.topic, &mut self.sources, Answers(&answers));
        let result = shared.chain.apply(&mut draft).and_then(|()| Outcome::of(&mut draft, &shared.chain));
        shared.usage.merge(&draft.usage);
        self.nodes[at] = match result {
            Ok((outcome, writers)) => Node::Emit(shared.outcomes.intern(outcome), writers),
            Err(Stop::Drop) => Node::Drop,
            Err(Stop::Refuse(findings)) => Node::Refuse(shared.attribute_failure(findings, &self.sources)),
            Err(Stop::Reject(part, reason)) => Node::Refuse(Error::Record { part, reason }),
            Err(Stop::Ask(Question::Route(text, example))) => {
                let program = TextProgram::new(&text, self.sources[text.origin].layout());
                Node::Route(Box::new(Fork {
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
                    Node::Pending([&answers[..], &[(question.clone(), Answer::Index(answer))]].concat())
                }));
                match question {
                    Question::Matches(text, matcher) => {
                        let program = TextProgram::new(&text, self.sources[text.origin].layout());
                        Node::Match(Box::new(TextTest { program, matcher }), first)
                    }
                    Question::Timestamp(text) => {
                        Node::Stamp(TextProgram::new(&text, self.sources[text.origin].layout()).into(), first)
                    }
                    other => Node::Ask(other, first),
                }
            }
        };
    }

    pub fn layout(&self, part: Part) -> &Layout {
        match &self.sources[part] {
            Source::Structured(layout) => layout,
            _ => unreachable!("a question about a slot comes from a structured input"),
        }
    }
}

impl SharedState {
    pub fn new(chain: Chain, topic: &str, inputs: [Input; 2]) -> Self {
        Self { chain, topic: topic.to_owned(), inputs, outcomes: OutcomeSet::default(), usage: Usage::default() }
    }

    /// Whether each shape of the part's documents gets a variant of its own.
    pub fn reads_by_shape(&self, part: Part) -> bool {
        self.is_json(part) && !self.chain.reads_any_json(part)
    }

    fn has_own_schema(&self, part: Part, sources: &[Source; 2]) -> bool {
        self.is_json(part) && matches!(&sources[part], Source::Structured(layout) if layout.reading == Reading::Avro)
    }

    fn is_json(&self, part: Part) -> bool {
        matches!(self.inputs[part], Input::Json | Input::Converter(Converter::Json(..)))
    }

    /// The shape of a document, or the schema in its envelope, is its own: the fault lies with the record.
    fn attribute_failure(&self, findings: Vec<Finding>, sources: &[Source; 2]) -> Error {
        match findings.iter().filter(|it| it.is_error() && !it.is(FindingKind::UnusableSchema)).find_map(Finding::part)
        {
            Some(part) if self.reads_by_shape(part) || self.has_own_schema(part, sources) => {
                Error::Record { part, reason: format!("cannot be rewritten: {}", Finding::join(&findings)) }
            }
            _ => Error::Schema(findings),
        }
    }
}
