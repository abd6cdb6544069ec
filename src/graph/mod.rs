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
mod parts;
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
use self::pruning::Pruning;
use self::spare::Spare;
use crate::Result;
use crate::index::Index;
use crate::neighbours::{Budget, Density, EDGE_COST, Edge, Neighbourhoods, RUN, Run};
use crate::runtime::{Workers, memory, prefetch, spans};

/// The edges a point that the searches for crowded points may add. They find more only on a plateau,
/// where many points share one core distance, and there a walk that stores no edges is quicker.
const MOST_FOUND: usize = 128;

/// Keys are asked for in batches of about this many, which stay in the first-level cache. Loops over a
/// batch then do not end at each point, where the processor would guess wrong.
const KEYS_PER_BATCH: usize = 512;

/// Words before a point's edges: two for its core distance, and its number of neighbours.
const HEADER: usize = 3;

/// All that a visit needs of a point lies together, in 32-bit words, so that it can be prefetched.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    runs: Vec<Run<u32>>,
    /// Points that lack some of their tied offers, each with the level of those offers. The order
    /// is right without them, but the earliest source has to be looked up in the tree.
    pub open_ties: Vec<(u32, f64)>,
    /// How to share the walk among threads, if there are several.
    pub parts: Option<Parts>,
}

/// The edges from one point.
pub(crate) struct Edges<'a> {
    pub core_distance: f64,
    /// Those of the first kind, which offer the core distance.
    pub neighbours: &'a [u32],
    long: &'a [[u32; 3]],
}

impl Edges<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.neighbours.len() + self.long.len()
    }

    /// The others, each with its target and its own length, which is its offer.
    #[inline(always)]
    pub fn long(&self) -> impl ExactSizeIterator<Item = (u32, f64)> {
        self.long.iter().map(|&[to, a, b]| (to, bytemuck::cast([a, b])))
    }

    /// Shows `each` the target and the offer of every edge.
    #[inline(always)]
    pub fn for_each(&self, mut each: impl FnMut(u32, f64)) {
        for &to in self.neighbours {
            each(to, self.core_distance);
        }
        for (to, level) in self.long() {
            each(to, level);
        }
    }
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
        let Neighbourhoods { core_keys: mut cores, runs: lists, .. } = neighbourhoods;
        workers.map(cores.chunks_mut(16 * RUN), |cores| {
            cores.iter_mut().for_each(|core| *core = density.scale.level(*core));
            Ok(())
        })?;
        let pruning = Pruning::new(&survey, &cores, &anchors, &sites, &joins)?;
        let listed: usize = lists.iter().map(|run| run.items.len()).sum();
        let most = if crowded.is_empty() {
            usize::MAX
        } else {
            EDGE_COST * listed + MOST_FOUND * len.max(1 << 13)
        };
        let (budget, tasks) = (&budget.renewed_within(most), spans(len, RUN).zip(lists));
        let mut kept = workers.map_with(tasks, Default::default, |scratch, (points, lists)| {
            let kept = pruning.run(points.clone(), &lists, budget, scratch)?;
            workers.advance(points.len()).map(|()| kept)
        })?;
        if budget.is_exceeded() {
            return Ok(None);
        }
        drop(pruning);
        let (cheapest, mut open_ties) = anchors.into_levels();
        open_ties.extend(tree.open_ties);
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
        let strays = kept.iter_mut().map(|kept| std::mem::take(&mut kept.strays));
        let (mut strays, run_of): (Vec<_>, _) =
            (strays.chain(both_ways).collect(), |edge: &Edge| edge.from as usize / RUN);
        workers.map(&mut strays, |edges| {
            edges.sort_unstable_by_key(run_of);
            Ok(())
        })?;
        let mut arrivals = vec![Vec::new(); kept.len()];
        for edges in &strays {
            for edges in edges.chunk_by(|a, b| run_of(a) == run_of(b)) {
                let arrivals = &mut arrivals[run_of(&edges[0])];
                memory::grow(arrivals, 1)?;
                arrivals.push(edges);
            }
        }
        let tasks = kept.into_iter().zip(arrivals).zip(cores.chunks(RUN));
        let runs = workers.map(tasks, |((kept, arrivals), cores)| {
            workers.advance(cores.len())?;
            packed(&kept.neighbours, cores, &[&arrivals[..], &[&kept.long[..]]].concat())
        })?;
        Ok(Some(Self { runs, open_ties, parts }))
    }

    #[inline(always)]
    pub fn edges(&self, point: usize) -> Edges<'_> {
        let (header, words) = self.runs[point / RUN].list(point % RUN).split_at(HEADER);
        let (neighbours, long) = words.split_at(header[2] as usize);
        let core_distance = bytemuck::cast([header[0], header[1]]);
        Edges { core_distance, neighbours, long: long.as_chunks().0 }
    }

    #[inline(always)]
    pub fn prefetch(&self, point: usize) {
        let run = &self.runs[point / RUN];
        let start = run.items.as_ptr().wrapping_add(run.offsets[point % RUN]);
        prefetch(start);
        prefetch(start.wrapping_add(10));
    }
}

/// One run of points in the layout of the graph. The keys of the `long` edges are their levels.
fn packed(lists: &Run<u32>, core_distances: &[f64], long: &[&[Edge]]) -> Result<Run<u32>> {
    let words = bytemuck::cast::<f64, [u32; 2]>;
    let mut ends = [0; RUN];
    long.iter().copied().flatten().for_each(|edge| ends[edge.from as usize % RUN] += 3);
    let mut run = Run::new(core_distances.len());
    let size = HEADER * core_distances.len() + lists.items.len() + ends.iter().sum::<usize>();
    memory::expect(size, size_of::<u32>())?;
    run.items = vec![0; size];
    for (i, (&core_distance, end)) in core_distances.iter().zip(&mut ends).enumerate() {
        let (list, start, [a, b]) = (lists.list(i), run.offsets[i], words(core_distance));
        run.items[start..][..HEADER].copy_from_slice(&[a, b, list.len() as u32]);
        run.items[start + HEADER..][..list.len()].copy_from_slice(list);
        *end += start + HEADER + list.len();
        run.offsets.push(*end);
    }
    for edge in long.iter().copied().flatten() {
        let (end, [a, b]) = (&mut ends[edge.from as usize % RUN], words(edge.key));
        *end -= 3;
        run.items[*end..][..3].copy_from_slice(&[edge.to, a, b]);
    }
    Ok(run)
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
