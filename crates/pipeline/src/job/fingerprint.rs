//! A short hash of all the settings that decide the content of a copy. It is stored with the job's positions, so what
//! is hashed must stay the same from release to release.

use std::collections::BTreeMap;

use openssl::sha::Sha256;
use reschema_transform::internal::split_list;

const BYTES: usize = 6;

pub(super) struct Fingerprint(Sha256);

impl Fingerprint {
    /// Hashes the transforms in their order. Aliases and Java's package names are left out, as they change no record.
    pub fn of_chain(config: &BTreeMap<String, String>) -> Self {
        let mut this = Self(Sha256::new());
        for alias in config.get("transforms").map_or(Vec::new(), |list| split_list(list)) {
            this.add("step");
            this.add_options(config, &format!("transforms.{alias}."));
        }
        this
    }

    pub fn add(&mut self, text: &str) {
        self.0.update(&(text.len() as u64).to_be_bytes());
        self.0.update(text.as_bytes());
    }

    pub fn finish(self) -> String {
        hex::encode(&self.0.finish()[..BYTES])
    }

    fn add_options(&mut self, config: &BTreeMap<String, String>, prefix: &str) {
        let options =
            config.range(prefix.to_owned()..).map_while(|(key, value)| Some((key.strip_prefix(prefix)?, value)));
        for (option, value) in options {
            self.add(option);
            match option {
                "type" => self.add(value.rsplit('.').next().unwrap_or(value)),
                "predicate" if prefix.starts_with("transforms.") => {
                    self.add_options(config, &format!("predicates.{value}."));
                }
                // Instances of one job may keep the file at different paths, so the caller hashes its content instead.
                "schema.file" => {}
                _ => self.add(value),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Isolated, Job};

    fn fingerprint(keys: &str) -> String {
        let pairs = keys.split_whitespace().filter_map(|pair| pair.split_once('='));
        Job::new(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(), &Isolated).unwrap().fingerprint
    }

    #[test]
    fn only_what_changes_records_changes_the_fingerprint() {
        let mask = "transforms=m transforms.m.type=MaskField$Value transforms.m.fields=card";
        let renamed = "transforms=x transforms.x.type=org.apache.kafka.connect.transforms.MaskField$Value \
                       transforms.x.fields=card tasks.max=4 name=other";
        assert_eq!(fingerprint(mask), fingerprint(renamed));

        let predicate = "transforms.m.predicate=p predicates=p predicates.p.type=HasHeaderKey predicates.p.name";
        let changes =
            ["", "transforms.m.fields=iban", "value.format=json", &format!("{predicate}=a"), &format!("{predicate}=b")];
        let mut all = changes.map(|change| fingerprint(&format!("{mask} {change}"))).to_vec();
        all.push(fingerprint(""));
        assert_eq!(std::collections::BTreeSet::from_iter(&all).len(), all.len(), "{all:?}");
    }
}
