//! `reschema transforms`.

use console::style;
use reschema_transform::internal::{CATALOG, PREDICATES};
use serde_json::json;

use crate::args::ReportFormat;
use crate::failure::Failure;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The form of the list
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    if args.format == ReportFormat::Json {
        let transforms = CATALOG.iter().map(
            |it| json!({ "name": it.name, "per_part": it.is_per_part(), "summary": it.summary, "options": it.options }),
        );
        let predicates =
            PREDICATES.map(|(name, options, summary)| json!({ "name": name, "summary": summary, "options": options }));
        return print(format_args!(
            "{:#}",
            json!({ "transforms": transforms.collect::<Vec<_>>(), "predicates": predicates })
        ));
    }
    let entry = |name: String, summary: &str, options: &[&str]| {
        let options =
            if options.is_empty() { String::new() } else { format!("\n    {}", style(options.join(", ")).dim()) };
        format!("  {}\n    {summary}{options}\n", style(name).bold())
    };
    let transforms = CATALOG.iter().map(|it| {
        entry(format!("{}{}", it.name, if it.is_per_part() { "$Key, $Value" } else { "" }), it.summary, it.options)
    });
    let predicates = PREDICATES.map(|(name, options, summary)| entry(name.to_owned(), summary, options));
    print(format_args!(
        "Transforms\n{}\nPredicates\n{}",
        transforms.collect::<String>(),
        predicates.concat().trim_end()
    ))
}
