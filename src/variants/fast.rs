//! FOPTICS (Schneider, Vlachos 2013): the walk on an approximate graph from random projections.
//!
//! Each of several partitions splits the rows again and again along random directions. Every set
//! of about `min_samples` rows that it meets joins its middle row to the others. A row's core
//! distance is the mean length of its edges, repeats counted. Time is `O(T n (d + log n))` and
//! memory `O(T n)` for `T` projections.
//!
//! Unlike the paper, we partition the *distinct* rows: sets of nothing but copies would have no edge
//! to any other row. A row's copies count as that share of its `min_samples` neighbours, at length zero.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::error::ensure;
use crate::input::OwnedSparse;
use crate::metric::Formula;
use crate::metric::prepare::Geometry;
use crate::neighbours::{Edge, Run};
use crate::ordering::{EdgeOffers, walk};
use crate::points::{Duplicates, Groups, Masses, Points};
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{ClusterOrder, Dense, Metric, Reserved, Result, Runtime};

/// Rows in one task of projecting.
const TASK: usize = 512;

/// Directions whose sums stay in registers.
const TOGETHER: usize = 32;

/// The parameters of an approximate fit, for high-dimensional data too large for the exact one.
///
/// ```
/// use optics_rs::{Dense, FastOptics};
///
/// let values: Vec<f64> = (0..40).map(|i| f64::from(i + 1000 * (i / 20))).collect();
/// let order = FastOptics::new(5).fit(Dense::new(&values, 1)?)?;
/// assert!(order.ordering[..20].iter().all(|&row| row < 20));
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct FastOptics<'a> {
    /// The size of the sets whose rows are joined: at least 2.
    pub min_samples: usize,
    /// The number of directions and of partitions, from 1 to [`Self::MAX_PROJECTIONS`].
    pub n_projections: usize,
    /// One seed gives one result, whatever the number of threads.
    pub seed: u64,
    /// [`Metric::Euclidean`] or [`Metric::Cosine`].
    pub metric: &'a Metric,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl FastOptics<'_> {
    /// The most projections. Each partition orders all directions, which is quadratic in them.
    pub const MAX_PROJECTIONS: usize = 10_000;

    /// The defaults, with this `min_samples`. `benches/projections.py` chose the projections.
    pub fn new(min_samples: usize) -> Self {
        let (metric, runtime) = (&Metric::Euclidean, Runtime::default());
        Self { min_samples, n_projections: 32, seed: 0, metric, runtime, reserved: Reserved }
    }

    /// Orders the rows. Reachabilities are not on the scale of exact ones; compare clusters only.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, memory runs out, or the monitor stops the fit.
    pub fn fit(&self, rows: Dense) -> Result<ClusterOrder> {
        self.fit_points(rows.into())
    }

    pub(crate) fn fit_points(&self, rows: Points) -> Result<ClusterOrder> {
        let (len, count) = (rows.rows(), self.n_projections);
        ensure!(self.min_samples >= 2, "min_samples must be at least 2");
        Masses::equal(len).check(self.min_samples)?;
        ensure!(
            (1..=Self::MAX_PROJECTIONS).contains(&count),
            "n_projections must be between 1 and {}, but is {count}",
            Self::MAX_PROJECTIONS
        );
        ensure!(
            matches!(self.metric, Metric::Euclidean | Metric::Cosine),
            "random projections need the Euclidean or the cosine metric"
        );
        self.runtime.run(len * rows.columns(), |workers| {
            let (geometry, form) = Geometry::dense(self.metric, rows, workers)?;
            let points = form.of(rows);
            let formula = Formula::Numbers(geometry.clone());
            let duplicates = Duplicates::of_dense(points, |row| formula.collapses(row), workers)?;
            let first_rows = duplicates.distinct_rows()?;
            let copies = duplicates.masses(&first_rows, &Masses::equal(len))?;
            let mut distinct = Vec::new();
            let points = match points.as_dense() {
                Some(all) if first_rows.len() == len => all,
                _ => Dense::new(points.read(&first_rows, &mut distinct)?, points.columns())?,
            };
            let edges = self.graph(points, &geometry, workers)?;
            let (edges, scale) = (edges.view(), geometry.scale.of_distances());
            let core_key = |point: usize| {
                let others = self.min_samples as f64 - copies.of(point as u32);
                match edges.row(point).1 {
                    _ if others <= 0.0 => 0.0,
                    [] => f64::INFINITY,
                    lengths => {
                        let mean = lengths.iter().sum::<f64>() / lengths.len() as f64;
                        mean * (others / (self.min_samples - 1) as f64)
                    }
                }
            };
            let core_keys = &workers.tabulate(first_rows.len(), core_key)?;
            let offers = EdgeOffers { edges, core_keys, scale, max_key: f64::MAX };
            let order = walk(offers, &Groups::new(duplicates, first_rows.into())?, workers)?;
            Ok(order.of_fit(self.min_samples, None))
        })
    }

    /// The edges of all partitions, with their lengths.
    fn graph(&self, points: Dense, geometry: &Geometry, workers: &Workers) -> Result<OwnedSparse> {
        let (len, mut rng) = (points.rows(), Pcg64Mcg::seed_from_u64(self.seed));
        // Projections, edges by partition and edges by row, which are about 2.5 a row each time.
        memory::expect(len.saturating_mul(self.n_projections), 48)?;
        let heights = project(points, self.n_projections, &mut rng, workers)?;
        let seeds: Vec<u64> = heights.iter().map(|_| rng.random()).collect();
        workers.begin("partitions", len * seeds.len());
        let partitions = workers.map(seeds, |seed| {
            let mut edges = Vec::new();
            let (mut others, mut keys) = (Vec::new(), Vec::new());
            partition(&heights, self.min_samples.min(len), seed, workers, |centre, set| {
                others.clear();
                others.extend(set.iter().map(|member| member.row).filter(|&row| row != centre));
                keys.resize(others.len(), 0.0);
                let row = |row: u32| points.row(row as usize);
                geometry.kernel.keys_from(
                    row(centre),
                    others.iter().map(|&other| row(other)),
                    &mut keys,
                );
                memory::grow(&mut edges, others.len())?;
                edges.extend(others.iter().zip(&keys).map(|(&to, &key)| Edge {
                    from: centre,
                    to,
                    key,
                }));
                Ok(())
            })?;
            let arcs = edges.iter().flat_map(|edge| {
                let length = geometry.scale.distance(edge.key);
                [(edge.from, Arc { length, to: edge.to }), (edge.to, Arc { length, to: edge.from })]
            });
            Run::grouped(len, arcs.map(|(from, arc)| (from as usize, arc)))
        })?;
        drop(heights);
        OwnedSparse::square(
            "graph",
            len,
            |row| partitions.iter().map(|arcs| arcs.list(row).len()).sum(),
            |row, targets, lengths| {
                let arcs = partitions.iter().flat_map(|arcs| arcs.list(row));
                for (arc, (target, length)) in arcs.zip(targets.iter_mut().zip(lengths)) {
                    (*target, *length) = (arc.to, arc.length);
                }
                Ok(())
            },
            workers,
        )
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, packed(4))]
struct Arc {
    length: f64,
    to: u32,
}

/// The height of each row along each of `count` Gaussian directions, by direction.
fn project(
    points: Dense,
    count: usize,
    rng: &mut impl RngExt,
    workers: &Workers,
) -> Result<Vec<Vec<f64>>> {
    let (len, columns) = (points.rows(), points.columns());
    memory::expect(len + 2 * columns, count.next_multiple_of(TOGETHER) * size_of::<f64>())?;
    // By group of directions, and then by column.
    let mut directions = vec![[0.0; TOGETHER]; count.div_ceil(TOGETHER) * columns];
    for (number, value) in rng.sample_iter(StandardNormal).take(count * columns).enumerate() {
        let (direction, column) = (number / columns, number % columns);
        directions[direction / TOGETHER * columns + column][direction % TOGETHER] = value;
    }
    let mut heights: Vec<Vec<f64>> = (0..count).map(|_| vec![0.0; len]).collect();
    let mut chunks: Vec<_> = heights.iter_mut().map(|all| all.chunks_mut(TASK)).collect();
    let tasks = spans(len, TASK)
        .map(|rows| (rows, chunks.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
    workers.begin("projections", len);
    workers.map(tasks, |(rows, mut parts)| {
        for (parts, directions) in parts.chunks_mut(TOGETHER).zip(directions.chunks(columns)) {
            vectorised(
                workers.arch,
                #[inline(always)]
                || {
                    for (at, row) in rows.clone().enumerate() {
                        let mut sums = [0.0; TOGETHER];
                        // Heights above the first row keep their digits however far the data is from the origin.
                        for ((value, first), weights) in
                            points.row(row).iter().zip(points.row(0)).zip(directions)
                        {
                            sums.iter_mut()
                                .zip(weights)
                                .for_each(|(sum, weight)| *sum += (value - first) * weight);
                        }
                        parts.iter_mut().zip(sums).for_each(|(heights, sum)| heights[at] = sum);
                    }
                },
            );
            workers.advance(0)?;
        }
        workers.advance(rows.len())
    })?;
    Ok(heights)
}

#[derive(Clone, Copy)]
struct Member {
    height: f64,
    row: u32,
}

/// Splits the rows until no set exceeds `size`, and shows `record` the middle row and the members
/// of each set that has between a third and five thirds of `size`.
fn partition(
    heights: &[Vec<f64>],
    size: usize,
    seed: u64,
    workers: &Workers,
    mut record: impl FnMut(u32, &[Member]) -> Result<()>,
) -> Result<()> {
    let (len, mut rng) = (heights[0].len(), Pcg64Mcg::seed_from_u64(seed));
    let mut directions: Vec<&Vec<f64>> = heights.iter().collect();
    directions.shuffle(&mut rng);
    memory::expect(len, size_of::<Member>())?;
    let mut members: Vec<Member> = (0..len as u32).map(|row| Member { height: 0.0, row }).collect();
    let (mut pending, mut finished, mut handled) = (vec![(&mut members[..], 0)], 0, 0);
    let by_height = |a: &Member, b: &Member| a.height.total_cmp(&b.height).then(a.row.cmp(&b.row));
    while let Some((set, depth)) = pending.pop() {
        let (direction, middle) = (directions[depth % directions.len()], set.len() / 2);
        set.iter_mut().for_each(|member| member.height = direction[member.row as usize]);
        if size < 3 * set.len() && 3 * set.len() < 5 * size {
            let centre = set.select_nth_unstable_by(middle, by_height).1.row;
            record(centre, set)?;
        }
        handled += set.len();
        if handled > 1 << 14 {
            workers.advance(finished)?;
            (finished, handled) = (0, 0);
        }
        if set.len() <= size {
            finished += set.len();
            continue;
        }
        let (pivot, mut low) = (set[rng.random_range(0..set.len())].height, 0);
        for i in 0..set.len() {
            let is_low = set[i].height <= pivot;
            set.swap(i, low);
            low += usize::from(is_low);
        }
        if low == set.len() {
            set.select_nth_unstable_by(middle, by_height);
            low = middle;
        }
        let (lower, upper) = set.split_at_mut(low);
        pending.extend([(upper, depth + 1), (lower, depth + 1)]);
    }
    workers.advance(finished)
}
