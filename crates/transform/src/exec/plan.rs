//! Runs a chain on records. The chain itself runs once for each kind of record, on a draft; what it
//! decided is kept as a tree of questions with programs at its leaves.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::limits::Limit;

use super::outcome::{OutcomeSet, Writers};
use super::text::TextProgram;
use crate::config::usage::Usage;
use crate::draft::{Answer, Answers, Draft, Question, Source, Stop};
use crate::finding::FindingKind;
use crate::format::avro::scan::Scanner;
use crate::format::json;
use crate::format::layout::Layout;
use crate::{Chain, Error, Finding, Format, Input, Outcome, Part, Record, Rewritten};

/// JSON that uses data as keys has no end of shapes. When their total size passes this, all are
/// forgotten; what is kept for a shape is some hundred times its size.
const MAX_SHAPE_BYTES: usize = 128 << 10;
/// Data that names topics has no end of names either. When a fork has this many children, its whole tree is forgotten.
const MAX_ROUTES: usize = 10_000;
/// The most branches that [`Plan::outcomes`] walks.
const MAX_BRANCHES: usize = 4096;

/// A chain, compiled for one topic and one pair of schemas.
pub struct Plan {
    shared: SharedState,
    variants: Vec<Variant>,
    by_signature: HashMap<Vec<u8>, usize>,
    shape_bytes: usize,
    /// The variant of the last record, which the next most often shares.
    last: usize,
    /// Which of its parts were there, if that alone decides the variant, as it does without JSON.
    last_parts: Option<[bool; 2]>,
    signature: Vec<u8>,
    marks: [Vec<usize>; 2],
}

/// What a plan does to every kind of record, found without a record.
pub struct Exploration {
    /// As from [`Plan::outcomes`].
    pub outcomes: Result<Vec<Outcome>, Vec<Finding>>,
    /// What the chain matched, also where it then dropped or refused the record.
    pub usage: Usage,
}

/// What the variants share.
struct SharedState {
    chain: Chain,
    topic: String,
    inputs: [Input; 2],
    outcomes: OutcomeSet,
    usage: Usage,
}

/// The plan for records that agree in which parts are null and in their JSON shapes.
struct Variant {
    signature: Vec<u8>,
    sources: [Source; 2],
    scanners: [Option<Scanner>; 2],
    /// A tree whose root is at 0.
    nodes: Vec<Node>,
}

enum Node {
    /// Not built yet; holds the answers that lead here.
    Pending(Vec<(Question, Answer)>),
    /// Its children lie side by side from this index, one for each answer.
    Ask(Question, usize),
    Route(Box<Fork>),
    Emit(Arc<Outcome>, Writers),
    Drop,
    Refuse(Error),
}

/// A question with no end of answers. It gains a child for each that comes.
struct Fork {
    question: Question,
    answers: Vec<(Question, Answer)>,
    program: TextProgram,
    children: HashMap<Vec<u8>, usize>,
}

impl Fork {
    fn child(&self, text: Option<String>) -> Node {
        Node::Pending([&self.answers[..], &[(self.question.clone(), Answer::Text(text))]].concat())
    }
}

impl Chain {
    /// Prepares to rewrite records of one topic that share their schemas.
    pub fn plan(&self, topic: &str, key: Input, value: Input) -> Plan {
        Plan::new(self.clone(), topic, [key, value])
    }
}

impl Plan {
    fn new(chain: Chain, topic: &str, inputs: [Input; 2]) -> Self {
        Self {
            shared: SharedState {
                chain,
                topic: topic.to_owned(),
                inputs,
                outcomes: OutcomeSet::default(),
                usage: Usage::default(),
            },
            variants: Vec::new(),
            by_signature: HashMap::default(),
            shape_bytes: 0,
            last: 0,
            last_parts: None,
            signature: Vec::new(),
            marks: Default::default(),
        }
    }

    /// Checks a record and decides what becomes of it; `None` if the chain drops it.
    /// Once a record of its kind has been seen, this allocates nothing.
    pub fn apply<'a>(&'a mut self, record: Record<'a>) -> Result<Option<Rewritten<'a>>, Error> {
        self.decide(record, true).map(|(rewritten, _)| rewritten)
    }

    /// Like [`apply`](Self::apply), for Avro datums that lie end to end, as in a container file:
    /// takes the first of `stream` as `part` of a record whose other part is empty, and moves
    /// `stream` past it.
    #[doc(hidden)]
    pub fn apply_next<'a, 's: 'a>(
        &'a mut self,
        part: Part,
        stream: &mut &'s [u8],
    ) -> Result<Option<Rewritten<'a>>, Error> {
        let [key, value] = Part::BOTH.map(|it| Some(if it == part { *stream } else { &[] }));
        let (rewritten, lengths) = self.decide(Record::new(key, value), false)?;
        *stream = &stream[lengths[part]..];
        Ok(rewritten)
    }

    /// Every way in which a record can leave the chain, if it has just the parts in `present`.
    /// JSON has no shape before there is a record, so steps that read it are taken on trust.
    pub fn outcomes(&self, present: &[Part]) -> Result<Vec<Outcome>, Vec<Finding>> {
        self.explore(present, None).outcomes
    }

    /// Like [`outcomes`](Self::outcomes). Where data names the topic, it names it as it did in `model`.
    #[doc(hidden)]
    pub fn explore(&self, present: &[Part], model: Option<&Outcome>) -> Exploration {
        let SharedState { chain, topic, inputs, .. } = &self.shared;
        let mut shared = Self::new(chain.clone(), topic, inputs.clone()).shared;
        let sources = Part::BOTH.map(|part| if present.contains(&part) { inputs[part].source() } else { Source::Null });
        let mut variant = Variant::new(Vec::new(), sources);
        let mut findings = Vec::new();
        let mut next = 0;
        while next < variant.nodes.len() {
            if next == MAX_BRANCHES {
                let message = format!("the chain has more than {MAX_BRANCHES} branches that depend on data");
                findings = vec![Finding::error("limit-exceeded", message, "use fewer predicates on headers")];
                break;
            }
            variant.build(next, &mut shared);
            if let Node::Route(fork) = &variant.nodes[next]
                && let Question::Route(_, example) = &fork.question
            {
                let seen = model.and_then(|it| it.routing.get(Answers(&fork.answers).routing().len()));
                variant.nodes.push(fork.child(seen.cloned().unwrap_or(Some(example.clone()))));
            }
            if let Node::Refuse(Error::Schema(found)) = &variant.nodes[next] {
                let new: Vec<_> = found.iter().filter(|it| !findings.contains(*it)).cloned().collect();
                findings.extend(new);
            }
            next += 1;
        }
        drop(variant);
        let outcomes = if findings.is_empty() { Ok(shared.outcomes.into_vec()) } else { Err(findings) };
        Exploration { outcomes, usage: shared.usage }
    }

    /// What the chain has matched for the records that the plan has been applied to.
    #[doc(hidden)]
    pub fn usage(&self) -> &Usage {
        &self.shared.usage
    }

    fn decide<'a>(&'a mut self, record: Record<'a>, whole: bool) -> Result<(Option<Rewritten<'a>>, [usize; 2]), Error> {
        self.select_variant(&record)?;
        let variant = &mut self.variants[self.last];
        let mut lengths = variant.scan(&record, whole, &mut self.marks)?;
        let mut at = 0;
        loop {
            match &variant.nodes[at] {
                Node::Ask(question, first) => at = first + variant.answer(question, &record, &self.marks),
                Node::Route(_) => {
                    at = variant.route(at, &record, &self.marks, &mut self.signature, &mut self.shared.outcomes)?
                }
                Node::Pending(_) => {
                    variant.build(at, &mut self.shared);
                    // The new branch may have opened slots that the last scan did not mark.
                    variant.renew_scanners(self.shared.chain.limits.datum_depth);
                    lengths = variant.scan(&record, whole, &mut self.marks)?;
                }
                _ => break,
            }
        }
        match &variant.nodes[at] {
            Node::Emit(outcome, writers) => {
                Ok((Some(Rewritten { outcome, writers, record, marks: &self.marks }), lengths))
            }
            Node::Refuse(error) => Err(error.clone()),
            _ => Ok((None, lengths)),
        }
    }

    /// Points `last` at the record's variant. JSON is scanned here, as that yields its shape.
    fn select_variant(&mut self, record: &Record<'_>) -> Result<(), Error> {
        let parts = Part::BOTH.map(|part| record.part(part).is_some());
        if self.last_parts == Some(parts) {
            return Ok(());
        }
        if self.shared.inputs.iter().all(|input| matches!(input, Input::Avro(_) | Input::Bytes)) {
            self.last_parts = Some(parts);
        }
        self.signature.clear();
        let mut shapes = [None, None];
        for part in Part::BOTH {
            self.signature.push(record.part(part).is_some().into());
            if let (Input::Json, Some(document)) = (&self.shared.inputs[part], record.part(part)) {
                let start = self.signature.len();
                json::scan::scan(
                    document,
                    &self.shared.chain.limits.json_depth,
                    &mut self.signature,
                    &mut self.marks[part],
                )
                .map_err(|reason| Error::Record { part, reason })?;
                shapes[part] = Some(start..self.signature.len());
            }
        }
        if self.variants.get(self.last).is_some_and(|variant| variant.signature == self.signature) {
            return Ok(());
        }
        if let Some(known) = self.by_signature.get(&self.signature) {
            self.last = *known;
            return Ok(());
        }
        let [key, value] = Part::BOTH.map(|part| match (shapes[part].clone(), record.part(part)) {
            (Some(shape), _) => json::shape::layout(&self.signature[shape])
                .map(|layout| Source::Structured(Format::Json, layout))
                .map_err(|reason| Error::Record { part, reason }),
            // To take the steps on trust here would let a field that is to be masked through.
            (None, Some(_)) if matches!(self.shared.inputs[part], Input::Unknown) => {
                let message = format!("the plan was made for a {part} of unknown shape");
                let finding = Finding::of_kind(FindingKind::WrongFormat, message, "make a plan for its format");
                Err(Error::Schema(vec![finding.about(part)]))
            }
            (None, Some(_)) => Ok(self.shared.inputs[part].source()),
            (None, None) => Ok(Source::Null),
        });
        self.add_variant(Variant::new(self.signature.clone(), [key?, value?]));
        Ok(())
    }

    fn add_variant(&mut self, variant: Variant) {
        if self.shape_bytes > MAX_SHAPE_BYTES {
            self.variants.clear();
            self.by_signature.clear();
            self.shape_bytes = 0;
        }
        self.shape_bytes += variant.signature.len();
        self.last = self.variants.len();
        self.by_signature.insert(variant.signature.clone(), self.last);
        self.variants.push(variant);
    }
}

impl Input {
    fn source(&self) -> Source {
        match self {
            Self::Avro(schema) => Source::Structured(Format::Avro, Layout::new(schema.clone())),
            Self::Json | Self::Unknown => Source::Unknown,
            Self::Bytes => Source::Opaque,
        }
    }
}

impl Variant {
    fn new(signature: Vec<u8>, sources: [Source; 2]) -> Self {
        Self { signature, sources, scanners: [None, None], nodes: vec![Node::Pending(Vec::new())] }
    }

    fn renew_scanners(&mut self, max_depth: Limit) {
        for (source, scanner) in self.sources.iter().zip(&mut self.scanners) {
            if let Source::Structured(Format::Avro, layout) = source
                && !scanner.as_ref().is_some_and(|it| it.covers(layout))
            {
                *scanner = Some(Scanner::new(layout, max_depth));
            }
        }
    }

    fn scan(&self, record: &Record<'_>, whole: bool, marks: &mut [Vec<usize>; 2]) -> Result<[usize; 2], Error> {
        let mut lengths = [0; 2];
        for part in Part::BOTH {
            let (Some(scanner), Some(datum)) = (&self.scanners[part], record.part(part)) else { continue };
            let bad = |reason| Error::Record { part, reason };
            lengths[part] = scanner.scan(datum, &mut marks[part]).map_err(|fault| bad(scanner.describe(&fault)))?;
            // Java passes over such bytes. They point to a wrong schema, and to drop them is to lose data.
            if whole && lengths[part] < datum.len() {
                return Err(bad(format!(
                    "does not fit its schema: {} bytes follow the datum",
                    datum.len() - lengths[part]
                )));
            }
        }
        Ok(lengths)
    }

    fn answer(&self, question: &Question, record: &Record<'_>, marks: &[Vec<usize>; 2]) -> usize {
        match question {
            Question::HasHeader(name) => record.headers().iter().any(|(it, _)| it == name).into(),
            Question::Branch(part, slot) => marks[*part][self.layout(*part).taken(*slot) as usize],
            Question::Has(meta) => record.meta(*meta).is_some().into(),
            Question::Route(..) => 0,
        }
    }

    /// The node that this record goes to from the fork at `at`.
    fn route(
        &mut self,
        at: usize,
        record: &Record<'_>,
        marks: &[Vec<usize>; 2],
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
    fn build(&mut self, at: usize, shared: &mut SharedState) {
        let Node::Pending(answers) = std::mem::replace(&mut self.nodes[at], Node::Drop) else { return };
        let mut draft = Draft::new(&shared.topic, &mut self.sources, Answers(&answers));
        let result = shared.chain.apply(&mut draft).and_then(|()| Outcome::of(&mut draft));
        shared.usage.merge(&draft.usage);
        self.nodes[at] = match result {
            Ok((outcome, writers)) => Node::Emit(shared.outcomes.intern(outcome), writers),
            Err(Stop::Drop) => Node::Drop,
            Err(Stop::Refuse(findings)) => Node::Refuse(shared.attribute_failure(findings)),
            Err(Stop::Reject(reason)) => Node::Refuse(Error::Record { part: Part::Value, reason }),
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
                    _ => 2,
                };
                let first = self.nodes.len();
                self.nodes.extend((0..count).map(|answer| {
                    Node::Pending([&answers[..], &[(question.clone(), Answer::Index(answer))]].concat())
                }));
                Node::Ask(question, first)
            }
        };
    }

    fn layout(&self, part: Part) -> &Layout {
        match &self.sources[part] {
            Source::Structured(_, layout) => layout,
            _ => unreachable!("a question about a slot comes from a structured input"),
        }
    }
}

impl SharedState {
    /// JSON has no schema to blame: the fault lies with the record.
    fn attribute_failure(&self, findings: Vec<Finding>) -> Error {
        match findings.iter().filter(|it| it.is_error()).find_map(Finding::part) {
            Some(part) if matches!(self.inputs[part], Input::Json) => {
                Error::Record { part, reason: format!("cannot be rewritten: {}", Finding::join(&findings)) }
            }
            _ => Error::Schema(findings),
        }
    }
}
