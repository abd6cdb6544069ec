//! Finds the fitted row that a new row repeats.

use std::hash::Hash;

use hashbrown::HashTable;

use crate::Result;
use crate::graph::hash_of;
use crate::runtime::{Workers, memory};

/// A table of the distinct fitted rows. Rows are equal if they have equal *words*.
pub(super) struct EqualRows(HashTable<u32>);

impl EqualRows {
    pub fn new<W: Iterator<Item: Hash + Eq>>(
        rows: usize,
        words: impl Fn(usize) -> W + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        let hashes = workers.tabulate(rows, |row| hash_of(words(row)))?;
        memory::expect(rows, 16)?;
        let mut table = HashTable::with_capacity(rows);
        for (row, &hash) in hashes.iter().enumerate() {
            let is_equal = |&other: &u32| words(other as usize).eq(words(row));
            table.entry(hash, is_equal, |&other| hashes[other as usize]).or_insert(row as u32);
            if row % (1 << 16) == 0 {
                workers.advance(0)?;
            }
        }
        Ok(Self(table))
    }

    /// For each of `len` new rows, the lowest fitted row that equals it, or -1.
    pub fn find<T: Hash + Eq, N: Iterator<Item = T>, F: Iterator<Item = T>>(
        &self,
        len: usize,
        new: impl Fn(usize) -> N + Sync,
        fitted: impl Fn(usize) -> F + Sync,
        workers: &Workers,
    ) -> Result<Vec<isize>> {
        workers.tabulate(len, |row| {
            let is_equal = |&other: &u32| fitted(other as usize).eq(new(row));
            self.0.find(hash_of(new(row)), is_equal).map_or(-1, |&other| other as isize)
        })
    }
}
