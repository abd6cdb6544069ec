//! Cuts the points into tiles, so that a tile's points are near each other.
//!
//! Any tiling gives the same result. A good one lets the scan skip pairs of tiles and tighten its limits
//! early, and spares the spanning tree the tiles that hold a few points of many clusters.
//!
//! Wide rows are tiled by their [cells](super::cells). Others are cut again and again by a plane
//! between two means, found on a sample. In many dimensions such planes cut through every cluster.

use std::ops::Range;

use super::products::PANEL;
use super::{Cells, Squares};
use crate::Result;
use crate::neighbours::Run;
use crate::points::{Estimate, Points};
use crate::runtime::{Workers, memory, vectorised};

/// The most points in a tile. Its codes then fit in a core's own cache, up to 1,536 columns.
pub(super) const TILE: usize = 6 * PANEL;

/// Cells are found for more columns and rows than these.
const PLANE_COLUMNS: usize = 24;
const PLANE_ROWS: usize = 8 * TILE;

/// A point leaves its cell if its key to the centre is this many times the median, as it would make a
/// wide tile of a narrow one.
const STRAY: f64 = 8.0;

/// A tile ends with its bunch if the key to the next centre is this many times their median keys.
const BREAK: f64 = 3.0;

/// A clump is cut out of its cell if the keys from one of its points jump by this factor at its edge.
const JUMP: f64 = 3.0;

/// A smaller clump would cost more as a tile than it saves. So would one below a quarter of the root of
/// the number of rows, as the [gaps](super::gaps) take memory for each pair of tiles.
const LEAST_CLUMP: usize = 48;

const SAMPLE: usize = 48;
const REFINEMENTS: usize = 2;

/// Below this depth parts are cut in half, which bounds the time.
const FREE_DEPTH: usize = 32;

/// Points in one task of measuring their heights.
const TASK: usize = 2048;

#[derive(Debug, Clone)]
pub(crate) struct Tiling {
    /// The input row of each point.
    pub rows: Vec<u32>,
    /// Tile `t` holds the points `starts[t]..starts[t + 1]`.
    starts: Vec<usize>,
}

/// The plane halfway between two means. A point's height is 0 on it, and -1 and 1 at the means.
struct Plane<'a> {
    means: [Vec<f64>; 2],
    /// A factor of one for each column.
    ones: &'a [f64],
}

/// Rows that lie together: a cell, or a clump within one.
struct Bunch {
    centre: Vec<f64>,
    /// The median key to the centre.
    median: f64,
    rows: Vec<u32>,
}

impl Tiling {
    pub fn in_order(rows: Vec<u32>) -> Self {
        Self { starts: (0..rows.len()).step_by(TILE).chain([rows.len()]).collect(), rows }
    }

    /// `ends` are the places in `rows` at which a tile must end, the last one included.
    pub fn cut_at(rows: Vec<u32>, ends: impl Iterator<Item = usize>) -> Self {
        let (mut starts, mut start) = (Vec::new(), 0);
        for end in ends {
            // Parts of about one size serve better than full tiles and a small rest.
            let size = (end - start).div_ceil((end - start).div_ceil(TILE).max(1));
            starts.extend((start..end).step_by(size.max(1).next_multiple_of(PANEL)));
            start = end;
        }
        starts.push(start);
        Self { rows, starts }
    }

    /// `squares` describes the keys, if they are sums of squares.
    pub fn by_position(
        points: Points,
        rows: Vec<u32>,
        squares: Option<Squares>,
        workers: &Workers,
    ) -> Result<Self> {
        match squares.filter(|_| points.columns() > PLANE_COLUMNS && rows.len() > PLANE_ROWS) {
            Some(squares) => Self::by_cells(points, &rows, &squares, workers),
            None => Self::by_planes(TILE, points, rows, workers),
        }
    }

    fn by_cells(
        points: Points,
        rows: &[u32],
        squares: &Squares,
        workers: &Workers,
    ) -> Result<Self> {
        let cells = Cells::find(points, rows, usize::MAX, squares, workers)?;
        let homes = cells.nearest(points, rows, 1, workers)?.into_iter().map(usize::from);
        let members = Run::grouped(cells.len(), homes.zip(rows.iter().copied()))?;
        let centres = cells.centres.chunks_exact(points.columns());
        let tasks = centres.enumerate().filter(|&(cell, _)| !members.list(cell).is_empty());
        let least = LEAST_CLUMP.max(rows.len().isqrt() / 4);
        let parts = workers.map(tasks, |(cell, centre)| {
            Bunch::of_cell(members.list(cell), centre, least, points, squares)
        })?;
        let (bunches, strays): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (bunches, strays) = (bunches.iter().flatten().collect::<Vec<_>>(), strays.concat());
        let (mut near, mut ends) = (Vec::new(), Vec::new());
        for (at, own) in bunches.iter().enumerate() {
            near.extend(&own.rows);
            if bunches.get(at + 1).is_none_or(|next| {
                squares.between(&own.centre, &next.centre) > BREAK * own.median.min(next.median)
            }) {
                ends.push(near.len());
            }
        }
        let tiling = Self::cut_at(near, ends.into_iter());
        if strays.is_empty() {
            return Ok(tiling);
        }
        Ok(tiling.joined(&Self::by_planes(TILE, points, strays, workers)?, 0))
    }

    /// Tiles of at most so many points, and at least a twelfth of that.
    pub(super) fn by_planes(
        most: usize,
        points: Points,
        rows: Vec<u32>,
        workers: &Workers,
    ) -> Result<Self> {
        workers.begin("indexing", rows.len());
        memory::expect(rows.len(), 16)?;
        let mut members: Vec<(f32, u32)> = rows.into_iter().map(|row| (0.0, row)).collect();
        let (mut starts, ones) = (vec![members.len()], &vec![1.0; points.columns()]);
        let mut layer = vec![(0, &mut members[..])];
        for depth in 0.. {
            let (tiles, mut parts): (Vec<_>, Vec<_>) =
                layer.into_iter().partition(|(_, members)| members.len() <= most);
            starts.extend(tiles.iter().map(|&(start, _)| start));
            workers.advance(tiles.iter().map(|(_, members)| members.len()).sum())?;
            if parts.is_empty() {
                break;
            }
            let planes = workers.map_with(&parts, Vec::new, |buffer, (_, members)| {
                let sample: [u32; SAMPLE] =
                    std::array::from_fn(|i| members[i * members.len() / SAMPLE].1);
                let sample = points.read(&sample, buffer)?;
                Ok(vectorised(
                    workers.arch,
                    #[inline(always)]
                    || Plane::through(sample, ones),
                ))
            })?;
            let tasks = parts.iter_mut().zip(&planes);
            let tasks = tasks.flat_map(|((_, members), plane)| {
                members.chunks_mut(TASK).map(move |members| (members, plane))
            });
            workers.map(tasks, |(members, plane)| plane.measure(members, points))?;
            let halves = workers.map(parts, |(start, members)| {
                let middle = cut(members, most, depth >= FREE_DEPTH);
                let (left, right) = members.split_at_mut(middle);
                Ok([(start, left), (start + middle, right)])
            })?;
            layer = halves.into_iter().flatten().collect();
        }
        starts.sort_unstable();
        Ok(Self { rows: members.into_iter().map(|(_, row)| row).collect(), starts })
    }

    /// These tiles and then the other's, whose rows are counted from `offset`.
    pub(super) fn joined(&self, other: &Self, offset: u32) -> Self {
        let later = other.starts[1..].iter().map(|start| start + self.rows.len());
        Self {
            rows: self
                .rows
                .iter()
                .copied()
                .chain(other.rows.iter().map(|row| row + offset))
                .collect(),
            starts: self.starts.iter().copied().chain(later).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn span(&self, tile: usize) -> Range<usize> {
        self.starts[tile]..self.starts[tile + 1]
    }

    #[inline(always)]
    pub fn points(&self, tile: usize) -> Range<u32> {
        self.starts[tile] as u32..self.starts[tile + 1] as u32
    }

    pub fn tile_of(&self, point: usize) -> usize {
        self.starts.partition_point(|&start| start <= point) - 1
    }
}

impl Bunch {
    /// Returns the bunches of a cell, and its strays. Clumps of at least `least` rows are cut out one by
    /// one, each around the row that is nearest to the centre.
    fn of_cell(
        rows: &[u32],
        centre: &[f64],
        least: usize,
        points: Points,
        squares: &Squares,
    ) -> Result<(Vec<Self>, Vec<u32>)> {
        let by_key = |from: &[f64], rows: &[u32]| -> Result<Vec<(f64, u32)>> {
            let mut keys = vec![0.0; rows.len()];
            points.estimate(from, &squares.factors, rows, &mut keys)?;
            let mut keyed: Vec<_> = keys.into_iter().zip(rows.iter().copied()).collect();
            keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            Ok(keyed)
        };
        let rows_of = |keyed: &[(f64, u32)]| {
            let mut rows: Vec<u32> = keyed.iter().map(|&(_, row)| row).collect();
            rows.sort_unstable();
            rows
        };
        let (mut bunches, mut rest) = (Vec::new(), by_key(centre, rows)?);
        while rest.len() >= least {
            let leader = points.read(&[rest[0].1], &mut Vec::new())?.to_vec();
            let keyed = by_key(&leader, &rows_of(&rest))?;
            let end = match (least..keyed.len()).find(|&at| keyed[at].0 > JUMP * keyed[at - 1].0) {
                Some(end) => end,
                None if bunches.is_empty() => break,
                None => keyed.len(),
            };
            // Two rows of a clump are twice as far apart, in keys, as each is from its mean.
            let (rows, median) = (rows_of(&keyed[..end]), keyed[end / 2].0 / 2.0);
            rest.retain(|(_, row)| rows.binary_search(row).is_err());
            bunches.push(Self { centre: leader, median, rows });
        }
        if bunches.is_empty() {
            let median = rest[rest.len() / 2].0;
            let strays = rest.split_off(rest.partition_point(|&(key, _)| key <= STRAY * median));
            bunches.push(Self { centre: centre.to_vec(), median, rows: rows_of(&rest) });
            rest = strays;
        }
        Ok((bunches, rows_of(&rest)))
    }
}

/// Orders the members by side, and returns how many lie on the first.
fn cut(members: &mut [(f32, u32)], most: usize, in_half: bool) -> usize {
    let (len, below) = (members.len(), members.iter().filter(|&&(height, _)| height < 0.0).count());
    let is_natural = !in_half && below > 0 && below < len;
    let natural = if is_natural { below.clamp(most / 12, len - most / 12) } else { len / 2 };
    let by_height = |a: &(f32, u32), b: &(f32, u32)| a.0.total_cmp(&b.0);
    // Whole panels waste no lanes. But the cut is not moved for that into a cluster beyond a gap.
    let panel = if most == TILE { PANEL } else { 1 };
    let aligned = ((natural + panel / 2) / panel).clamp(1, (len - 1) / panel) * panel;
    if members.select_nth_unstable_by(aligned, by_height).1.0.abs() < 0.7 || !is_natural {
        return aligned;
    }
    members.select_nth_unstable_by(natural, by_height);
    natural
}

impl<'a> Plane<'a> {
    /// The plane between two means of a sample. They start at two rows that are far apart.
    #[inline(always)]
    fn through(sample: &[f64], ones: &'a [f64]) -> Self {
        let (rows, first) = (sample.chunks_exact(ones.len()), &sample[..ones.len()]);
        let mut plane = Self { means: [first.to_vec(), first.to_vec()], ones };
        for end in [1, 0] {
            let mut farthest = (0.0, first);
            for row in rows.clone() {
                let key = plane.key(1 - end, row);
                farthest = if key > farthest.0 { (key, row) } else { farthest };
            }
            plane.means[end].copy_from_slice(farthest.1);
        }
        for _ in 0..REFINEMENTS {
            let (mut sums, mut counts) = (plane.means.clone(), [1.0; 2]);
            for row in rows.clone() {
                let side = usize::from(plane.key(0, row) >= plane.key(1, row));
                sums[side].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                counts[side] += 1.0;
            }
            for (sums, count) in sums.iter_mut().zip(counts) {
                sums.iter_mut().for_each(|sum| *sum /= count);
            }
            plane.means = sums;
        }
        plane
    }

    /// The squared distance of a row from one of the means.
    #[inline(always)]
    fn key(&self, end: usize, row: &[f64]) -> f64 {
        Estimate { from: &self.means[end], factors: self.ones, divisors: &[] }.of(0, row)
    }

    /// Sets the height of each member.
    fn measure(&self, members: &mut [(f32, u32)], points: Points) -> Result<()> {
        let (scale, mut keys) = (self.key(0, &self.means[1]).recip(), [[0.0; 16]; 2]);
        for members in members.chunks_mut(16) {
            let rows: [u32; 16] = std::array::from_fn(|at| members[at.min(members.len() - 1)].1);
            for (mean, keys) in self.means.iter().zip(&mut keys) {
                points.estimate(mean, self.ones, &rows[..members.len()], keys)?;
            }
            for (at, member) in members.iter_mut().enumerate() {
                // Equal means give no number, whose sign would differ between processors.
                let height = (keys[0][at] - keys[1][at]) * scale;
                member.0 = if height.is_nan() { 0.0 } else { height as f32 };
            }
        }
        Ok(())
    }
}
