//! A few more neighbours than a very small `min_samples` needs.
//!
//! Lists of one neighbour or none settle so little of the spanning tree that nearly every point would
//! search the tree again in each of the first rounds. So the one search finds longer lists. What lies
//! beyond a point's neighbourhood are its *spare* edges, which the rounds look at first.

use super::make_room;
use crate::Result;
use crate::index::Index;
use crate::index::tree::Tree;
use crate::neighbours::{Budget, Density, Edge, Neighbourhoods, RUN};
use crate::runtime::{Workers, memory, spans};

/// The `min_samples` of the search, if that of the fit is at most half of this. From 4 to 6, a fit is
/// about a third quicker than without (the `min_samples` group of `make bench`).
const SEARCHED: usize = 5;

pub(super) struct Spare {
    /// By run, the edges from each point to others beyond its core key.
    pub edges: Vec<Vec<Edge>>,
    /// By point, a key within which every other point is in its list or has such an edge.
    pub floors: Vec<f64>,
}

impl Spare {
    /// The neighbourhoods and the spare edges, unless `min_samples` is too large or a list too long.
    pub fn find(
        tree: &Tree,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<(Neighbourhoods, Self)>> {
        let min_samples = SEARCHED;
        let is_small = density.min_samples.max(density.typical_size) <= min_samples / 2;
        if !is_small || density.masses.check(min_samples).is_err() {
            return Ok(None);
        }
        let typical_size = (density.typical_size * min_samples).div_ceil(density.min_samples);
        let wider = Density { min_samples, typical_size, ..*density };
        let (found, crowded) = tree.short_neighbourhoods(&wider, budget, workers)?;
        if !crowded.is_empty() {
            return Ok(None);
        }
        let len = found.core_keys.len();
        memory::expect(len, size_of::<f64>())?;
        let mut core_keys = vec![0.0; len];
        let tasks = spans(len, RUN).zip(core_keys.chunks_mut(RUN)).zip(found.runs);
        let split =
            workers.map_with(tasks, Vec::new, |scratch, ((points, core_keys), lists)| {
                make_room(scratch, lists.items.len())?;
                let edges = &mut scratch[..lists.items.len()];
                for (at, from) in points.clone().enumerate() {
                    for at in lists.span(at) {
                        (edges[at].from, edges[at].to) = (from as u32, lists.items[at]);
                    }
                }
                tree.measure(edges)?;
                let (spans, mut spare) = ((0..points.len()).map(|at| lists.span(at)), Vec::new());
                let (spans, mut run) = (spans.collect::<Vec<_>>(), lists);
                run.clear();
                memory::grow(&mut spare, edges.len())?;
                for ((point, core_key), span) in points.zip(core_keys).zip(spans) {
                    let edges = &mut edges[span];
                    let listed;
                    (*core_key, listed) = neighbourhood(point as u32, edges, density);
                    run.push(listed, edges[..listed].iter().map(|edge| edge.to))?;
                    spare.extend_from_slice(&edges[listed..]);
                }
                spare.shrink_to_fit();
                Ok((run, spare))
            })?;
        let (runs, edges) = split.into_iter().unzip();
        let neighbourhoods = Neighbourhoods { core_keys, runs, floors: found.floors };
        Ok(Some((neighbourhoods, Self { edges, floors: found.core_keys })))
    }
}

/// Sorts the edges from `point`. Returns its core key, and how many of them are in its neighbourhood.
fn neighbourhood(point: u32, edges: &mut [Edge], density: &Density) -> (f64, usize) {
    edges.sort_unstable_by_key(|edge| edge.key.to_bits());
    let (mut mass, mut core_key, mut nearest) = (density.masses.of(point), 0.0, edges.iter());
    while mass < density.needed() {
        let Some(edge) = nearest.next() else { return (f64::INFINITY, edges.len()) };
        (mass, core_key) = (mass + density.masses.of(edge.to), edge.key);
    }
    let bound = density.bound(core_key);
    let is_listed = |edge: &&Edge| edge.key <= bound && density.reaches(core_key, edge.key);
    (core_key, edges.iter().take_while(is_listed).count())
}
