//! Collapses equal rows into one point.
//!
//! `m` equal rows would make `m²` tied edges. They get the same offers from all other rows, so one
//! point with their summed mass stands for them, and the walk emits its rows in ascending order.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::index::Masses;
use crate::input::NONE;
use crate::metric::prepare::Geometry;
use crate::runtime::{Workers, memory, prefetch};
use crate::{Dense, Result, Sparse};

/// Rows in one table, so that it stays in a core's own cache.
const SHARD_ROWS: usize = 1 << 16;

/// What decides whether two dense rows are equal. Adding zero makes the two zeros one.
pub(crate) fn dense_words(row: &[f64]) -> impl Iterator<Item = u64> {
    row.iter().map(|value| (value + 0.0).to_bits())
}

/// What decides whether two sparse rows are equal.
pub(crate) fn sparse_words(matrix: Sparse<'_>, row: usize) -> impl Iterator<Item = (u32, u64)> {
    let (columns, values) = matrix.row(row);
    let entries = columns.iter().zip(values).filter(|&(_, &value)| value != 0.0);
    entries.map(|(&column, value)| (column, value.to_bits()))
}

#[inline(always)]
pub(crate) fn hash_of(words: impl Iterator<Item: Hash>) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    words.for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}

/// Which rows repeat an earlier one.
#[derive(Debug)]
pub(crate) struct Duplicates {
    rows: usize,
    /// The next equal row of each, or [`NONE`]. Empty if no row repeats.
    next: Vec<u32>,
}

impl Duplicates {
    pub fn none(rows: usize) -> Self {
        Self { rows, next: Vec::new() }
    }

    pub fn of_dense(points: Dense, geometry: &Geometry, workers: &Workers) -> Result<Self> {
        let words = |row| dense_words(points.row(row));
        Self::find(points.rows(), words, |row| geometry.collapses(points.row(row)), workers)
    }

    /// Rows are equal if they have equal `words` and `collapses` holds for them.
    pub fn find<W: Iterator<Item: Hash + Eq>>(
        rows: usize,
        words: impl Fn(usize) -> W + Sync,
        collapses: impl Fn(usize) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(rows, 32)?;
        let shards = rows.div_ceil(SHARD_ROWS).next_multiple_of(workers.threads());
        let task = rows.div_ceil(8 * workers.threads()).clamp(256, 4 * SHARD_ROWS);
        // Each entry is half of a hash above a row.
        let parts = workers.map(crate::runtime::spans(rows, task), |span| {
            let mut entries: Vec<Vec<u64>> =
                (0..shards).map(|_| Vec::with_capacity(span.len() / shards * 9 / 8 + 8)).collect();
            for row in span {
                let hash = hash_of(words(row));
                entries[(((hash & 0xffff_ffff) * shards as u64) >> 32) as usize]
                    .push(hash >> 32 << 32 | row as u64);
                if row % 4096 == 0 {
                    workers.advance(0)?;
                }
            }
            Ok(entries)
        })?;
        let links = workers.map_with(
            0..shards,
            || HashTable::<u64>::with_capacity(rows / shards * 9 / 8),
            |last_rows, shard| {
                let spread = |entry: &u64| (entry >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let mut links = Vec::new();
                last_rows.clear();
                for &entry in parts.iter().flat_map(|entries| &entries[shard]) {
                    let row = entry as u32;
                    let is_equal = |last: &u64| {
                        last >> 32 == entry >> 32
                            && words(*last as u32 as usize).eq(words(row as usize))
                    };
                    match last_rows.entry(spread(&entry), is_equal, spread) {
                        Entry::Occupied(mut last) if collapses(row as usize) => {
                            links.push((std::mem::replace(last.get_mut(), entry) as u32, row))
                        }
                        Entry::Occupied(_) => {}
                        Entry::Vacant(slot) => drop(slot.insert(entry)),
                    }
                }
                Ok(links)
            },
        )?;
        let mut next = Vec::new();
        if links.iter().any(|links| !links.is_empty()) {
            next.resize(rows, NONE);
            links.iter().flatten().for_each(|&(earlier, row)| next[earlier as usize] = row);
        }
        Ok(Self { rows, next })
    }

    /// The first of each set of equal rows, in ascending order.
    pub fn distinct_rows(&self) -> Result<Vec<u32>> {
        memory::expect(self.rows, 12)?;
        if self.next.is_empty() {
            return Ok((0..self.rows as u32).collect());
        }
        let mut repeats = vec![false; self.rows + 1];
        self.next.iter().for_each(|&next| repeats[self.rows.min(next as usize)] = true);
        Ok((0..self.rows as u32).filter(|&row| !repeats[row as usize]).collect())
    }

    /// The mass of the points whose first rows are `first_rows`.
    pub fn masses(&self, first_rows: &[u32], row_masses: &Masses) -> Result<Masses> {
        if self.next.is_empty() && row_masses.are_equal() {
            return Ok(Masses::equal(self.rows));
        }
        memory::expect(self.rows, 2 * size_of::<f64>())?;
        let mut sums: Vec<f64> = (0..self.rows as u32).map(|row| row_masses.of(row)).collect();
        for (row, &next) in self.next.iter().enumerate().rev() {
            sums[row] += sums.get(next as usize).copied().unwrap_or(0.0);
        }
        Ok(row_masses.regrouped(first_rows.iter().map(|&row| sums[row as usize]).collect()))
    }
}

/// How an index's points stand for the rows.
#[derive(Debug)]
pub(crate) struct Groups<'a> {
    /// By point.
    pub first_rows: &'a [u32],
    /// By row.
    pub points: Vec<u32>,
    next: &'a [u32],
}

impl<'a> Groups<'a> {
    pub fn new(duplicates: &'a Duplicates, first_rows: &'a [u32]) -> Result<Self> {
        memory::expect(duplicates.rows, size_of::<u32>())?;
        let mut points = vec![0; duplicates.rows];
        (0..).zip(first_rows).for_each(|(point, &row)| points[row as usize] = point);
        for (row, &next) in duplicates.next.iter().enumerate().filter(|&(_, &next)| next != NONE) {
            points[next as usize] = points[row];
        }
        Ok(Self { first_rows, points, next: &duplicates.next })
    }

    #[inline(always)]
    pub fn has_duplicates(&self) -> bool {
        !self.next.is_empty()
    }

    /// Prepares for [`Self::next_row`] of `row`, which may be [`NONE`].
    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        if self.has_duplicates() {
            prefetch(self.next.as_ptr().wrapping_add(row as usize));
        }
    }

    /// The next row of the same point, or [`NONE`].
    #[inline(always)]
    pub fn next_row(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NONE)
    }
}
