//! Offers along the edges of any directed graph: row `p` holds the keys from `p`.

use super::ClusterOrder;
use super::walk::{Offers, Seeds, walk};
use crate::metric::scale::Scale;
use crate::neighbours::{Candidate, Density, Pool};
use crate::points::Groups;
use crate::runtime::{Workers, memory, prefetch, spans};
use crate::{Result, Sparse};

pub(crate) struct EdgeOffers<'a> {
    pub edges: Sparse<'a>,
    pub core_keys: &'a [f64],
    pub scale: Scale,
    pub max_key: f64,
}

impl Offers for EdgeOffers<'_> {
    #[inline(always)]
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        let core_key = self.core_keys[point as usize];
        let core_distance = self.scale.level(core_key);
        let (targets, keys) = self.edges.row(point as usize);
        let offers = targets.iter().zip(keys).map(|(&target, &key)| {
            let level = self.scale.level(if key > core_key { key } else { core_key });
            (target, if key <= self.max_key { level } else { f64::INFINITY })
        });
        seeds.sift(offers);
        seeds.offer_sifted(|seed| {
            let (targets, keys) = self.edges.row(seed as usize);
            prefetch(targets.as_ptr());
            prefetch(keys.as_ptr());
            prefetch(&self.core_keys[seed as usize]);
        });
        Ok(core_distance)
    }

    fn steps_per_report(&self) -> usize {
        (1 << 18) / (self.edges.values().len() / self.edges.rows() + 256) + 1
    }
}

/// The walk on a graph that gives the core distances too.
pub(crate) fn walk_edges(
    edges: Sparse,
    density: &Density,
    groups: &Groups,
    workers: &Workers,
) -> Result<ClusterOrder> {
    memory::expect(edges.rows(), size_of::<f64>())?;
    let mut core_keys = vec![0.0; edges.rows()];
    let tasks = core_keys.chunks_mut(256).zip(spans(edges.rows(), 256));
    workers.begin("core distances", edges.rows());
    workers.map_with(tasks, Pool::default, |pool, (core_keys, points)| {
        for (core_key, point) in core_keys.iter_mut().zip(points) {
            edge_neighbourhood(edges, (point, true), density, pool);
            *core_key = pool.core;
        }
        workers.advance(core_keys.len())
    })?;
    let (scale, max_key) = (density.scale, density.max_key);
    walk(EdgeOffers { edges, core_keys: &core_keys, scale, max_key }, groups, workers)
}

/// Fills `pool` with the neighbourhood of `point`. If it `is_target` and has no edge to itself, it is
/// at zero.
pub(crate) fn edge_neighbourhood(
    edges: Sparse,
    (point, is_target): (usize, bool),
    density: &Density,
    pool: &mut Pool,
) {
    let (targets, keys) = edges.row(point);
    pool.reset(density);
    pool.extend(keys.iter().zip(targets).map(|(&key, &target)| Candidate::exact(key, target)));
    if is_target && !targets.contains(&(point as u32)) {
        pool.push(Candidate::exact(0.0, point as u32));
    }
    pool.thin(density);
}
