//! Neighbourhoods with their distances, for several passes. They are kept while they fit in the
//! budget, and are otherwise found again in each pass.

use std::ops::Range;

use crate::Result;
use crate::Sparse;
use crate::index::pool::{Candidate, Pool};
use crate::index::rows::{self, Rows};
use crate::index::tree::Tree;
use crate::index::{Budget, Density, Index, Neighbourhoods, Run};
use crate::ordering::edge_neighbourhood;
use crate::runtime::{Workers, memory, spans};
use crate::space::{Search, Space};

/// Points in one task. Their lists are held together even if each is as long as the data.
const TASK: usize = 64;

#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct Neighbour {
    pub distance: f64,
    pub point: u32,
}

enum Source<'a> {
    Tree(&'a Tree),
    Listed(&'a dyn Index, Neighbourhoods),
    Rows(&'a dyn Rows),
    /// Of a scan whose lists exceed the budget.
    OwnRows(Box<dyn Rows + 'a>),
    Edges(Sparse<'a>),
}

#[derive(Default)]
struct Scratch {
    keys: Vec<f64>,
    pool: Pool,
}

pub(crate) struct Neighbours<'a> {
    pub core_distances: Vec<f64>,
    source: Source<'a>,
    /// By point.
    rows: &'a [u32],
    /// By task.
    kept: Vec<Option<Run<Neighbour>>>,
    density: &'a Density<'a>,
    workers: &'a Workers<'a>,
}

impl<'a> Neighbours<'a> {
    pub fn new(
        space: &'a Space,
        density: &'a Density,
        limit: usize,
        workers: &'a Workers,
    ) -> Result<Self> {
        let rows = space.groups.first_rows;
        let len = rows.len();
        let source = match space.search {
            Search::Tree(tree) => Source::Tree(tree),
            Search::Scan(scan) => {
                match scan.neighbourhoods(density, &Budget::new(limit), workers)? {
                    Some(neighbourhoods) => Source::Listed(scan, neighbourhoods),
                    None => Source::OwnRows(scan.filter.to_rows(workers)?),
                }
            }
            Search::Rows(rows) => Source::Rows(rows),
            Search::Edges(edges) => Source::Edges(edges),
        };
        let mut neighbours =
            Self { core_distances: Vec::new(), source, rows, kept: Vec::new(), density, workers };
        memory::expect(len, 16 * (2 + workers.threads()))?;
        let (budget, mut core_distances) = (Budget::new(limit), vec![0.0; len]);
        workers.begin("neighbourhoods", len);
        let tasks = spans(len, TASK).zip(core_distances.chunks_mut(TASK));
        neighbours.kept =
            workers.map_with(tasks, Scratch::default, |scratch, (points, cores)| {
                let mut run = neighbours.find(points, cores, scratch)?;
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
        memory::expect(self.rows.len(), size_of::<T>())?;
        self.workers.begin(stage, self.rows.len());
        let mut values = bytemuck::zeroed_vec(self.rows.len());
        let tasks = spans(self.rows.len(), TASK).zip(values.chunks_mut(TASK)).zip(&self.kept);
        self.workers.map_with(tasks, Scratch::default, |scratch, ((points, values), kept)| {
            let run = match kept {
                Some(run) => run,
                None => &self.find(points.clone(), &mut [0.0; TASK][..points.len()], scratch)?,
            };
            for (i, (slot, point)) in values.iter_mut().zip(points).enumerate() {
                *slot = value(point, run.list(i));
            }
            self.workers.advance(values.len())
        })?;
        Ok(values)
    }

    /// The lists of `points`. Sets their core distances too.
    fn find(
        &self,
        points: Range<usize>,
        cores: &mut [f64],
        scratch: &mut Scratch,
    ) -> Result<Run<Neighbour>> {
        let (density, scale, arch) = (self.density, self.density.scale, self.workers.arch);
        let joined = match self.source {
            Source::Tree(tree) => tree.join(
                points.clone(),
                density,
                Some(&Budget::new(usize::MAX)),
                cores,
                self.workers,
            )?,
            _ => Run::new(0),
        };
        let mut run = Run::new(points.len());
        memory::grow(&mut run.items, joined.items.len() + points.len())?;
        for (i, (point, core)) in points.zip(cores).enumerate() {
            let from_list = |index: &dyn Index,
                             others: &[u32],
                             core_key,
                             Scratch { keys, pool }: &mut Scratch| {
                keys.resize(others.len(), 0.0);
                index.keys(point as u32, others, keys);
                pool.reset(density);
                pool.push(Candidate::exact(0.0, point as u32));
                pool.extend(
                    keys.iter().zip(others).map(|(&key, &other)| Candidate::exact(key, other)),
                );
                pool.core = core_key;
            };
            let from_row = |rows: &dyn Rows, Scratch { keys, pool }: &mut Scratch| {
                keys.resize(self.rows.len(), 0.0);
                rows.fill(point, keys, arch)?;
                rows::neighbourhood(rows, point, density, keys, pool, true, arch);
                self.workers.advance(0)
            };
            match &self.source {
                &Source::Tree(tree) => from_list(tree, joined.list(i), *core, scratch),
                Source::Listed(index, lists) => {
                    from_list(*index, lists.of(point), lists.core_keys[point], scratch)
                }
                Source::Rows(rows) => from_row(*rows, scratch)?,
                Source::OwnRows(rows) => from_row(&**rows, scratch)?,
                &Source::Edges(edges) => {
                    edge_neighbourhood(edges, point, density, &mut scratch.pool)
                }
            }
            let pool = &scratch.pool;
            let radius = scale.distance(pool.core);
            let list = pool.candidates().iter().map(|candidate| Neighbour {
                distance: scale.distance(candidate.key),
                point: candidate.point,
            });
            run.push(pool.len(), list.filter(|neighbour| neighbour.distance <= radius))?;
            run.items[run.offsets[i]..].sort_unstable_by_key(|to| self.rows[to.point as usize]);
            *core = radius;
        }
        Ok(run)
    }
}
