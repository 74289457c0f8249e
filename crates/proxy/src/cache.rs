//! A cache of bounded size. The proxy keeps in it only what it has worked out, and can work out again.

use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use hashlink::LruCache;
use openssl::sha::Sha256;

/// What an entry takes beside its value's text.
const ENTRY_BYTES: usize = 256;

/// The SHA-256 of all that a value was worked out from, so that a large schema does not make a large key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

pub(crate) struct Cache<V> {
    max_bytes: usize,
    state: Mutex<State<V>>,
}

struct State<V> {
    entries: LruCache<Digest, Entry<V>>,
    bytes: usize,
}

struct Entry<V> {
    value: V,
    bytes: usize,
}

impl Digest {
    pub fn of(input: impl Hash) -> Self {
        struct Feed(Sha256);
        impl Hasher for Feed {
            fn write(&mut self, bytes: &[u8]) {
                self.0.update(bytes);
            }

            /// Never asked for: the whole digest is taken.
            fn finish(&self) -> u64 {
                0
            }
        }
        let mut feed = Feed(Sha256::new());
        input.hash(&mut feed);
        Self(feed.0.finish())
    }
}

impl<V: Clone> Cache<V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::new(State { entries: LruCache::new_unbounded(), bytes: 0 }) }
    }

    pub fn get(&self, key: Digest) -> Option<V> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.entries.get(&key).map(|entry| entry.value.clone())
    }

    /// Makes room by forgetting what has been used least recently. A value that could never fit is not kept.
    pub fn insert(&self, key: Digest, value: V, text_bytes: usize) {
        let bytes = text_bytes + ENTRY_BYTES;
        if bytes > self.max_bytes {
            return;
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.bytes += bytes;
        if let Some(replaced) = state.entries.insert(key, Entry { value, bytes }) {
            state.bytes -= replaced.bytes;
        }
        while state.bytes > self.max_bytes
            && let Some((_, oldest)) = state.entries.remove_lru()
        {
            state.bytes -= oldest.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_size_and_keeps_what_is_in_use() {
        let cache = Cache::new(3 * (100 + ENTRY_BYTES));
        for number in 0..10 {
            cache.insert(Digest::of(number), number, 100);
            cache.insert(Digest::of(number), number, 100);
            assert_eq!(cache.get(Digest::of(0)), Some(0));
        }
        cache.insert(Digest::of(10), 10, 10_000);
        let kept: Vec<_> = (0..=10).filter_map(|number| cache.get(Digest::of(number))).collect();
        assert_eq!(kept, [0, 8, 9]);
    }
}
