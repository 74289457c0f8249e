//! Extracts the text of a doc comment exactly as Java's IDL compiler does. A registry compares docs too, so one more
//! space would make a new version of the schema.

/// `comment` is what stands between `/**` and `*/`. The stars or the indentation that all its lines begin with are
/// removed.
pub(super) fn doc_text(comment: &str) -> String {
    let mut lines = comment.trim_matches(|c| c <= ' ').split('\n');
    let first = lines.next().unwrap_or_default();
    let others: Vec<_> = lines.collect();
    for stars in ["**", "*"] {
        let without_stars = [first].into_iter().chain(others.iter().copied()).map(|line| strip_stars(line, stars));
        if let Some(lines) = without_stars.collect::<Option<Vec<_>>>() {
            return lines.join("\n");
        }
    }
    let indent = others.iter().copied().map(indent_of).reduce(common_start).unwrap_or_default();
    let others = others.iter().map(|line| &line[indent.len()..]);
    [first].into_iter().chain(others).collect::<Vec<_>>().join("\n")
}

fn strip_stars<'a>(line: &'a str, stars: &str) -> Option<&'a str> {
    let text = line.trim_start_matches(is_blank).strip_prefix(stars)?;
    Some(text.strip_prefix(is_blank).unwrap_or(text))
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(is_blank).len()]
}

fn common_start<'a>(a: &'a str, b: &'a str) -> &'a str {
    &a[..a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()]
}

fn is_blank(c: char) -> bool {
    c == ' ' || c == '\t'
}
