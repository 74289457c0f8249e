//! `reschema registry diff`.

use std::collections::BTreeSet;
use std::path::Path;

use reschema_pipeline::registry::{
    Difference, DifferenceKind, RegistryComparison, diff, is_pulled_folder, read_folder,
};
use reschema_pipeline::{Error, Side};
use reschema_wire::Registry;
use reschema_wire::internal::Aspect;
use serde_json::json;

use crate::args::{KeyArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::{Findings, LINES_SHOWN};
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, print, printable, table};

const SIDES: [&str; 2] = ["A", "B"];

#[derive(clap::Args)]
pub struct Args {
    /// A registry's URL, or a folder that `registry pull` wrote
    a: String,
    /// The registry or pulled folder to compare A with
    b: String,
    /// Compare ids and version numbers too
    #[arg(long)]
    ids: bool,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    keys: KeyArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::of_keys(&args.keys)?;
    let sides = [open(&loaded, SIDES[0], &args.a, &args.b)?, open(&loaded, SIDES[1], &args.b, &args.a)?];
    let bar = Progress::start("subjects");
    let comparison =
        diff(&loaded.job, sides.each_ref(), args.ids, &|done, all| bar.show(done as u64, Some(all as u64)));
    drop(bar);
    let comparison = comparison.map_err(|error| loaded.command_error(error))?;
    let names = sides.each_ref().map(name);
    let printed = print(match args.format {
        ReportFormat::Text => as_text(&comparison, &names),
        ReportFormat::Json => as_json(&comparison, &names),
    });
    match comparison.differences.len() {
        0 => printed,
        differences => {
            Err(CommandError::FoundProblem(format!("the comparison found {}", count(differences, "difference"))))
        }
    }
}

/// Opens `place`, a URL or a pulled folder. The error does not quote it, as it may be a mistyped URL with a password.
fn open(loaded: &LoadedJob, side: &str, place: &str, other: &str) -> Result<Registry, CommandError> {
    let registry: Result<_, Error> = if is_pulled_folder(Path::new(place)) {
        read_folder(Path::new(place), loaded.job.limits()).map(Registry::from)
    } else if place.contains("://") && other.contains("://") {
        loaded.job.registry_at(place)
    } else if place.contains("://") {
        loaded.job.sole_registry(Side::Target, Some(place))
    } else {
        return Err(CommandError::CouldNotRun(format!(
            "{side} is neither a URL such as http://localhost:8081 nor a folder that `registry pull` wrote. To compare \
             a tree of schemas with a registry, use `registry push` without --apply"
        )));
    };
    registry.map_err(|error| loaded.command_error(error))
}

fn name(registry: &Registry) -> String {
    match registry.context().trim_matches(':') {
        "" => registry.url().to_owned(),
        context => format!("{}, context {context}", registry.url()),
    }
}

/// The kind's name in JSON, and what the difference is in words.
fn describe(Difference { subject, kind, .. }: &Difference) -> (&'static str, String) {
    match kind {
        DifferenceKind::Subject(side) => ("subject", format!("only {} has the subject", SIDES[*side])),
        DifferenceKind::Version(side) => ("version", format!("only {} has this version", SIDES[*side])),
        DifferenceKind::Content(Aspect::Schema) => ("schema", "the schema differs, or one that it refers to".into()),
        DifferenceKind::Content(Aspect::Metadata) => ("metadata", "the metadata differs".into()),
        DifferenceKind::Content(Aspect::Rules) => ("rules", "the rules differ".into()),
        DifferenceKind::Content(Aspect::References) => {
            ("references", "the types are the same, but the references differ".into())
        }
        DifferenceKind::Deleted(side) => ("deleted", format!("it is soft-deleted only in {}", SIDES[*side])),
        DifferenceKind::Order => ("order", "the versions are in a different order".into()),
        DifferenceKind::Level([a, b]) => {
            let whose = if subject.is_some() { "level" } else { "default level" };
            ("level", format!("the {whose} is {a} in A and {b} in B"))
        }
        DifferenceKind::Id([a, b]) => ("id", format!("the id is {a} in A and {b} in B")),
        DifferenceKind::Number => ("number", "the version numbers differ".into()),
    }
}

fn as_text(
    RegistryComparison { subjects, differences, findings }: &RegistryComparison,
    [a, b]: &[String; 2],
) -> String {
    let mut sections = vec![format!("A: {}\nB: {}", printable(a), printable(b))];
    let row = |difference: &Difference| {
        let [a, b] = difference.versions.map(or_dash);
        [or_dash(difference.subject.as_ref()), a, b, describe(difference).1]
    };
    if !differences.is_empty() {
        sections.push(table(
            "",
            ["subject", "version in A", "version in B", "difference"],
            differences.iter().map(row),
        ));
    }
    sections.extend(Findings::of_subjects(findings, &[]).sections(LINES_SHOWN));
    let differing: BTreeSet<_> = differences.iter().filter_map(|difference| difference.subject.as_ref()).collect();
    sections.push(summary(*subjects, differences.len(), differing.len()));
    sections.join("\n\n")
}

fn summary(subjects: usize, differences: usize, differing_subjects: usize) -> String {
    let subjects = count(subjects, "subject");
    let found = count(differences, "difference");
    match (differences, differing_subjects) {
        (0, _) => format!("Compared {subjects}, and found no difference."),
        (_, 0) => format!("Compared {subjects}, which are the same. Only the default level differs."),
        _ => format!("Compared {subjects}, and found {found}, in {differing_subjects} of them."),
    }
}

fn as_json(
    RegistryComparison { subjects, differences, findings }: &RegistryComparison,
    [a, b]: &[String; 2],
) -> String {
    let difference = |difference @ Difference { subject, versions: [a, b], .. }: &Difference| {
        let (kind, message) = describe(difference);
        json!({ "subject": subject, "version_a": a, "version_b": b, "kind": kind, "message": message })
    };
    let report = json!({
        "a": a,
        "b": b,
        "same": differences.is_empty(),
        "subjects": subjects,
        "differences": differences.iter().map(difference).collect::<Vec<_>>(),
        "findings": Findings::of_subjects(findings, &[]).json(),
    });
    format!("{report:#}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_the_default_level_is_not_said_to_be_in_no_subject() {
        assert_eq!(summary(3, 1, 0), "Compared 3 subjects, which are the same. Only the default level differs.");
        assert_eq!(summary(3, 2, 1), "Compared 3 subjects, and found 2 differences, in 1 of them.");
    }
}
