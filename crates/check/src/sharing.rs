//! Which types a registry holds under subjects of their own, so that others refer to them.

use std::collections::{HashMap, HashSet};

use reschema_files::tree::{FileSchema, Origin};

/// How the schemas that have subjects use named types.
#[derive(Default)]
pub(crate) struct TypeUsage {
    /// The first type that uses each one directly. `None` stands for a schema without a name.
    first_users: HashMap<Origin, Option<Origin>>,
    shared: HashSet<Origin>,
}

impl TypeUsage {
    pub fn of<'a>(schemas: impl Iterator<Item = &'a FileSchema>) -> Self {
        let mut usage = Self::default();
        for schema in schemas {
            let Ok(parsed) = &schema.parsed else { continue };
            for (user, used) in parsed.graph().direct_uses() {
                let user = user.map(|user| schema.origins[user.0]);
                let used = schema.origins[used.0];
                let is_itself = user.or(schema.origin()) == Some(used);
                let user_file = user.map_or(schema.file, |user| user.file);
                if !is_itself && (*usage.first_users.entry(used).or_insert(user) != user || user_file != used.file) {
                    usage.shared.insert(used);
                }
            }
        }
        usage
    }

    pub fn is_used(&self, origin: Origin) -> bool {
        self.first_users.contains_key(&origin)
    }

    /// Whether another file uses the type, or more than one type does. Any other type is registered inline, as a
    /// part of the only type that uses it.
    pub fn is_shared(&self, origin: Origin) -> bool {
        self.shared.contains(&origin)
    }
}
