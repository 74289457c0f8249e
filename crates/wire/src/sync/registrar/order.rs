//! The order in which schemas that refer to each other are written.

use std::collections::HashMap;

/// A pending action of the depth-first search, with the index of its item.
enum Visit {
    /// The item's dependencies have yet to be visited.
    Enter(usize),
    /// They have been visited, so the item is next in the order.
    Leave(usize),
}

/// Returns `items` in their order, except that each comes after those that it needs. A library's topological sort would
/// not keep the given order, and would fail on a cycle.
pub(super) fn dependencies_first<'a, T, K: Eq + std::hash::Hash>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
    needs: impl Fn(&'a T) -> Vec<K>,
) -> Vec<&'a T> {
    let places: HashMap<_, _> = items.iter().enumerate().map(|(at, item)| (key(item), at)).collect();
    let mut order = Vec::new();
    let mut is_seen = vec![false; items.len()];
    let mut stack: Vec<_> = (0..items.len()).rev().map(Visit::Enter).collect();
    while let Some(visit) = stack.pop() {
        match visit {
            Visit::Leave(at) => order.push(&items[at]),
            Visit::Enter(at) if is_seen[at] => {}
            Visit::Enter(at) => {
                is_seen[at] = true;
                stack.push(Visit::Leave(at));
                let needs = needs(&items[at]);
                stack.extend(needs.iter().rev().filter_map(|need| places.get(need).copied()).map(Visit::Enter));
            }
        }
    }
    order
}
