//! Collapses equal rows into one point.
//!
//! `m` equal rows would make `m²` tied edges. They get the same offers from all other rows, so one
//! point with their summed mass stands for them, and the walk emits its rows in ascending order.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Masses, Points};
use crate::input::NONE;
use crate::runtime::{Workers, memory, prefetch, spans};
use crate::{Result, Sparse};

/// From this many columns, a row is hashed faster as bytes than word by word.
const WIDE: usize = 32;

/// Rows in one table, so that it stays in a core's own cache.
const SHARD_ROWS: usize = 1 << 16;

/// What decides whether two dense rows are equal. Adding zero makes the two zeros one.
fn dense_words(row: &[f64]) -> impl Iterator<Item = u64> {
    row.iter().map(|value| (value + 0.0).to_bits())
}

/// What decides whether two sparse rows are equal.
fn sparse_words(matrix: Sparse<'_>, row: usize) -> impl Iterator<Item = (u32, u64)> {
    let (columns, values) = matrix.row(row);
    let entries = columns.iter().zip(values).filter(|&(_, &value)| value != 0.0);
    entries.map(|(&column, value)| (column, value.to_bits()))
}

#[inline(always)]
fn hash_of(words: impl Iterator<Item: Hash>) -> u64 {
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

    /// Equal rows are one point if `collapses` holds for their values.
    pub fn of_dense(
        points: Points,
        collapses: impl Fn(&[f64]) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        let (len, columns) = (points.rows(), points.columns());
        if let Some(rows) = points.as_dense().filter(|_| columns < WIDE) {
            let hash = |row| hash_of(dense_words(rows.row(row)));
            let equal = |_: &mut _, a, b| Ok(rows.row(a) == rows.row(b));
            return Self::find(len, hash, equal, |row| collapses(rows.row(row)), workers);
        }
        // Rows that must stay apart get no hash but their own number.
        let hashes = points.convert(1, workers, |first, rows, hashes| {
            let mut words = Vec::with_capacity(columns);
            for ((number, row), hash) in (first..).zip(rows.chunks_exact(columns)).zip(hashes) {
                words.clear();
                words.extend(dense_words(row));
                let own = if collapses(row) { 0 } else { number + 1 };
                *hash = hash_of([(bytemuck::cast_slice::<_, u8>(&words), own)].into_iter());
            }
            Ok(())
        })?;
        let equal = |buffer: &mut _, a: usize, b: usize| {
            let (a, b) = points.read(&[a as u32, b as u32], buffer)?.split_at(columns);
            Ok(a == b && collapses(a))
        };
        Self::find(len, |row| hashes[row], equal, |_| true, workers)
    }

    /// What stands for a row where it is not at hand. Unequal rows share one with a chance of 2⁻¹²⁸.
    pub fn digest(row: &[f64]) -> u128 {
        let words: Vec<u64> = dense_words(row).collect();
        xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&words))
    }

    /// Rows whose [digest](Self::digest) is `apart` are never one point.
    pub fn of_digests(digests: &[u128], apart: Option<u128>, workers: &Workers) -> Result<Self> {
        let equal = |_: &mut _, a: usize, b: usize| Ok(digests[a] == digests[b]);
        let collapses = |row: usize| Some(digests[row]) != apart;
        Self::find(digests.len(), |row| digests[row] as u64, equal, collapses, workers)
    }

    pub fn of_sparse(
        rows: Sparse,
        collapses: impl Fn(&[f64]) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        let equal = |_: &mut _, a, b| Ok(sparse_words(rows, a).eq(sparse_words(rows, b)));
        let collapses = |row| collapses(rows.row(row).1);
        Self::find(rows.rows(), |row| hash_of(sparse_words(rows, row)), equal, collapses, workers)
    }

    /// Rows are one point if they are `equal` and `collapses` holds for them.
    fn find(
        rows: usize,
        hash: impl Fn(usize) -> u64 + Sync,
        equal: impl Fn(&mut Vec<f64>, usize, usize) -> Result<bool> + Sync,
        collapses: impl Fn(usize) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(rows, 32)?;
        let shards = rows.div_ceil(SHARD_ROWS).next_multiple_of(workers.threads());
        let task = rows.div_ceil(8 * workers.threads()).clamp(256, 4 * SHARD_ROWS);
        // Each entry is half of a hash above a row.
        let parts = workers.map(spans(rows, task), |span| {
            let mut entries: Vec<Vec<u64>> =
                (0..shards).map(|_| Vec::with_capacity(span.len() / shards * 9 / 8 + 8)).collect();
            for row in span {
                let hash = hash(row);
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
                let (mut links, mut buffer, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
                last_rows.clear();
                for &entry in parts.iter().flat_map(|entries| &entries[shard]) {
                    let row = entry as u32;
                    let is_equal = |last: &u64| {
                        last >> 32 == entry >> 32
                            && equal(&mut buffer, *last as u32 as usize, row as usize)
                                .unwrap_or_else(|error| {
                                    outcome = Err(error);
                                    false
                                })
                    };
                    match last_rows.entry(spread(&entry), is_equal, spread) {
                        Entry::Occupied(mut last) if collapses(row as usize) => {
                            links.push((std::mem::replace(last.get_mut(), entry) as u32, row))
                        }
                        Entry::Occupied(_) => {}
                        Entry::Vacant(slot) => drop(slot.insert(entry)),
                    }
                }
                outcome.map(|()| links)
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
pub(crate) struct Groups {
    /// By point.
    pub first_rows: Arc<[u32]>,
    /// By row.
    pub points: Vec<u32>,
    next: Vec<u32>,
}

impl Groups {
    pub fn new(duplicates: Duplicates, first_rows: Arc<[u32]>) -> Result<Self> {
        memory::expect(duplicates.rows, size_of::<u32>())?;
        let mut points = vec![0; duplicates.rows];
        (0..).zip(&*first_rows).for_each(|(point, &row)| points[row as usize] = point);
        for (row, &next) in duplicates.next.iter().enumerate().filter(|&(_, &next)| next != NONE) {
            points[next as usize] = points[row];
        }
        Ok(Self { first_rows, points, next: duplicates.next })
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

    /// Prepares a pass over the rows, which is at `row`, for the value of a later row's point.
    #[inline(always)]
    pub fn prefetch_ahead<T>(&self, row: usize, by_point: &[T]) {
        if let Some(&point) = self.points.get(row + 16) {
            prefetch(by_point.as_ptr().wrapping_add(point as usize));
        }
    }

    /// The next row of the same point, or [`NONE`].
    #[inline(always)]
    pub fn next_row(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NONE)
    }
}
