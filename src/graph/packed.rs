//! How the graph's edges are stored.
//!
//! Those of a point lie together, in 32-bit words, so that they can be prefetched: the number of its
//! neighbours, the neighbours, and the long edges. They take the place of the point's neighbour list.

use crate::Result;
use crate::neighbours::{CompactRun, Edge, Offset, RUN};
use crate::runtime::memory;

/// Words before a point's edges.
pub(super) const HEADER: usize = 1;

/// The words of a long edge: its target, and two for its level.
const LONG: usize = 3;

/// The edges from one point.
pub(crate) struct Edges<'a> {
    pub core_distance: f64,
    /// Those of the first kind, which offer the core distance.
    pub neighbours: &'a [u32],
    long: &'a [[u32; LONG]],
}

impl<'a> Edges<'a> {
    #[inline(always)]
    pub(super) fn unpack(core_distance: f64, words: &'a [u32]) -> Self {
        let (header, words) = words.split_at(HEADER);
        let (neighbours, long) = words.split_at(header[0] as usize);

        Self { core_distance, neighbours, long: long.as_chunks().0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.neighbours.len() + self.long.len()
    }

    /// The others, each with its target and its own length, which is its offer.
    #[inline(always)]
    pub fn long(&self) -> impl ExactSizeIterator<Item = (u32, f64)> {
        self.long.iter().map(|&[to, a, b]| (to, bytemuck::cast([a, b])))
    }

    /// Shows `each` the target and the offer of every edge.
    #[inline(always)]
    pub fn for_each(&self, mut each: impl FnMut(u32, f64)) {
        for &to in self.neighbours {
            each(to, self.core_distance);
        }
        for (to, level) in self.long() {
            each(to, level);
        }
    }
}

/// Appends the next point to `run`. `append` adds its neighbours to the words.
#[inline(always)]
pub(super) fn push_point(
    run: &mut CompactRun,
    append: impl FnOnce(&mut Vec<u32>) -> Result<()>,
) -> Result<()> {
    let start = run.items.len();
    run.items.push(0);
    append(&mut run.items)?;
    run.items[start] = (run.items.len() - start - HEADER) as u32;
    run.end_list()
}

/// Adds long edges from the points of `run`, in place. Their keys are their levels.
pub(super) fn insert_long_edges(run: &mut CompactRun, edges: &[&[Edge]]) -> Result<()> {
    let (edges, mut cursors) = (edges.iter().copied().flatten(), [0; RUN]);
    edges.clone().for_each(|edge| cursors[edge.from as usize % RUN] += LONG);
    let (mut shift, mut unmoved) = (cursors.iter().sum::<usize>(), run.items.len());
    let len = u32::of(unmoved + shift)?.index();
    if len > run.items.capacity() {
        memory::expect(len, size_of::<u32>())?;
        run.items.reserve_exact(shift);
    }
    run.items.resize(len, 0);
    // From the last point back, the words after it move up to make room for its edges.
    for (end, cursor) in run.offsets[1..].iter_mut().zip(&mut cursors).rev() {
        let (old_end, added) = (end.index(), *cursor);
        (*end, *cursor) = ((old_end + shift) as u32, old_end + shift);
        if added > 0 {
            run.items.copy_within(old_end..unmoved, old_end + shift);
            (unmoved, shift) = (old_end, shift - added);
        }
    }
    for edge in edges {
        let (cursor, [a, b]) = (&mut cursors[edge.from as usize % RUN], bytemuck::cast(edge.key));
        *cursor -= LONG;
        run.items[*cursor..][..LONG].copy_from_slice(&[edge.to, a, b]);
    }
    Ok(())
}
