//! Neighbour lists, and the budget that keeps their size linear in the number of points.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Density, Floors, VisitLimit};
use crate::runtime::memory;
use crate::{Error, Result};

/// Lists are stored in runs of this many points. Threads fill whole runs, so nothing is copied to
/// join them, and a run's working set fits in a core's own cache.
pub(crate) const RUN: usize = 1024;

/// The lists of consecutive points.
#[derive(Debug, Clone)]
pub(crate) struct Run<T, O = usize> {
    /// List `i` is `items[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<O>,
    pub items: Vec<T>,
}

/// A run of words, of which a fit keeps one list for each point. So its offsets are small.
pub(crate) type CompactRun = Run<u32, u32>;

/// A place among the items of a [`Run`].
pub(crate) trait Offset: Copy + Default + TryFrom<usize> {
    fn index(self) -> usize;

    #[inline(always)]
    fn of(index: usize) -> Result<Self> {
        let too_long =
            |_| Error::OutOfMemory(format!("cannot store {index} neighbours in one piece"));
        index.try_into().map_err(too_long)
    }
}

impl Offset for usize {
    #[inline(always)]
    fn index(self) -> usize {
        self
    }
}

impl Offset for u32 {
    #[inline(always)]
    fn index(self) -> usize {
        self as usize
    }
}

impl<T> Run<T> {
    /// A counting sort of `items`, each with the number of its list.
    #[inline(always)]
    pub fn grouped(lists: usize, items: impl Iterator<Item = (usize, T)> + Clone) -> Result<Self>
    where
        T: bytemuck::Zeroable,
    {
        memory::expect(lists, size_of::<usize>())?;
        let mut offsets = vec![0; lists + 1];
        items.clone().for_each(|(list, _)| offsets[list] += 1);
        for list in 0..lists {
            offsets[list + 1] += offsets[list];
        }
        memory::expect(offsets[lists], size_of::<T>())?;
        let mut sorted: Vec<T> = bytemuck::zeroed_vec(offsets[lists]);
        items.for_each(|(list, item)| {
            offsets[list] -= 1;
            sorted[offsets[list]] = item;
        });
        Ok(Self { offsets, items: sorted })
    }
}

impl<T, O: Offset> Run<T, O> {
    /// An empty run with room for this many lists.
    pub fn new(lists: usize) -> Self {
        let mut offsets = Vec::with_capacity(lists + 1);
        offsets.push(O::default());
        Self { offsets, items: Vec::new() }
    }

    /// Removes all lists, and keeps their memory.
    pub fn clear(&mut self) {
        self.offsets.truncate(1);
        self.items.clear();
    }

    /// Appends the list of the next point.
    pub fn push(&mut self, most: usize, list: impl Iterator<Item = T>) -> Result<()> {
        memory::grow(&mut self.items, most)?;
        self.items.extend(list);
        self.end_list()
    }

    /// Makes the next list of the items that have been added since the last.
    #[inline(always)]
    pub fn end_list(&mut self) -> Result<()> {
        self.offsets.push(O::of(self.items.len())?);
        Ok(())
    }

    /// Gives back the room for items, if much of it is unused.
    pub fn trim(&mut self) {
        if self.items.capacity() > self.items.len() * 3 / 2 {
            self.items.shrink_to_fit();
        }
    }

    /// [`Self::list`], where those beyond the last are empty.
    pub fn list_or_none(&self, i: usize) -> &[T] {
        if i + 1 < self.offsets.len() { self.list(i) } else { &[] }
    }

    #[inline(always)]
    pub fn list(&self, i: usize) -> &[T] {
        &self.items[self.span(i)]
    }

    /// The places of list `i` among the items.
    #[inline(always)]
    pub fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i].index()..self.offsets[i + 1].index()
    }
}

/// Each point's core key, and the other points whose level from it is at most its core level.
///
/// A point that is not core has an infinite key, and lists all points within `max_eps`.
#[derive(Debug)]
pub(crate) struct Neighbourhoods {
    pub core_keys: Vec<f64>,
    pub runs: Vec<CompactRun>,
    /// What a scan has learnt of the other pairs, for the spanning tree.
    pub floors: Floors,
}

impl Neighbourhoods {
    #[inline(always)]
    pub fn of(&self, point: usize) -> &[u32] {
        self.runs[point / RUN].list(point % RUN)
    }
}

/// A number of edges that may still be stored. Ties can make a graph quadratic, so searches give
/// up once this is spent, and the fit takes a route that stores none.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    spent: AtomicUsize,
    /// A tree's search for the spanning tree gives up on this too.
    pub visit_limit: VisitLimit,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, spent: AtomicUsize::new(0), visit_limit: VisitLimit::new(usize::MAX) }
    }

    /// Another budget of this size, for a stage whose edges take the place of these.
    pub fn renewed(&self) -> Self {
        Self::new(self.limit)
    }

    /// The same, but of at most `limit` edges.
    pub fn renewed_within(&self, limit: usize) -> Self {
        Self::new(self.limit.min(limit))
    }

    /// Whether whole lists are worth trying. A finite radius may leave them far shorter than `min_samples`.
    pub fn may_hold_lists(&self, density: &Density) -> bool {
        density.max_key < f64::MAX || density.typical_size <= self.for_each_of(density.masses.len())
    }

    /// The edges that each of so many points may have on average.
    pub fn for_each_of(&self, points: usize) -> usize {
        self.limit / points.max(1)
    }

    pub fn spend(&self, edges: usize) {
        self.spent.fetch_add(edges, Relaxed);
    }

    #[inline(always)]
    pub fn allows(&self, edges: usize) -> bool {
        self.spent.load(Relaxed).saturating_add(edges) <= self.limit
    }

    pub fn is_exceeded(&self) -> bool {
        !self.allows(0) || self.visit_limit.is_exceeded()
    }
}

/// Filters without a branch. It has `put` write each item at `len`, which moves on past those that it
/// `keeps`, and returns the new `len`.
///
/// All tests come before the writes. A read after a write whose place is not yet known may wait for
/// that, which would chain each test to the one before.
#[inline(always)]
pub(crate) fn sift<T: Copy>(
    items: &[T],
    mut len: usize,
    keeps: impl Fn(&T) -> bool,
    mut put: impl FnMut(usize, T),
) -> usize {
    for items in items.chunks(64) {
        let mut kept = items.iter().rev().fold(0, |kept, item| 2 * kept + u64::from(keeps(item)));
        for &item in items {
            put(len, item);
            (len, kept) = (len + (kept & 1) as usize, kept >> 1);
        }
    }
    len
}
