//! The sparse graph on which the OPTICS walk gives the result that it gives on all pairs.
//!
//! A step of the walk takes a cheapest offer across the cut between visited and unvisited points.
//! Such an edge `p → o` is one of three kinds:
//!
//! 1. `o` is in the neighbourhood of `p`, and the offer is the core distance of `p`;
//! 2. `p` is in the neighbourhood of `o`;
//! 3. neither. Then the offer is the edge's mutual reachability. No offer exceeds its edge's mutual
//!    reachability, so the edge is a lightest one across the cut in that graph too, and lies in one
//!    of its minimum spanning trees.
//!
//! So the graph is the neighbourhoods, in both directions, and every edge of every such tree. The
//! argument needs symmetric distances and nothing else. It is that of CORE-SG (Neto, Naldi,
//! Campello, Sander 2022), carried over to one-sided reachability.
//!
//! The graph is made in four steps:
//!
//! 1. [`anchors`] finds each point's cheapest offer, and groups the points into basins by that.
//! 2. [`spanning`] joins the basins, and finds the edges of the third kind.
//! 3. [`joins`] records the level at which any two basins are joined.
//! 4. [`pruning`] keeps the few edges of the first two kinds that the walk may take.
//!
//! A neighbourhood can be too long to store, because of a large `min_samples`, ties or light
//! weights. Its point is *crowded*, and each step asks the tree for just the neighbours that it needs.

mod anchors;
mod joins;
mod packed;
mod parts;
mod plateaus;
mod pruning;
mod shared;
mod spanning;
mod spare;
mod union_find;

pub(crate) use parts::Parts;
pub(crate) use shared::SharedEdges;
pub(crate) use union_find::UnionFind;

use self::anchors::Anchors;
use self::joins::Joins;
use self::packed::{Edges, insert_long_edges};
use self::plateaus::Plateaus;
use self::pruning::{Pruning, Scratch};
use self::spare::Spare;
use crate::Result;
use crate::index::Index;
use crate::neighbours::{Budget, CompactRun, Density, EDGE_COST, Edge, Neighbourhoods, RUN};
use crate::runtime::{Workers, memory, prefetch, spans};

/// The edges a point that the searches for crowded points may add. Where ties make them find more,
/// a walk that stores no edges is quicker.
const MOST_FOUND: usize = 128;

/// Keys are asked for in batches of about this many, which stay in the first-level cache. Loops over a
/// batch then do not end at each point, where the processor would guess wrong.
const KEYS_PER_BATCH: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// In the layout of [`packed`].
    runs: Vec<CompactRun>,
    core_distances: Vec<f64>,
    pub open_ties: OpenTies,
    /// How to share the walk among threads, if there are several.
    pub parts: Option<Parts>,
}

/// Tied offers that the graph lacks. The order is right without them, but their earliest source has to
/// be looked up in the tree.
#[derive(Debug, Default)]
pub(crate) struct OpenTies {
    /// Points, each with the level of such offers to it.
    pub points: Vec<(u32, f64)>,
    /// Levels at which any point may lack some.
    pub plateaus: Plateaus,
}

/// Which walks a graph is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Serves {
    ItsMinSamples,
    SmallerOnesToo,
}

/// What the steps know of the points.
struct Survey<'a> {
    index: &'a dyn Index,
    density: &'a Density<'a>,
    budget: &'a Budget,
    serves: Serves,
    /// The points whose lists are empty because they would be too long, in ascending order.
    crowded: &'a [u32],
    workers: &'a Workers<'a>,
}

impl Graph {
    /// The graph of an index, unless it exceeds the budget.
    pub fn of(
        index: &dyn Index,
        density: &Density,
        serves: Serves,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let len = index.rows().len();
        let mut spare = None;
        let (neighbourhoods, crowded) = match index.as_tree() {
            Some(tree) if serves == Serves::ItsMinSamples && budget.allows(1) => {
                match Spare::find(tree, density, &budget.renewed(), workers)? {
                    Some((neighbourhoods, found)) => {
                        spare = Some(found);
                        (neighbourhoods, Vec::new())
                    }
                    None => tree.short_neighbourhoods(density, &budget.renewed(), workers)?,
                }
            }
            _ if !budget.may_hold_lists(density) => return Ok(None),
            _ => match index.neighbourhoods(density, budget, workers)? {
                Some(neighbourhoods) => (neighbourhoods, Vec::new()),
                None => return Ok(None),
            },
        };
        let survey = Survey { index, density, budget, serves, crowded: &crowded, workers };
        let (anchors, basins) = Anchors::of(&survey, &neighbourhoods)?;
        let Some(tree) = spanning::span(&survey, &neighbourhoods, spare, &basins)? else {
            return Ok(None);
        };

        workers.begin("graph", 2 * len);
        let joins = Joins::new(basins.count, tree.links, density.scale, workers)?;
        let sites = anchors.sites(basins, &joins, workers)?;
        let Neighbourhoods { core_keys: mut cores, mut runs, .. } = neighbourhoods;
        workers.map(cores.chunks_mut(16 * RUN), |cores| {
            cores.iter_mut().for_each(|core| *core = density.scale.level(*core));
            Ok(())
        })?;
        let pruning = Pruning::new(&survey, &cores, &anchors, &sites, &joins)?;
        let listed: usize = runs.iter().map(|run| run.items.len()).sum();
        let most = if crowded.is_empty() {
            usize::MAX
        } else {
            EDGE_COST * listed + MOST_FOUND * len.max(1 << 13)
        };
        let (budget, tasks) = (&budget.renewed_within(most), spans(len, RUN).zip(&mut runs));
        let mut strays = workers.map_with(tasks, Scratch::new, |scratch, (points, run)| {
            let strays = pruning.run(points.clone(), run, budget, scratch)?;
            workers.advance(points.len()).map(|()| strays)
        })?;
        if budget.is_exceeded() {
            return Ok(None);
        }

        let plateaus = pruning.into_plateaus();
        let (cheapest, mut points) = anchors.into_levels();
        points.extend(tree.open_ties);
        let open_ties = OpenTies { points, plateaus };
        let is_shared = workers.threads() > 1 && serves == Serves::ItsMinSamples;
        let parts = is_shared.then(|| Parts::cut(&joins, &sites, &cores, cheapest, workers));
        let parts = parts.transpose()?.flatten();
        drop((sites, joins));

        let both_ways = workers.map(tree.edges, |edges| {
            memory::expect(edges.len(), 2 * size_of::<Edge>())?;
            let both = |&Edge { from, to, key }: &Edge| {
                let key = density.scale.level(key);
                [Edge { from, to, key }, Edge { from: to, to: from, key }]
            };
            Ok(edges.iter().flat_map(both).collect())
        })?;
        strays.extend(both_ways);
        let run_of = |edge: &Edge| edge.from as usize / RUN;
        workers.map(&mut strays, |edges| {
            edges.sort_unstable_by_key(run_of);
            Ok(())
        })?;
        let mut arrivals = vec![Vec::new(); runs.len()];
        for edges in &strays {
            for edges in edges.chunk_by(|a, b| run_of(a) == run_of(b)) {
                let arrivals = &mut arrivals[run_of(&edges[0])];
                memory::grow(arrivals, 1)?;
                arrivals.push(edges);
            }
        }
        workers.map(runs.iter_mut().zip(arrivals), |(run, arrivals)| {
            insert_long_edges(run, &arrivals)?;
            run.trim();
            workers.advance(run.offsets.len() - 1)
        })?;
        Ok(Some(Self { runs, core_distances: cores, open_ties, parts }))
    }

    #[inline(always)]
    pub fn edges(&self, point: usize) -> Edges<'_> {
        Edges::unpack(self.core_distances[point], self.runs[point / RUN].list(point % RUN))
    }

    #[inline(always)]
    pub fn core_distance(&self, point: usize) -> f64 {
        self.core_distances[point]
    }

    /// By point.
    pub fn into_core_distances(self) -> Vec<f64> {
        self.core_distances
    }

    #[inline(always)]
    pub fn prefetch(&self, point: usize) {
        let run = &self.runs[point / RUN];
        let start = run.items.as_ptr().wrapping_add(run.offsets[point % RUN] as usize);
        prefetch(start);
        prefetch(start.wrapping_add(8));
        prefetch(self.core_distances.as_ptr().wrapping_add(point));
    }
}

/// Lengthens scratch space for edges to at least `len`.
#[inline(always)]
fn make_room(edges: &mut Vec<Edge>, len: usize) -> Result<()> {
    if edges.len() < len {
        memory::expect(2 * len, 2 * size_of::<Edge>())?;
        edges.resize(2 * len.max(KEYS_PER_BATCH), Edge { from: 0, to: 0, key: 0.0 });
    }
    Ok(())
}

impl Survey<'_> {
    /// The crowded ones among `points`.
    fn crowded_in(&self, points: &std::ops::Range<usize>) -> &[u32] {
        let before = |end: usize| self.crowded.partition_point(|&point| (point as usize) < end);
        &self.crowded[before(points.start)..before(points.end)]
    }
}
