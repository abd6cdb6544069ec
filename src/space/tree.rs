//! Answers from a KD-tree: ours, or `kiddo`'s for scattered new rows in two to four dimensions.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Each, EachNew, Reading, Search};
use crate::graph::{Graph, Serves};
use crate::index::Index;
use crate::index::blocks::BLOCK;
use crate::index::costs;
use crate::index::kiddo::{self, PointQueries};
use crate::index::offer::{Cheapest, Offerers};
use crate::index::scan::{Scan, Scanner, Tiling, Width};
use crate::index::tree::{Queries, Tree};
use crate::metric::kernel::Kernel;
use crate::neighbours::{Budget, Candidate, Density, Pool, VisitLimit};
use crate::ordering::{TreeOffers, walk};
use crate::points::{Groups, Points};
use crate::runtime::{Workers, memory};
use crate::{ClusterOrder, Data, Dense, Result};

/// The most queries in one task.
const TASK: usize = 256;

/// With this many fitted points to each query, the queries of a packet are too far apart to share
/// their leaves, and are better searched one by one.
const SCATTERED: usize = 256;

pub(super) struct TreeIndex {
    pub tree: Tree,
    /// The visits to leaves that the spanning tree may take, before a scan is quicker.
    pub visit_limit: usize,
    /// Built when it is first needed.
    pub kiddo: OnceLock<Box<dyn PointQueries>>,
}

pub(super) struct TreeSearch<'a> {
    pub reading: &'a Reading,
    pub index: &'a TreeIndex,
    pub given: Points<'a>,
}

impl TreeSearch<'_> {
    /// Runs `work` on all threads for groups of queries that are near each other, which need much the
    /// same nodes. It gets their numbers and their coordinates.
    fn in_groups<T: Send>(
        &self,
        queries: Points,
        workers: &Workers,
        work: impl Fn(&[u32], Dense) -> Result<T> + Sync,
    ) -> Result<(Vec<u32>, Vec<T>)> {
        let len = queries.rows();
        memory::expect(len, size_of::<u32>())?;
        let mut order: Vec<u32> = (0..len as u32).collect();
        if len > BLOCK {
            order = Tree::new(queries, order, Kernel::Squares, workers)?.rows().to_vec();
        }
        workers.begin("new rows", len);
        let tasks =
            order.chunks(len.div_ceil(4 * workers.threads()).next_multiple_of(BLOCK).min(TASK));
        let found = workers.map_with(tasks, Vec::new, |buffer, rows| {
            work(rows, Dense::new(queries.read(rows, buffer)?, queries.columns())?)
        })?;
        Ok((order, found))
    }

    /// `kiddo`'s tree, if it serves this many queries.
    fn kiddo(&self, queries: usize) -> Result<Option<&dyn PointQueries>> {
        let TreeIndex { tree, kiddo: built, .. } = self.index;
        let is_plain = matches!(tree.kernel, Kernel::Squares)
            && kiddo::suits(tree.blocks.len, tree.blocks.columns);
        if !is_plain || queries * SCATTERED > tree.blocks.len {
            return Ok(None);
        }
        if built.get().is_none() {
            let index = kiddo::index(&tree.blocks)?;
            built.get_or_init(|| index);
        }
        Ok(built.get().map(|index| &**index))
    }

    /// The nearest point's offer bounds the radius of all that are as cheap.
    fn cheapest_by_kiddo(
        &self,
        index: &dyn PointQueries,
        queries: Dense,
        offerers: &Offerers,
    ) -> Vec<Cheapest> {
        let (blocks, mut points) = (&self.index.tree.blocks, Vec::new());
        let cheapest = |query: &[f64]| {
            let mut cheapest = offerers.nothing();
            let consider = |point: u32, cheapest: &mut Cheapest| {
                offerers.consider(point as usize, self.key(query, point), cheapest);
            };
            consider(index.nearest(query), &mut cheapest);
            index.within(query, cheapest.bound, &mut points);
            points.iter().for_each(|&point| consider(point, &mut cheapest));
            cheapest
        };
        queries.values().chunks_exact(blocks.columns).map(cheapest).collect()
    }

    /// Each point must weigh at least a row, so that the nearest `min_samples` are enough.
    fn near_by_kiddo(
        &self,
        index: &dyn PointQueries,
        queries: Dense,
        density: &Density,
        each: Each,
    ) -> Result<()> {
        let (blocks, mut points, mut pool) = (&self.index.tree.blocks, Vec::new(), Pool::default());
        let count =
            NonZeroUsize::new(density.min_samples.min(blocks.len)).unwrap_or(NonZeroUsize::MIN);
        for query in queries.values().chunks_exact(blocks.columns) {
            index.within(query, density.bound(index.reach(query, count)), &mut points);
            pool.reset(density);
            pool.extend(
                points.iter().map(|&point| Candidate::exact(self.key(query, point), point)),
            );
            pool.thin(density);
            each(&pool)?;
        }
        Ok(())
    }

    fn key(&self, query: &[f64], point: u32) -> f64 {
        let point = self.index.tree.blocks.point(point as usize);
        Kernel::Squares.key(query.iter().copied().zip(point).enumerate())
    }
}

impl Search for TreeSearch<'_> {
    fn index(&self) -> Option<&dyn Index> {
        Some(&self.index.tree)
    }

    fn is_quick(&self) -> bool {
        true
    }

    fn stored_limit(&self, _: usize) -> usize {
        // Finding neighbours during the walk takes twice as long in the plane, and far longer beyond.
        let blocks = &self.index.tree.blocks;
        costs::stored_limit(blocks.len, if blocks.columns > 3 { 4 } else { 1 })
    }

    fn graph(
        &self,
        density: &Density,
        serves: Serves,
        limit: usize,
        workers: &Workers,
    ) -> Result<Option<Graph>> {
        let (tree, mut budget) = (&self.index.tree, Budget::new(limit));
        budget.visit_limit = VisitLimit::new(self.index.visit_limit);
        let graph = Graph::of(tree, density, serves, &budget, workers)?;
        if !budget.visit_limit.is_exceeded() {
            return Ok(graph);
        }
        // The tree's order keeps near points together, so a scan can take over its numbering.
        let (points, formula) = (self.reading.form.of(self.given), &self.reading.formula);
        let scan = Scan::new(
            formula,
            points,
            Tiling::in_order(tree.rows().to_vec()),
            Width::TwoBytes,
            workers,
        )?;
        let scanner = Scanner { scan: &scan, points, formula, arch: workers.arch };
        Graph::of(&scanner, density, serves, &Budget::new(limit), workers)
    }

    fn walk(
        &self,
        density: &Density,
        core_keys: Option<&[f64]>,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        let tree = &self.index.tree;
        let core_keys = match core_keys {
            Some(keys) => keys,
            None => &tree.core_keys(density, workers)?,
        };
        walk(TreeOffers::new(tree, core_keys, *density, workers)?, groups, workers)
    }

    fn near(
        &self,
        points: Range<usize>,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()> {
        self.index.tree.near(Queries::Points(points), density, workers, each)
    }

    fn near_new(
        &self,
        queries: Data,
        density: &Density,
        workers: &Workers,
        each: EachNew,
    ) -> Result<()> {
        let is_light = density.masses.has_light_ones();
        let kiddo = if is_light { None } else { self.kiddo(queries.rows())? };
        let near = |rows: &[u32], coordinates: Dense| {
            let mut numbers = rows.iter().map(|&row| row as usize);
            let each = &mut |pool: &Pool| each(numbers.next().unwrap_or(0), pool);
            match kiddo {
                Some(index) => self.near_by_kiddo(index, coordinates, density, each)?,
                None => self.index.tree.near(
                    Queries::Coordinates(coordinates),
                    density,
                    workers,
                    each,
                )?,
            }
            workers.advance(rows.len())
        };
        self.reading.with_queries(queries, workers, |queries| {
            self.in_groups(queries, workers, near).map(drop)
        })
    }

    fn cheapest(
        &self,
        queries: Data,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let (tree, kiddo) = (&self.index.tree, self.kiddo(queries.rows())?);
        let least_cores = tree.least_cores(offerers, workers)?;
        let cheapest = |_: &[u32], coordinates: Dense| match kiddo {
            Some(index) => Ok(self.cheapest_by_kiddo(index, coordinates, offerers)),
            None => tree.cheapest(coordinates, offerers, least_cores, workers),
        };
        let (order, found) = self
            .reading
            .with_queries(queries, workers, |queries| self.in_groups(queries, workers, cheapest))?;
        let mut all = vec![offerers.nothing(); order.len()];
        order
            .iter()
            .zip(found.into_iter().flatten())
            .for_each(|(&row, found)| all[row as usize] = found);
        Ok(all)
    }
}
