//! Guesses from their names which unused input fields are meant for which unfilled output fields.

use std::collections::HashMap;

use crate::config::path::{Path, count_items};

/// With more pairs of names than this, only equal names are paired.
const MAX_COMPARISONS: usize = 1_000_000;

/// An input field that is probably meant for an output field.
pub(super) struct SourceGuess<'a> {
    pub output: Path,
    pub input: &'a Path,
}

/// An output and an input whose names are alike, as indexes. The closest pair sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SimilarNames {
    distance: u32,
    output: usize,
    input: usize,
}

/// Pairs the most similar names first. Each input is used once, and no chosen output lies inside another.
pub(super) fn guess_sources<'a>(outputs: &[Path], inputs: &'a [Path]) -> Vec<SourceGuess<'a>> {
    let mut chosen = Vec::<SimilarNames>::new();
    for pair in similar_names(outputs, inputs) {
        let output = &outputs[pair.output];
        let overlaps = |other: &Path| other.after(output).is_some() || output.is_inside(other);
        if !chosen.iter().any(|other| other.input == pair.input || overlaps(&outputs[other.output])) {
            chosen.push(pair);
        }
    }
    chosen.sort_unstable_by_key(|pair| (pair.output, pair.input));
    chosen.iter().map(|pair| SourceGuess { output: outputs[pair.output].clone(), input: &inputs[pair.input] }).collect()
}

/// All pairs whose names are alike, the closest first.
fn similar_names(outputs: &[Path], inputs: &[Path]) -> Vec<SimilarNames> {
    let inputs: Vec<_> = inputs.iter().map(NormalizedPath::of).collect();
    let by_whole: HashMap<_, _> = inputs.iter().enumerate().map(|(at, input)| (&input.whole, at)).collect();
    let mut pairs = Vec::new();
    for (output, name) in outputs.iter().map(NormalizedPath::of).enumerate() {
        if outputs.len() * inputs.len() > MAX_COMPARISONS {
            if let Some(&input) = by_whole.get(&name.whole) {
                pairs.push(SimilarNames { distance: 0, output, input });
            }
            continue;
        }
        for (input, other) in inputs.iter().enumerate() {
            if let Some(distance) = name.distance(other) {
                pairs.push(SimilarNames { distance, output, input });
            }
        }
    }
    pairs.sort_unstable();
    pairs
}

/// A path without its letter case and its punctuation.
struct NormalizedPath {
    whole: String,
    last: String,
    /// How many `[]` the path has.
    loops: usize,
}

impl NormalizedPath {
    fn of(path: &Path) -> Self {
        let plain = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let loops = count_items(&path.0);
        Self { whole: plain(&path.to_string()), last: plain(path.last_name().unwrap_or_default()), loops }
    }

    /// Ranks how alike the two are, from 0 for equal paths. Returns `None` if they are not alike.
    fn distance(&self, other: &Self) -> Option<u32> {
        let [short, long] =
            if self.last.len() < other.last.len() { [&self.last, &other.last] } else { [&other.last, &self.last] };
        if self.loops != other.loops || short.len() < 2 {
            return None;
        }
        let mut letters = long.chars();
        let is_abbreviation = short.len() > 2
            && long.chars().next() == short.chars().next()
            && short.chars().all(|c| letters.any(|letter| letter == c));
        let likenesses = [
            self.whole == other.whole,
            short == long,
            long.ends_with(short.as_str()) || long.starts_with(short.as_str()),
            short.len() > 4 && strsim::osa_distance(short, long) == 1,
            is_abbreviation,
        ];
        likenesses.iter().position(|is_like| *is_like).map(|rank| rank as u32)
    }
}
