//! The order in which schemas that refer to each other are written.

use std::collections::HashMap;

/// `items` in their order, except that each comes after those that it needs.
pub(super) fn dependencies_first<'a, T, K: Eq + std::hash::Hash>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
    needs: impl Fn(&'a T) -> Vec<K>,
) -> Vec<&'a T> {
    let places: HashMap<_, _> = items.iter().enumerate().map(|(at, item)| (key(item), at)).collect();
    let mut order = Vec::new();
    let mut is_seen = vec![false; items.len()];
    let mut stack: Vec<_> = (0..items.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = stack.pop() {
        if is_ready {
            order.push(&items[at]);
        } else if !std::mem::replace(&mut is_seen[at], true) {
            stack.push((at, true));
            stack.extend(needs(&items[at]).iter().rev().filter_map(|need| Some((*places.get(need)?, false))));
        }
    }
    order
}
