//! Points stored in blocks of eight, column by column, so that a vector holds one column of
//! several points.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::Result;
use crate::metric::kernel::{Fold, Tally};
use crate::points::Points;
use crate::runtime::{Workers, memory};

/// Points in a block: the lanes of the widest vector.
pub(crate) const BLOCK: usize = 8;

/// One column of one block.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Column(pub [f64; BLOCK]);

#[derive(Debug, Clone)]
pub(crate) struct Blocks {
    pub data: Vec<Column>,
    pub columns: usize,
    pub len: usize,
}

impl Blocks {
    /// Copies the given rows. The last block is filled up with copies of the last row.
    pub fn gather(points: Points, rows: &[u32], workers: &Workers) -> Result<Self> {
        let (columns, blocks) = (points.columns(), rows.len().div_ceil(BLOCK));
        memory::expect(blocks * columns, size_of::<Column>())?;
        let mut data: Vec<Column> = bytemuck::zeroed_vec(blocks * columns);
        let size = 4096usize.div_ceil(columns);
        let tasks = data.chunks_mut(size * columns).zip(rows.chunks(size * BLOCK));
        workers.map_with(tasks, Vec::new, |buffer, (data, rows)| {
            let dense = points.as_dense();
            let read = if dense.is_some() { &[] } else { &*points.read(rows, buffer)? };
            for (number, block) in data.chunks_exact_mut(columns).enumerate() {
                for lane in 0..BLOCK {
                    let at = (number * BLOCK + lane).min(rows.len() - 1);
                    let row = match dense {
                        Some(all) => all.row(rows[at] as usize),
                        None => &read[at * columns..][..columns],
                    };
                    block.iter_mut().zip(row).for_each(|(column, &value)| column.0[lane] = value);
                }
            }
            Ok(())
        })?;
        Ok(Self { data, columns, len: rows.len() })
    }

    pub fn count(&self) -> usize {
        self.len.div_ceil(BLOCK)
    }

    #[inline(always)]
    pub fn block(&self, block: usize) -> &[Column] {
        &self.data[block * self.columns..][..self.columns]
    }

    /// The points that a block really holds.
    #[inline(always)]
    pub fn span(&self, block: usize) -> std::ops::Range<usize> {
        block * BLOCK..self.len.min((block + 1) * BLOCK)
    }

    #[inline(always)]
    pub fn point(&self, point: usize) -> impl Iterator<Item = f64> + Clone {
        self.block(point / BLOCK).iter().map(move |column| column.0[point % BLOCK])
    }

    /// The keys from each point of a block to a packet: one query in each lane, a vector a column.
    #[inline(always)]
    pub fn keys_to_packet<S: Simd, F: Fold>(
        &self,
        simd: S,
        fold: F,
        block: usize,
        packet: &[S::f64s],
    ) -> [S::f64s; BLOCK] {
        let mut tallies = [Tally::new(simd, fold); BLOCK];
        for (number, (column, &queries)) in self.block(block).iter().zip(packet).enumerate() {
            for (tally, &value) in tallies.iter_mut().zip(&column.0) {
                tally.add(number, queries, simd.splat_f64s(value));
            }
        }
        let mut keys = [simd.splat_f64s(0.0); BLOCK];
        for (key, tally) in keys.iter_mut().zip(&tallies) {
            *key = tally.key();
        }
        keys
    }

    /// The keys from each point of a block to each of a few queries.
    #[inline(always)]
    pub fn keys_to_points<S: Simd, F: Fold, const N: usize>(
        &self,
        simd: S,
        fold: F,
        block: usize,
        queries: [&[f64]; N],
    ) -> [Column; N] {
        let mut keys = [Column([0.0; BLOCK]); N];
        for part in 0..BLOCK / S::F64_LANES {
            let mut tallies = [Tally::new(simd, fold); N];
            for (number, column) in self.block(block).iter().enumerate() {
                let values = S::as_simd_f64s(&column.0).0[part];
                for (tally, query) in tallies.iter_mut().zip(queries) {
                    tally.add(number, simd.splat_f64s(query[number]), values);
                }
            }
            for (keys, tally) in keys.iter_mut().zip(&tallies) {
                S::as_mut_simd_f64s(&mut keys.0).0[part] = tally.key();
            }
        }
        keys
    }
}

/// Views a vector as its lanes.
#[inline(always)]
pub(crate) fn lanes<S: Simd>(vector: &S::f64s) -> &[f64] {
    bytemuck::cast_slice(std::slice::from_ref(vector))
}

#[inline(always)]
pub(crate) fn lanes_mut<S: Simd>(vector: &mut S::f64s) -> &mut [f64] {
    bytemuck::cast_slice_mut(std::slice::from_mut(vector))
}

/// Whether `a <= b` in any lane.
#[inline(always)]
pub(crate) fn any_within<S: Simd>(simd: S, a: S::f64s, b: S::f64s) -> bool {
    any::<S>(simd.less_than_or_equal_f64s(a, b))
}

/// Whether any lane of a mask is set.
#[inline(always)]
pub(crate) fn any<S: Simd>(mask: S::m64s) -> bool {
    // A mask is a bit or a word for each lane; either way it is zero if no lane is set.
    let bytes = bytemuck::bytes_of(&mask);
    match bytemuck::try_cast_slice::<u8, u64>(bytes) {
        Ok(words) if bytes.len() >= 8 => words.iter().fold(0, |any, word| any | word) != 0,
        _ => bytes[0] != 0,
    }
}
