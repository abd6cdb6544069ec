//! The preference vectors of DiSH.
//!
//! The rows within `eps` of a row along one axis are a *slab*: a range of the rows sorted along that
//! axis. Slabs are sets of bits, so the support of some axes is a count of common bits, and costs
//! the same however dense the data is.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{Dish, DishStrategy};
use crate::points::Groups;
use crate::runtime::{Workers, memory};
use crate::{Dense, Result};

/// Prefixes of each sorted axis that are stored as sets. Each takes a bit for each input value.
const PREFIXES: usize = 128;

/// Words that are read between two polls of the monitor.
const POLL_WORDS: usize = 1 << 20;

/// Row after row, whether each axis is tight.
pub(super) fn preference_vectors(
    points: Dense,
    dish: &Dish,
    groups: &Groups,
    workers: &Workers,
) -> Result<Vec<bool>> {
    let (columns, words) = (points.columns(), points.rows().div_ceil(64));
    memory::expect(
        columns,
        14 * points.rows() + 8 * words * (PREFIXES + 2 + 2 * workers.threads()),
    )?;
    workers.begin("sorting axes", columns);
    let axes = workers.map(0..columns, |axis| {
        workers.advance(1)?;
        Ok(SortedAxis::new(points, axis))
    })?;

    workers.begin("local subspaces", groups.first_rows.len());
    let mut by_point = vec![false; groups.first_rows.len() * columns];
    let tasks = by_point.chunks_mut(64 * columns).zip(groups.first_rows.chunks(64));
    workers.map_with(tasks, Sets::default, |sets, (preferences, rows)| {
        for (preference, &row) in preferences.chunks_exact_mut(columns).zip(rows) {
            let values = points.row(row as usize);
            let search = AxisSearch { axes: &axes, values, dish, words, sets, workers };
            workers.arch.dispatch(search)?.into_iter().for_each(|axis| preference[axis] = true);
        }
        workers.advance(rows.len())
    })?;
    workers.tabulate(points.values().len(), |at| {
        by_point[groups.points[at / columns] as usize * columns + at % columns]
    })
}

struct SortedAxis {
    values: Vec<f64>,
    rows: Vec<u32>,
    /// Set `i` holds the first `i * stride` rows, or all.
    prefixes: Vec<u64>,
    stride: usize,
}

impl SortedAxis {
    fn new(points: Dense, axis: usize) -> Self {
        let mut sorted: Vec<(f64, u32)> =
            (0..points.rows()).map(|row| (points.row(row)[axis], row as u32)).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (values, rows): (Vec<f64>, Vec<u32>) = sorted.into_iter().unzip();
        let (words, stride) = (rows.len().div_ceil(64), rows.len().div_ceil(PREFIXES));
        let mut prefixes = Vec::with_capacity(words * (1 + rows.len().div_ceil(stride)));
        prefixes.resize(words, 0);
        for more in rows.chunks(stride) {
            let end = prefixes.len();
            prefixes.extend_from_within(end - words..);
            flip(&mut prefixes[end..], more);
        }
        Self { values, rows, prefixes, stride }
    }

    /// The places of the rows within `eps` of `centre`.
    fn slab(&self, centre: f64, eps: f64) -> Range<usize> {
        self.values.partition_point(|value| centre - value > eps)
            ..self.values.partition_point(|value| value - centre <= eps)
    }

    /// Makes `set` the rows of a slab: the difference of the nearest prefixes, corrected at its ends.
    #[inline(always)]
    fn fill(&self, slab: Range<usize>, set: &mut [u64]) {
        let ends = [slab.start, slab.end];
        let nearest = ends.map(|end| (end + self.stride / 2) / self.stride);
        let [low, high] = nearest.map(|prefix| &self.prefixes[prefix * set.len()..][..set.len()]);
        for ((word, low), high) in set.iter_mut().zip(low).zip(high) {
            *word = low ^ high;
        }
        for (end, prefix) in ends.into_iter().zip(nearest) {
            let stored = self.rows.len().min(prefix * self.stride);
            flip(set, &self.rows[stored.min(end)..stored.max(end)]);
        }
    }
}

#[inline(always)]
fn flip(set: &mut [u64], rows: &[u32]) {
    rows.iter().for_each(|&row| set[row as usize / 64] ^= 1 << (row % 64));
}

#[derive(Default)]
struct Sets {
    /// By axis.
    slabs: Vec<u64>,
    /// The rows that support the chosen axes, at each depth of the search.
    supporters: Vec<u64>,
    unpolled_words: usize,
}

/// An axis that could be added, and the support that it would leave.
#[derive(Clone, Copy)]
struct Candidate {
    axis: usize,
    support: usize,
}

/// Some chosen axes, and how they may grow.
struct Branch {
    chosen: Vec<usize>,
    support: usize,
    /// In descending order of their axes.
    candidates: Vec<Candidate>,
}

impl Branch {
    /// Takes at once the axes that cost no support, as both strategies would in the end.
    fn new(mut chosen: Vec<usize>, support: usize, mut candidates: Vec<Candidate>) -> Self {
        let free = candidates.extract_if(.., |candidate| candidate.support == support);
        chosen.extend(free.map(|candidate| candidate.axis));
        Self { chosen, support, candidates }
    }
}

/// Finds the tight axes of one row.
struct AxisSearch<'a> {
    axes: &'a [SortedAxis],
    values: &'a [f64],
    dish: &'a Dish<'a>,
    words: usize,
    sets: &'a mut Sets,
    workers: &'a Workers<'a>,
}

impl WithSimd for AxisSearch<'_> {
    type Output = Result<Vec<usize>>;

    /// The loops over words are plain, and the compiler gives them the instructions.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, _: S) -> Result<Vec<usize>> {
        let (words, rows) = (self.words, self.axes[0].rows.len());
        self.sets.slabs.resize(self.axes.len() * words, 0);
        self.sets.supporters.resize((self.axes.len() + 1) * words, !0);
        let mut candidates = Vec::new();
        for (axis, sorted) in self.axes.iter().enumerate().rev() {
            let slab = sorted.slab(self.values[axis], self.dish.eps);
            if slab.len() >= self.dish.min_samples {
                candidates.push(Candidate { axis, support: slab.len() });
                sorted.fill(slab, &mut self.sets.slabs[axis * words..][..words]);
            }
        }
        let root = Branch::new(Vec::new(), rows, candidates);
        match self.dish.strategy {
            DishStrategy::Greedy => self.greedy(root),
            DishStrategy::Exhaustive => self.exhaustive(root),
        }
    }
}

impl AxisSearch<'_> {
    #[inline(always)]
    fn greedy(&mut self, mut branch: Branch) -> Result<Vec<usize>> {
        let mut depth = 0;
        // Of equals this is the last, which is the lowest axis.
        while let Some(best) =
            (0..branch.candidates.len()).max_by_key(|&place| branch.candidates[place].support)
        {
            let added = branch.candidates.remove(best);
            branch = self.grow(&branch, added, depth)?;
            depth += 1;
        }
        Ok(branch.chosen)
    }

    /// Branch and bound, in lexicographic order, so that the first of equal sets is kept.
    #[inline(always)]
    fn exhaustive(&mut self, root: Branch) -> Result<Vec<usize>> {
        let (mut best, mut best_support) = (root.chosen.clone(), root.support);
        let mut path = vec![root];
        while let Some(depth) = path.len().checked_sub(1) {
            let branch = &mut path[depth];
            let most_axes = branch.chosen.len() + branch.candidates.len();
            let Some(added) = branch.candidates.pop().filter(|_| most_axes >= best.len()) else {
                path.pop();
                continue;
            };
            if (most_axes, added.support) > (best.len(), best_support) {
                let grown = self.grow(branch, added, depth)?;
                if (grown.chosen.len(), grown.support) > (best.len(), best_support) {
                    (best, best_support) = (grown.chosen.clone(), grown.support);
                }
                path.push(grown);
            }
        }
        Ok(best)
    }

    /// Adds an axis to the branch whose supporters are at `depth`, and leaves the new ones below.
    #[inline(always)]
    fn grow(&mut self, branch: &Branch, added: Candidate, depth: usize) -> Result<Branch> {
        let (words, Sets { slabs, supporters, unpolled_words }) = (self.words, &mut *self.sets);
        let (before, after) = supporters[depth * words..][..2 * words].split_at_mut(words);
        for ((word, before), slab) in after.iter_mut().zip(before).zip(&slabs[added.axis * words..])
        {
            *word = *before & slab;
        }
        let mut candidates = Vec::with_capacity(branch.candidates.len());
        for &Candidate { axis, .. } in &branch.candidates {
            let mut support = 0;
            for (word, slab) in after.iter().zip(&slabs[axis * words..]) {
                support += (word & slab).count_ones() as usize;
            }
            if support >= self.dish.min_samples {
                candidates.push(Candidate { axis, support });
            }
        }
        *unpolled_words += (words + 16) * (1 + branch.candidates.len());
        if *unpolled_words > POLL_WORDS {
            *unpolled_words = 0;
            self.workers.advance(0)?;
        }
        let chosen = [&branch.chosen[..], &[added.axis]].concat();
        Ok(Branch::new(chosen, added.support, candidates))
    }
}
