//! Random steps of a chain, in the form that [`chain`](crate::chain) takes.

use fastrand::Rng;

const TYPES: [&str; 8] = ["int8", "int16", "int32", "int64", "float32", "float64", "boolean", "string"];
const FORMATS_TO_PRINT: [&str; 7] = [
    "yyyy-MM-dd",
    "yyyyMMddHHmmssSSS",
    "dd/MM/yy_hh:mm_a",
    "EEE,d.MMM.yyyy_Z",
    "EEEE_MMMM_G_z_zzzz",
    "YYYY-ww-u_W_F_D",
    "k_K_S_''X'o''k'",
];
const FORMATS_TO_PARSE: [&str; 4] = ["yyyy-MM-dd", "yyyyMMdd", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "dd-MMM-yy"];

/// Returns a random one of Connect's transforms that works on some of `fields`. New names end in `number`.
pub fn random_step(rng: &mut Rng, fields: &[&str], number: usize) -> String {
    let mut pick = |choices: &[&str]| (*rng.choice(choices).unwrap_or(&"none")).to_owned();
    let a = pick(fields);
    let b = pick(fields);
    let unit = pick(&["seconds", "milliseconds"]);
    let steps = [
        format!("Cast$Value spec={a}:{}", pick(&TYPES)),
        format!("Cast$Value spec={a}:{}", pick(&TYPES)),
        format!("Cast$Value spec={a}:string"),
        format!("ReplaceField$Value exclude={a}"),
        format!("ReplaceField$Value include={a} renames={a}:r{number}"),
        format!("ReplaceField$Value renames={b}:r{number}"),
        format!("MaskField$Value fields={a}"),
        format!("MaskField$Value fields={a} replacement=7"),
        format!("InsertField$Value topic.field=t{number} partition.field=p{number}! offset.field=o{number}"),
        format!("InsertField$Value timestamp.field=ts{number} static.field=s{number}? static.value=\"é\\"),
        format!(
            "TimestampConverter$Value field={a} target.type=string unix.precision={unit} format={}",
            pick(&FORMATS_TO_PRINT)
        ),
        format!(
            "TimestampConverter$Value field={a} target.type=unix unix.precision={unit} format={}",
            pick(&FORMATS_TO_PARSE)
        ),
        format!("HeaderFrom$Value fields={a} headers=h{number} operation={}", pick(&["move", "copy"])),
        format!("InsertHeader header=h{number} value.literal=shop"),
        "DropHeaders headers=h0,h1".to_owned(),
        format!("HoistField$Value field={a}"),
        format!("ExtractField$Value field={a}"),
        format!("ValueToKey fields={a}"),
        "Flatten$Value delimiter=_".to_owned(),
        "RegexRouter regex=db-(.*) replacement=$1-x".to_owned(),
        format!("TimestampRouter timestamp.format={}", pick(&FORMATS_TO_PRINT)),
    ];
    steps[rng.usize(..steps.len())].clone()
}
