//! A cache that is bounded in bytes. It holds only what the proxy has computed, and can compute again.
//!
//! `hashlink` keeps the order of use, but can bound only the number of entries, and schemas differ greatly in size.

use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use hashlink::LruCache;
use openssl::sha::Sha256;

/// The memory that an entry takes in addition to its value's text.
const ENTRY_BYTES: usize = 256;

/// The SHA-256 of everything that a value was computed from, so that a large schema does not make a large key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

pub(crate) struct Cache<V> {
    max_bytes: usize,
    contents: Mutex<CacheContents<V>>,
}

struct CacheContents<V> {
    entries: LruCache<Digest, CachedValue<V>>,
    bytes: usize,
}

struct CachedValue<V> {
    value: V,
    bytes: usize,
}

impl Digest {
    pub fn of(input: impl Hash) -> Self {
        struct Sha256Hasher(Sha256);
        impl Hasher for Sha256Hasher {
            fn write(&mut self, bytes: &[u8]) {
                self.0.update(bytes);
            }

            /// `Hasher` requires this method, but it is never called, as the whole digest is used instead.
            fn finish(&self) -> u64 {
                0
            }
        }
        let mut hasher = Sha256Hasher(Sha256::new());
        input.hash(&mut hasher);
        Self(hasher.0.finish())
    }
}

impl<V: Clone> Cache<V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, contents: Mutex::new(CacheContents { entries: LruCache::new_unbounded(), bytes: 0 }) }
    }

    pub fn get(&self, key: Digest) -> Option<V> {
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.entries.get(&key).map(|entry| entry.value.clone())
    }

    /// Makes room by forgetting what has been used least recently. A value that could never fit is not kept.
    pub fn insert(&self, key: Digest, value: V, text_bytes: usize) {
        let bytes = text_bytes + ENTRY_BYTES;
        if bytes > self.max_bytes {
            return;
        }
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.bytes += bytes;
        if let Some(replaced) = contents.entries.insert(key, CachedValue { value, bytes }) {
            contents.bytes -= replaced.bytes;
        }
        while contents.bytes > self.max_bytes
            && let Some((_, oldest)) = contents.entries.remove_lru()
        {
            contents.bytes -= oldest.bytes;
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
