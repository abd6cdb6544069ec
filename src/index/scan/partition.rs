//! Cuts the points into tiles, so that a tile's points are near each other.
//!
//! Each cut is a plane between two means, found on a sample. Any tiling gives the same result;
//! a good one lets the scan skip pairs of tiles and tighten its limits early.

use std::ops::Range;

use super::products::PANEL;
use super::sum_of_lanes;
use crate::Result;
use crate::points::Points;
use crate::runtime::{Workers, memory, vectorised};

/// The most points in a tile. Its codes then fit in a core's own cache, up to 1,536 columns.
pub(super) const TILE: usize = 6 * PANEL;

/// No cut leaves a part smaller than this.
const SMALLEST: usize = 32;

const SAMPLE: usize = 48;
const REFINEMENTS: usize = 2;

/// Below this depth parts are cut in half, which bounds the time.
const FREE_DEPTH: usize = 32;

/// Points in one task of measuring their heights.
const TASK: usize = 2048;

#[derive(Debug)]
pub(crate) struct Tiling {
    /// The input row of each point.
    pub rows: Vec<u32>,
    /// Tile `t` holds the points `starts[t]..starts[t + 1]`.
    starts: Vec<usize>,
}

/// A point's height is 0 on the plane, and -1 and 1 at the two means.
struct Plane {
    normal: Vec<f64>,
    offset: f64,
}

impl Tiling {
    pub fn in_order(rows: Vec<u32>) -> Self {
        Self { starts: (0..rows.len()).step_by(TILE).chain([rows.len()]).collect(), rows }
    }

    pub fn by_position(points: Points, rows: Vec<u32>, workers: &Workers) -> Result<Self> {
        workers.begin("indexing", rows.len());
        memory::expect(rows.len(), 16)?;
        let mut members: Vec<(f32, u32)> = rows.into_iter().map(|row| (0.0, row)).collect();
        let mut starts = vec![members.len()];
        let mut level = vec![(0, &mut members[..])];
        for depth in 0.. {
            let (tiles, mut parts): (Vec<_>, Vec<_>) =
                level.into_iter().partition(|(_, members)| members.len() <= TILE);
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
                    || Plane::through(sample),
                ))
            })?;
            let tasks = parts.iter_mut().zip(&planes);
            let tasks = tasks.flat_map(|((_, members), plane)| {
                members.chunks_mut(TASK).map(move |members| (members, plane))
            });
            workers.map_with(tasks, Vec::new, |buffer, (members, plane)| {
                plane.measure(members, points, buffer, workers)
            })?;
            let halves = workers.map(parts, |(start, members)| {
                let middle = cut(members, depth >= FREE_DEPTH);
                let (left, right) = members.split_at_mut(middle);
                Ok([(start, left), (start + middle, right)])
            })?;
            level = halves.into_iter().flatten().collect();
        }
        starts.sort_unstable();
        Ok(Self { rows: members.into_iter().map(|(_, row)| row).collect(), starts })
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn span(&self, tile: usize) -> Range<usize> {
        self.starts[tile]..self.starts[tile + 1]
    }

    pub fn tile_of(&self, point: usize) -> usize {
        self.starts.partition_point(|&start| start <= point) - 1
    }
}

/// Orders the members by side, and returns how many lie on the first.
fn cut(members: &mut [(f32, u32)], in_half: bool) -> usize {
    let (len, below) = (members.len(), members.iter().filter(|&&(height, _)| height < 0.0).count());
    let is_natural = !in_half && below > 0 && below < len;
    let natural = if is_natural { below.clamp(SMALLEST, len - SMALLEST) } else { len / 2 };
    let by_height = |a: &(f32, u32), b: &(f32, u32)| a.0.total_cmp(&b.0);
    // Whole panels waste no lanes. But the cut is not moved for that into a cluster beyond a gap.
    let aligned = ((natural + PANEL / 2) / PANEL).clamp(1, (len - 1) / PANEL) * PANEL;
    if members.select_nth_unstable_by(aligned, by_height).1.0.abs() < 0.7 || !is_natural {
        return aligned;
    }
    members.select_nth_unstable_by(natural, by_height);
    natural
}

impl Plane {
    /// The plane between two means of a sample. They start at two rows that are far apart.
    #[inline(always)]
    fn through(sample: &[f64]) -> Self {
        let rows = sample.chunks_exact(sample.len() / SAMPLE);
        let first = &sample[..sample.len() / SAMPLE];
        let mut ends = [first.to_vec(), first.to_vec()];
        for end in [1, 0] {
            let mut farthest = (0.0, first);
            for row in rows.clone() {
                let key = sum_of_products(row, &ends[1 - end], |a, b| (a - b) * (a - b));
                farthest = if key > farthest.0 { (key, row) } else { farthest };
            }
            ends[end].copy_from_slice(farthest.1);
        }
        let mut plane = Self::between(&ends);
        for _ in 0..REFINEMENTS {
            let (mut sums, mut counts) = (ends.clone(), [1.0; 2]);
            for row in rows.clone() {
                let side = usize::from(plane.height(row) >= 0.0);
                sums[side].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                counts[side] += 1.0;
            }
            for ((end, sums), count) in ends.iter_mut().zip(sums).zip(counts) {
                end.iter_mut().zip(sums).for_each(|(mean, sum)| *mean = sum / count);
            }
            plane = Self::between(&ends);
        }
        plane
    }

    #[inline(always)]
    fn between([from, to]: &[Vec<f64>; 2]) -> Self {
        let scale = 2.0 / sum_of_products(from, to, |a, b| (a - b) * (a - b));
        let normal: Vec<f64> = from.iter().zip(to).map(|(from, to)| (to - from) * scale).collect();
        Self { offset: sum_of_products(from, &normal, |a, b| a * b) + 1.0, normal }
    }

    #[inline(always)]
    fn height(&self, row: &[f64]) -> f64 {
        sum_of_products(row, &self.normal, |a, b| a * b) - self.offset
    }

    /// Sets the height of each member.
    fn measure(
        &self,
        members: &mut [(f32, u32)],
        points: Points,
        buffer: &mut Vec<f64>,
        workers: &Workers,
    ) -> Result<()> {
        for members in members.chunks_mut(16) {
            let rows: [u32; 16] = std::array::from_fn(|at| members[at.min(members.len() - 1)].1);
            let rows = points.read(&rows[..members.len()], buffer)?;
            vectorised(
                workers.arch,
                #[inline(always)]
                || {
                    for (member, row) in
                        members.iter_mut().zip(rows.chunks_exact(self.normal.len()))
                    {
                        member.0 = self.height(row) as f32;
                    }
                },
            );
        }
        Ok(())
    }
}

/// A sum in whatever order vectorises, which is good enough to steer a cut.
#[inline(always)]
fn sum_of_products(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sum_of_lanes(sums) + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}
