//! Searches dense fitted rows: by `kiddo` for scattered queries in few dimensions, by our tree for
//! others, and by a scan where the tree cannot prune.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pulp::Simd;

use super::equal::EqualRows;
use super::offer::{Cheapest, Offerers};
use crate::graph::{Duplicates, dense_words};
use crate::index::Index;
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::index::kiddo::{self, PointQueries};
use crate::index::scan::{Bounds, Filter, ProductFilter, Scan, Tiling};
use crate::index::tree::{Packet, Tree, Visitor};
use crate::metric::kernel::{Fold, Kernel, WithFold};
use crate::metric::prepare::Geometry;
use crate::runtime::{Workers, memory};
use crate::space::Costs;
use crate::{Dense, Metric, Result};

/// The most queries in one task.
const TASK: usize = 256;

/// Queries that show whether the tree prunes.
const SAMPLES: usize = 8;

/// With this many fitted points to each query, the queries of a packet are too far apart to share
/// their leaves, and are better searched one by one.
const SCATTERED: usize = 64;

pub(super) struct DenseTargets {
    pub features: usize,
    metric: Metric,
    geometry: Geometry,
    /// The coordinates of the distinct core rows, in the order of `offerers`.
    coordinates: Vec<f64>,
    all: Vec<f64>,
    equal: EqualRows,
    offerers: Offerers,
    /// The tree of those rows, if there are any, with the least core key in each node.
    tree: Option<(Tree, Vec<f64>)>,
    /// Built when it is first needed.
    kiddo: OnceLock<Box<dyn PointQueries>>,
}

impl DenseTargets {
    pub fn new(
        fitted: Dense,
        metric: &Metric,
        core_distances: &[f64],
        max_eps: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let (geometry, coordinates) = Geometry::dense(metric, fitted, workers)?;
        let points = coordinates.view();
        let mut rows = Duplicates::of_dense(points, &geometry, workers)?.distinct_rows()?;
        rows.retain(|&row| core_distances[row as usize].is_finite());
        let tree = (!rows.is_empty())
            .then(|| Tree::new(points, rows, geometry.kernel.clone(), workers))
            .transpose()?;
        let rows = tree.as_ref().map_or(Vec::new(), |tree| tree.rows().to_vec());
        let offerers = Offerers::new(rows, core_distances, geometry.scale, max_eps, workers)?;
        let least = |points: Range<usize>| {
            offerers.core_keys[points].iter().copied().fold(f64::INFINITY, f64::min)
        };
        let annotate =
            |tree: Tree| tree.summarise(workers, least, f64::min).map(|least| (tree, least));
        Ok(Self {
            features: fitted.columns(),
            metric: metric.clone(),
            geometry,
            coordinates: points.gather(&offerers.rows, workers)?,
            all: points.values().to_vec(),
            equal: EqualRows::new(points.rows(), |row| dense_words(points.row(row)), workers)?,
            tree: tree.map(annotate).transpose()?,
            offerers,
            kiddo: OnceLock::new(),
        })
    }

    pub fn search(&self, queries: Dense, workers: &Workers) -> Result<Vec<Cheapest>> {
        let (geometry, queries) = self.geometry.dense_queries(&self.metric, queries, workers)?;
        let queries = queries.view();
        let all = Dense::new(&self.all, queries.columns())?;
        let equal = self.equal.find(
            queries.rows(),
            |row| dense_words(queries.row(row)),
            |row| dense_words(all.row(row)),
            workers,
        )?;
        Ok(super::with_equal(self.offers(queries, &geometry, workers)?, equal))
    }

    fn offers(
        &self,
        queries: Dense,
        geometry: &Geometry,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let offerers = &self.offerers;
        let (len, targets) = (queries.rows(), offerers.rows.len());
        let Some((tree, least_cores)) = &self.tree else {
            return Ok(vec![offerers.nothing(); len]);
        };
        let leaves = AtomicUsize::new(0);
        let descend = |rows: &[u32]| {
            let task =
                Descent { tree, least_cores, offerers, queries, rows, workers, leaves: &leaves };
            tree.kernel.dispatch(workers.arch, task)
        };

        let mut order: Vec<u32> = (0..len as u32).collect();
        if len >= 8 * SAMPLES && ProductFilter::suits(geometry) {
            workers.map(order.chunks(len / SAMPLES).take(SAMPLES), |rows| descend(&rows[..1]))?;
            // A packet visits about twice the leaves that one of its queries would.
            let costs = Costs::of(geometry);
            let by_tree = (2 * leaves.load(Relaxed) / SAMPLES * len) as f64 * costs.leaf;
            if (targets + len) as f64 * costs.build + (targets * len) as f64 * costs.pair < by_tree
            {
                return self.by_scan(queries, geometry, workers);
            }
        }
        // In the order of a tree of their own, consecutive queries need much the same nodes.
        if len > BLOCK {
            order = Tree::new(queries, order, Kernel::Squares, workers)?.rows().to_vec();
        }
        workers.begin("predicting", len);
        let tasks =
            order.chunks(len.div_ceil(4 * workers.threads()).next_multiple_of(BLOCK).min(TASK));
        let is_plain =
            matches!(geometry.kernel, Kernel::Squares) && kiddo::suits(targets, queries.columns());
        let found = if is_plain && len * SCATTERED <= targets {
            let targets = Dense::new(&self.coordinates, queries.columns())?;
            let index = match self.kiddo.get() {
                Some(index) => index,
                None => kiddo::index(targets).map(|index| self.kiddo.get_or_init(|| index))?,
            };
            workers.map(tasks, |rows| self.by_kiddo(&**index, queries, rows, workers))?
        } else {
            workers.map(tasks, descend)?
        };
        Ok(self.in_place(&order, found))
    }

    /// Puts what was found for `rows`, in parts, in the order of the queries.
    fn in_place(&self, rows: &[u32], found: Vec<Vec<Cheapest>>) -> Vec<Cheapest> {
        let mut all = vec![self.offerers.nothing(); rows.len()];
        rows.iter()
            .zip(found.into_iter().flatten())
            .for_each(|(&row, found)| all[row as usize] = found);
        all
    }

    /// The nearest point's offer bounds the radius of all that are as cheap.
    fn by_kiddo(
        &self,
        index: &dyn PointQueries,
        queries: Dense,
        rows: &[u32],
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let targets = Dense::new(&self.coordinates, queries.columns())?;
        let queries = workers.alone(|workers| queries.gather(rows, workers))?;
        let mut points = Vec::new();
        let cheapest = |query: &[f64]| {
            let mut cheapest = self.offerers.nothing();
            let consider = |point: u32, cheapest: &mut Cheapest| {
                let key = Kernel::Squares.between(query, targets.row(point as usize));
                self.offerers.consider(point as usize, key, cheapest);
            };
            consider(index.nearest(query), &mut cheapest);
            index.within(query, cheapest.bound, &mut points);
            points.iter().for_each(|&point| consider(point, &mut cheapest));
            cheapest
        };
        let found = queries.chunks_exact(targets.columns()).map(cheapest).collect();
        workers.advance(rows.len()).map(|()| found)
    }

    /// Scans one set of points, the targets' tiles followed by the queries'.
    fn by_scan(
        &self,
        queries: Dense,
        geometry: &Geometry,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let (targets, len) = (self.offerers.rows.len() as u32, queries.rows() as u32);
        memory::expect(self.coordinates.len() + queries.values().len(), size_of::<f64>())?;
        let values = [&self.coordinates, queries.values()].concat();
        let points = Dense::new(&values, queries.columns())?;
        let first = Tiling::by_position(points, (0..targets).collect(), workers)?;
        let target_tiles = first.count();
        let tiling = first.followed_by(Tiling::by_position(
            points,
            (targets..targets + len).collect(),
            workers,
        )?);
        let filter = ProductFilter::new(points, geometry, &tiling, workers)?;
        let (scan, unit) = (Scan::new(&tiling, &filter), filter.unit());
        workers.begin("predicting", len as usize * target_tiles);
        let found =
            workers.map_with(target_tiles..tiling.count(), Bounds::default, |bounds, own| {
                let points: Vec<u32> = tiling.span(own).map(|point| point as u32).collect();
                let mut found = vec![self.offerers.nothing(); points.len()];
                for other in filter.tiles_nearest_first(own, target_tiles) {
                    workers.advance(points.len())?;
                    let is_open =
                        |floor: f32, cheapest: &Cheapest| f64::from(floor) * unit <= cheapest.bound;
                    scan.outline(own, &points, other, bounds);
                    if !bounds
                        .row_floors()
                        .iter()
                        .zip(&found)
                        .any(|(&floor, found)| is_open(floor, found))
                    {
                        continue;
                    }
                    scan.complete(own, &points, other, bounds, workers.arch);
                    let span = tiling.span(other);
                    for (row, (cheapest, &floor)) in
                        found.iter_mut().zip(bounds.row_floors()).enumerate()
                    {
                        if !is_open(floor, cheapest) {
                            continue;
                        }
                        let target = |column: usize| tiling.rows[span.start + column] as usize;
                        let low = |column: usize| {
                            (f64::from(bounds.row(row)[column]) * unit)
                                .max(self.offerers.core_keys[target(column)])
                        };
                        // The most promising pair goes first, and rules out most others.
                        let best = (0..span.len()).min_by_key(|&column| low(column).to_bits());
                        for column in best.into_iter().chain(0..span.len()) {
                            if low(column) <= cheapest.bound {
                                let mut key = [0.0];
                                filter.keys(points[row], &[(span.start + column) as u32], &mut key);
                                self.offerers.consider(target(column), key[0], cheapest);
                            }
                        }
                    }
                }
                Ok(found)
            })?;
        let rows: Vec<u32> =
            tiling.rows[targets as usize..].iter().map(|row| row - targets).collect();
        Ok(self.in_place(&rows, found))
    }
}

/// Searches the tree for some queries, a packet at a time.
struct Descent<'a> {
    tree: &'a Tree,
    least_cores: &'a [f64],
    offerers: &'a Offerers,
    queries: Dense<'a>,
    rows: &'a [u32],
    workers: &'a Workers<'a>,
    /// Counts the leaves visited.
    leaves: &'a AtomicUsize,
}

struct Lanes<'a, S: Simd> {
    descent: &'a Descent<'a>,
    found: &'a mut [Cheapest],
    bound: S::f64s,
    leaves: usize,
}

impl WithFold for Descent<'_> {
    type Output = Result<Vec<Cheapest>>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let mut packet = Packet::new(simd, self.tree);
        let mut found = vec![self.offerers.nothing(); self.rows.len()];
        for (rows, found) in self.rows.chunks(S::F64_LANES).zip(found.chunks_mut(S::F64_LANES)) {
            // Spare lanes want nothing.
            let mut bound = simd.splat_f64s(-1.0);
            for (lane, &row) in rows.iter().enumerate() {
                packet.set_lane(lane, self.queries.row(row as usize).iter().copied());
                lanes_mut::<S>(&mut bound)[lane] = found[lane].bound;
            }
            let mut lanes = Lanes::<S> { descent: &self, found, bound, leaves: 0 };
            packet.search(simd, fold, self.tree, None, &mut lanes);
            self.leaves.fetch_add(lanes.leaves, Relaxed);
            self.workers.advance(rows.len())?;
        }
        Ok(found)
    }
}

impl<S: Simd> Visitor<S> for Lanes<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        simd.max_f64s(bounds, simd.splat_f64s(self.descent.least_cores[node as usize]))
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, keys: [S::f64s; BLOCK]) {
        self.leaves += 1;
        let offerers = self.descent.offerers;
        for (point, keys) in self.descent.tree.blocks.span(block).zip(&keys) {
            let offers = simd.max_f64s(*keys, simd.splat_f64s(offerers.core_keys[point]));
            if any_within(simd, offers, self.bound) {
                let lanes = lanes::<S>(keys).iter().zip(lanes_mut::<S>(&mut self.bound));
                for (cheapest, (&key, bound)) in self.found.iter_mut().zip(lanes) {
                    offerers.consider(point, key, cheapest);
                    *bound = cheapest.bound;
                }
            }
        }
    }
}
