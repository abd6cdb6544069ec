//! Disjoint sets that several threads can merge at once.
//!
//! A parent is always smaller than its child, so no race can make a cycle.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Result;
use crate::input::NONE;
use crate::runtime::Workers;

pub(crate) struct UnionFind {
    parents: Vec<AtomicU32>,
}

impl UnionFind {
    pub fn new(len: usize, workers: &Workers) -> Result<Self> {
        Ok(Self { parents: workers.tabulate(len, |item| AtomicU32::new(item as u32))? })
    }

    /// The smallest item of the set.
    #[inline(always)]
    pub fn find(&self, mut item: u32) -> u32 {
        loop {
            let parent = self.parents[item as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.parents[item as usize].store(grandparent, Relaxed);
            item = grandparent;
        }
    }

    #[inline(always)]
    pub fn merge(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.find(a), self.find(b));
            let (root, child) = (a.min(b), a.max(b));
            if a == b
                || self.parents[child as usize]
                    .compare_exchange(child, root, Relaxed, Relaxed)
                    .is_ok()
            {
                return;
            }
        }
    }

    /// Numbers the sets, and returns each item's number and each set's summed size. An item of
    /// size zero must be alone, and gets [`NONE`].
    pub fn into_labels(self, size: impl Fn(usize) -> u32) -> (Vec<u32>, Vec<u32>) {
        let mut labels: Vec<u32> = self.parents.into_iter().map(AtomicU32::into_inner).collect();
        // Which items are roots is unpredictable, so the next set's size is always at hand.
        let (mut sizes, mut count) = (vec![0], 0);
        for item in 0..labels.len() {
            let (parent, size) = (labels[item] as usize, size(item));
            let label = std::hint::select_unpredictable(parent == item, count, labels[parent]);
            sizes[label as usize] += size;
            labels[item] = if size == 0 { NONE } else { label };
            count += u32::from((parent == item) & (size > 0));
            if sizes.len() == count as usize {
                sizes.resize(2 * sizes.len(), 0);
            }
        }
        sizes.truncate(count as usize);
        (labels, sizes)
    }
}
