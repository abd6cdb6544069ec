//! Neighbourhoods with their distances, for several passes. They are kept while they fit in the
//! budget, and are otherwise found again in each pass.

use std::ops::Range;

use super::View;
use crate::Result;
use crate::neighbours::{Budget, Candidate, Density, Neighbourhoods, Pool, Run};
use crate::runtime::{Workers, memory, spans};

/// Points in one task. Their lists are held together even if each is as long as the data.
const TASK: usize = 64;

#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct Neighbour {
    pub distance: f64,
    pub point: u32,
}

pub(crate) struct Neighbours<'a> {
    pub core_distances: Vec<f64>,
    space: &'a View<'a>,
    /// If the search has found them all at once.
    lists: Option<Neighbourhoods>,
    /// By task.
    kept: Vec<Option<Run<Neighbour>>>,
    density: &'a Density<'a>,
    workers: &'a Workers<'a>,
}

impl<'a> Neighbours<'a> {
    pub fn new(
        space: &'a View,
        density: &'a Density,
        limit: usize,
        workers: &'a Workers,
    ) -> Result<Self> {
        let (len, lists) = (space.len(), space.search.lists(density, limit, workers)?);
        let mut neighbours =
            Self { core_distances: Vec::new(), space, lists, kept: Vec::new(), density, workers };
        memory::expect(len, 16 * (2 + workers.threads()))?;
        let (budget, mut core_distances) = (Budget::new(limit), vec![0.0; len]);
        workers.begin("neighbourhoods", len);
        let tasks = spans(len, TASK).zip(core_distances.chunks_mut(TASK));
        neighbours.kept = workers.map(tasks, |(points, cores)| {
            let mut run = neighbours.find(points, cores)?;
            budget.spend(run.items.len());
            run.items.shrink_to_fit();
            workers.advance(cores.len())?;
            Ok((!budget.is_exceeded()).then_some(run))
        })?;
        Ok(Self { core_distances, ..neighbours })
    }

    /// Returns `value` of each point and its list, which holds the point itself too. A list is in
    /// the order of its rows, so that no sum over it depends on the search or the threads.
    pub fn map<T: bytemuck::Zeroable + Send>(
        &self,
        stage: &'static str,
        value: impl Fn(usize, &[Neighbour]) -> T + Sync,
    ) -> Result<Vec<T>> {
        memory::expect(self.space.len(), size_of::<T>())?;
        self.workers.begin(stage, self.space.len());
        let mut values = bytemuck::zeroed_vec(self.space.len());
        let tasks = spans(self.space.len(), TASK).zip(values.chunks_mut(TASK)).zip(&self.kept);
        self.workers.map(tasks, |((points, values), kept)| {
            let run = match kept {
                Some(run) => run,
                None => &self.find(points.clone(), &mut [0.0; TASK][..points.len()])?,
            };
            for (i, (slot, point)) in values.iter_mut().zip(points).enumerate() {
                *slot = value(point, run.list(i));
            }
            self.workers.advance(values.len())
        })?;
        Ok(values)
    }

    /// The lists of `points`. Sets their core distances too.
    fn find(&self, points: Range<usize>, cores: &mut [f64]) -> Result<Run<Neighbour>> {
        let Self { space, density, workers, .. } = *self;
        let (scale, mut run) = (density.scale, Run::new(points.len()));
        memory::grow(&mut run.items, points.len() * (density.typical_size.min(space.len()) + 1))?;
        let mut add = |pool: &Pool| {
            let (number, radius) = (run.offsets.len() - 1, scale.distance(pool.core));
            let list = pool.candidates().iter().map(|candidate| Neighbour {
                distance: scale.distance(candidate.key),
                point: candidate.point,
            });
            run.push(pool.len(), list.filter(|neighbour| neighbour.distance <= radius))?;
            run.items[run.offsets[number]..]
                .sort_unstable_by_key(|to| space.groups.first_rows[to.point as usize]);
            cores[number] = radius;
            Ok(())
        };
        let Some((lists, index)) = self.lists.as_ref().zip(space.search.index()) else {
            return space.search.near(points, density, workers, &mut add).map(|()| run);
        };
        let (mut keys, mut pool) = (Vec::new(), Pool::default());
        for point in points {
            let others = lists.of(point);
            keys.resize(others.len(), 0.0);
            index.keys(point as u32, others, &mut keys)?;
            pool.reset(density);
            pool.push(Candidate::exact(0.0, point as u32));
            pool.extend(keys.iter().zip(others).map(|(&key, &other)| Candidate::exact(key, other)));
            pool.core = lists.core_keys[point];
            add(&pool)?;
        }
        Ok(run)
    }
}
