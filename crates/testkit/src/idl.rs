//! Random Avro IDL. Most of it is valid, and some breaks a rule, so that two compilers can be compared on both.

use fastrand::Rng;

const PRIMITIVES: [(&str, &str); 14] = [
    ("boolean", "true"),
    ("int", "-0x10"),
    ("long", "9007199254740993L"),
    ("float", "1.5e-2"),
    ("double", "12"),
    ("bytes", r#""\377""#),
    ("string", r#""a\n\u0062 é""#),
    ("date", "010"),
    ("time_ms", "0"),
    ("timestamp_ms", "1"),
    ("local_timestamp_ms", "2"),
    ("uuid", r#""x""#),
    ("decimal(5, 2)", r#""\0""#),
    ("decimal(7)", r#""a""#),
];
const ANNOTATIONS: [&str; 5] =
    [r#"@a.b-c("x")"#, "@n(1)", r#"@`record`([1.0, {"k": null}])"#, r#"@logicalType("own")"#, r#"@doc("reserved")"#];
const DOC_LINES: [&str; 9] = ["", " text", " * text", " *  text ", " **text", "\t* text", "    text", "  text", " *"];
const SPACES: [&str; 6] = [" ", " ", " ", "\n", " /* c */ ", " // c\n"];

pub fn random_idl(seed: u64) -> String {
    let mut writer = IdlWriter { rng: Rng::with_seed(seed), names: Vec::new() };
    writer.names =
        (0..writer.rng.usize(1..5)).map(|index| format!("{}T{index}", writer.pick(&["", "", "x.y."]))).collect();
    let types: String = writer.names.clone().iter().map(|name| writer.named_type(name)).collect();
    let text = match writer.rng.u8(..4) {
        0 => format!("{} @namespace(\"a.b\") protocol P {{ {types} }}", writer.doc()),
        1 => format!("protocol c.P {{ {types} }}"),
        2 => format!("namespace d; schema {}; {types}", writer.ty(1).0),
        _ => format!("namespace e.f; {types}"),
    };
    text.split('~').map(|part| format!("{part}{}", writer.pick(&SPACES))).collect()
}

struct IdlWriter {
    rng: Rng,
    names: Vec<String>,
}

impl IdlWriter {
    /// Each `~` in the result is later replaced with random white space or a comment.
    fn named_type(&mut self, name: &str) -> String {
        let aliases = self.pick(&["", "", r#"@aliases(["Old", "q.Older"])"#]);
        let start = format!("{}~{}~{aliases}", self.doc(), self.annotations());
        match self.rng.u8(..5) {
            0 => format!("{start}~fixed~{name}~(~4~)~;"),
            1 => format!("{start}~enum~{name}~{{~A~,~`B`~}}{}", self.pick(&["", "=~B~;"])),
            _ => {
                let fields: String = (0..self.rng.usize(..5)).map(|index| self.field(index)).collect();
                format!("{start}~record~{name}~{{{fields}}}")
            }
        }
    }

    fn field(&mut self, index: usize) -> String {
        let (ty, default) = self.ty(2);
        let variable = |this: &mut Self, name: String| {
            let extra = this.pick(&["", "", "", r#"@order("ignore")"#, r#"@aliases(["was"])"#]);
            let default = match default {
                Some(value) if this.rng.bool() => format!("=~{value}"),
                _ => String::new(),
            };
            format!("{}~{}~{extra}~{name}~{default}", this.doc(), this.annotations())
        };
        let mut variables = variable(self, format!("f{index}"));
        if self.rng.u8(..5) == 0 {
            variables += &format!(",~{}", variable(self, format!("g{index}")));
        }
        format!("{}~{ty}~{variables};", self.doc())
    }

    /// A type, and a default that fits it.
    fn ty(&mut self, depth: u8) -> (String, Option<&'static str>) {
        let optional = self.pick(&["", "", "?"]);
        match self.rng.u8(..if depth == 0 { 5 } else { 8 }) {
            0..4 => {
                let (name, default) = PRIMITIVES[self.rng.usize(..PRIMITIVES.len())];
                let is_null = !optional.is_empty() && self.rng.bool();
                (format!("{}~{name}{optional}", self.annotations()), Some(if is_null { "null" } else { default }))
            }
            4 => (format!("{}{optional}", self.names[self.rng.usize(..self.names.len())]), None),
            5 => (format!("{}~array<{}>", self.annotations(), self.ty(depth - 1).0), Some("[]")),
            6 => (format!("map~<~{}~>", self.ty(depth - 1).0), Some("{}")),
            _ => (format!("union~{{~null,~array<{}>,~int~}}", self.ty(depth - 1).0), Some("null")),
        }
    }

    fn annotations(&mut self) -> &'static str {
        match self.rng.u8(..100) {
            0..75 => "",
            75..99 => self.pick(&ANNOTATIONS[..4]),
            _ => ANNOTATIONS[4],
        }
    }

    fn doc(&mut self) -> String {
        if self.rng.u8(..3) > 0 {
            return String::new();
        }
        let lines: Vec<_> = (0..self.rng.usize(1..5)).map(|_| self.pick(&DOC_LINES)).collect();
        format!("/**{} */", lines.join("\n"))
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }
}
