//! The byte program against value trees, over random schemas and data.

use apache_avro::types::Value as Avro;
use reschema_testkit::{Codec, Generator, plain};

use super::*;

/// A plan, and a decoder for each schema that it writes.
struct Subject {
    plan: Plan,
    codecs: std::collections::HashMap<(usize, Part), Codec>,
}

impl Subject {
    fn new(steps: &[&str], schema: &Value) -> Self {
        Self { plan: plan(steps, &schema.to_string()), codecs: Default::default() }
    }

    /// `Some(Null)` for a null part; `None` if the output cannot be decoded.
    fn rewrite(&mut self, part: Part, datum: &[u8]) -> Result<Option<Avro>, Error> {
        let rewritten = self.plan.apply(Record::new(None, Some(datum)))?.unwrap();
        let outcome = rewritten.outcome();
        let mut out = Vec::new();
        if !rewritten.write(part, &mut out)? {
            return Ok(Some(Avro::Null));
        }
        let codec = self
            .codecs
            .entry((outcome.index(), part))
            .or_insert_with(|| Codec::new(&outcome.schema(part).unwrap().to_string()));
        Ok(codec.decode(&out))
    }
}

#[test]
fn chains_agree_with_a_rewrite_of_value_trees() {
    for seed in 0..400 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let codec = Codec::new(&schema.to_string());
        let field = generator.rng.choice(schema["fields"].as_array().unwrap()).unwrap()["name"].as_str().unwrap();
        let mut flatten = Subject::new(&[FLAT, "SetSchemaMetadata$Value schema.namespace=n"], &schema);
        let mut extract = Subject::new(&[&format!("ExtractField$Value field={field}")], &schema);
        let mut to_key = Subject::new(&[&format!("ValueToKey fields={field}"), "Flatten$Key", FLAT], &schema);
        for _ in 0..20 {
            let datum = generator.datum(&schema);
            let tree = codec.decode(&datum).unwrap();
            let flat = plain(&codec.flatten(tree.clone(), "_"));
            let mut key = flat.clone();
            key.as_object_mut().unwrap().retain(|name, _| name.split('_').next() == Some(field));
            let ours =
                |subject: &mut Subject, part| plain(&subject.rewrite(part, &datum).unwrap().unwrap()).to_string();
            assert_eq!(ours(&mut flatten, Part::Value), flat.to_string(), "seed {seed}: {schema}");
            assert_eq!(ours(&mut extract, Part::Value), plain(&tree)[field].to_string(), "seed {seed}");
            assert_eq!(ours(&mut to_key, Part::Key), key.to_string(), "seed {seed}");
        }
    }
}

#[test]
fn cut_bytes_are_refused_and_mutated_bytes_are_refused_or_right() {
    apache_avro::util::max_allocation_bytes(1 << 20);
    let mut refused = 0;
    let mut compared = 0;
    for seed in 0..300 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let codec = Codec::new(&schema.to_string());
        let mut subject = Subject::new(&[FLAT], &schema);
        let datum = generator.datum(&schema);
        for cut in 0..datum.len() {
            assert!(subject.rewrite(Part::Value, &datum[..cut]).is_err(), "seed {seed}, cut at {cut}");
        }
        for _ in 0..datum.len().min(40) {
            let mut mutant = datum.clone();
            mutant[generator.rng.usize(..datum.len())] = generator.rng.u8(..);
            let Ok(ours) = subject.rewrite(Part::Value, &mutant) else {
                refused += 1;
                continue;
            };
            // Text that is not UTF-8 is copied, as Java copies it, and the reference reads neither side.
            assert_eq!(
                ours.as_ref().map(plain),
                codec.decode(&mutant).map(|tree| plain(&codec.flatten(tree, "_"))),
                "seed {seed}"
            );
            compared += usize::from(ours.is_some());
        }
    }
    assert!(refused > 500 && compared > 500, "{refused} refused, {compared} compared");
}

#[test]
fn a_warm_plan_allocates_nothing() {
    for seed in 0..30 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let mut plan = plan(&[FLAT, "SetSchemaMetadata$Value schema.namespace=n"], &schema.to_string());
        let datums: Vec<_> = (0..20).map(|_| generator.datum(&schema)).collect();
        let mut out = Vec::new();
        let mut pass = || {
            out.clear();
            for datum in &datums {
                let rewritten = plan.apply(Record::new(None, Some(datum))).unwrap().unwrap();
                assert!(rewritten.write(Part::Value, &mut out).unwrap());
            }
        };
        pass();
        assert_eq!(allocation_counter::measure(pass).count_total, 0);
    }
}
