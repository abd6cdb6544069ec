//! Answers requests, on the machine that holds the rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::sync::{Arc, Mutex};

use super::messages::{
    self, Common, Joined, Lightest, Own, Request, Round, Survey, decode, encode,
};
use crate::error::ensure;
use crate::index::Index;
use crate::index::costs::Costs;
use crate::index::scan::{
    Candidates, Cells, Lodging, Part, Probes, Scan, Scanner, Squares, Tiling,
};
use crate::input::NONE;
use crate::metric::Formula;
use crate::metric::prepare::Geometry;
use crate::neighbours::{Budget, Components, Density, Floors, MergeHistory};
use crate::points::{Duplicates, Estimate, Form, Masses, Points};
use crate::runtime::{Workers, lock};
use crate::{Data, Dense, Error, Metric, Result, RowStore, Runtime};

/// What a machine keeps beside some rows, for [`Shards`](super::Shards). It indexes them when a
/// request first needs that, always in the same way, so any machine can make the shard again.
pub struct Shard {
    setup: [Vec<u8>; 2],
    indexed: Mutex<Option<Arc<Indexed>>>,
}

struct Indexed {
    formula: Formula,
    form: Form,
    scan: Scan,
    /// The most groups of tiles.
    groups: usize,
}

fn features<'a>(data: &'a Data) -> Result<(Points<'a>, Metric)> {
    let features = data.points().zip(data.metric());
    features.ok_or_else(|| Error::Invalid("a shard needs dense features".into()))
}

impl Shard {
    /// Takes the setup that [`Shards::open`](super::Shards::open) was given.
    pub fn new(setup: [Vec<u8>; 2]) -> Self {
        Self { setup, indexed: Mutex::new(None) }
    }

    /// The answer to a request that was submitted for these shards, each with its rows. One shard
    /// that was named twice is given once.
    ///
    /// # Errors
    /// If the rows are unusable, memory runs out, or the monitor stops the work.
    pub fn answer(shards: &[(&Self, Data)], request: &[u8], runtime: Runtime) -> Result<Vec<u8>> {
        ensure!(matches!(shards.len(), 1 | 2), "a request is for one shard or two");
        runtime.run(shards[0].1.size(), |workers| {
            let request = match decode(request)? {
                Request::Survey => return Ok(encode(&survey(&shards[0].1, workers)?)),
                Request::Homes(geometry, centres) => {
                    return Ok(encode(&homes(&shards[0].1, &geometry, centres, workers)?));
                }
                request => request,
            };
            let indexes = shards.iter().map(|(shard, data)| shard.indexed(data, workers));
            let indexes: Vec<_> = indexes.collect::<Result<_>>()?;
            let points = |at: usize| features(&shards[at].1).map(|all| indexes[at].form.of(all.0));
            let (first, formula) = (&*indexes[0], &indexes[0].formula);
            let own = 0..first.scan.tiling.count();
            let own_groups: Vec<_> = Floors::groups_of(own.clone(), first.groups).collect();
            let mut scanner =
                Scanner { scan: &first.scan, points: points(0)?, formula, arch: workers.arch };
            let mut sides = vec![Side { points: 0..first.len(), groups: 0..own_groups.len() }];
            let (both, scan, mut groups);
            groups = own_groups;
            if let Some(second) = indexes.get(1) {
                both = Both([points(0)?, points(1)?]);
                let (offset, points) = (both.0[0].rows() as u32, Points::stored(&both));
                scan = first.scan.joined(&second.scan, offset, formula, points, workers)?;
                scanner = Scanner { scan: &scan, points, ..scanner };
                groups.extend(Floors::groups_of(own.end..scan.tiling.count(), second.groups));
                let points = first.len()..first.len() + second.len();
                sides.push(Side { points, groups: sides[0].groups.end..groups.len() });
            }
            Pair { scanner, sides, groups, workers }.answer(request)
        })
    }

    fn indexed(&self, data: &Data, workers: &Workers) -> Result<Arc<Indexed>> {
        let mut slot = lock(&self.indexed);
        if let Some(indexed) = &*slot {
            return Ok(indexed.clone());
        }
        let Common { geometry, typical_size, groups, cells } = decode(&self.setup[0])?;
        let (Own { rows, homes }, (given, metric)) = (decode(&self.setup[1])?, features(data)?);
        let (form, costs) =
            (geometry.dense_queries(&metric, given, workers)?, Costs::of(&geometry));
        let (points, squares, len) = (form.of(given), Squares::of(&geometry), rows.len());
        let (masses, formula) = (Masses::equal(len), Formula::Numbers(geometry));
        let density =
            Density::new(typical_size.clamp(1, len), f64::INFINITY, &masses, formula.scale());
        let scan = |tiling| {
            let scan = Scan::new(&formula, points, tiling, costs.width(), workers)?;
            scan.tuned(&formula, points, &density, costs.affordable_verifications(len), workers)
        };
        let scan = match cells.zip(squares.clone()) {
            None => scan(Tiling::by_position(points, rows, squares, workers)?)?,
            Some(((centres, depth), squares)) => {
                let Lodging { tiling, homes } = Lodging::new(&rows, &homes)?;
                let cells = Cells::around(centres, &squares, workers)?;
                let probes =
                    Probes::new(homes, depth, cells.nearest(points, &tiling.rows, depth, workers)?);
                let mut scan = scan(tiling)?;
                scan.probes = Some(probes);
                scan
            }
        };
        Ok(slot.insert(Arc::new(Indexed { formula, form, scan, groups })).clone())
    }
}

impl Indexed {
    fn len(&self) -> u32 {
        self.scan.tiling.rows.len() as u32
    }
}

fn survey(data: &Data, workers: &Workers) -> Result<Survey> {
    let (given, metric) = features(data)?;
    let (form, ranges) = Geometry::survey(&metric, given, workers)?;
    let points = form.of(given);
    let digests = points.convert(1, workers, |_, rows, digests: &mut [[u8; 16]]| {
        for (digest, row) in digests.iter_mut().zip(rows.chunks_exact(points.columns())) {
            *digest = Duplicates::digest(row).to_le_bytes();
        }
        Ok(())
    })?;
    Ok(Survey { ranges, digests })
}

fn homes(
    data: &Data,
    geometry: &Geometry,
    centres: Vec<f64>,
    workers: &Workers,
) -> Result<Vec<u16>> {
    let (given, metric) = features(data)?;
    let form = geometry.dense_queries(&metric, given, workers)?;
    let squares = Squares::of(geometry).expect("only sums of squares have cells");
    let rows: Vec<u32> = (0..given.rows() as u32).collect();
    Cells::around(centres, &squares, workers)?.nearest(form.of(given), &rows, 1, workers)
}

/// The rows of one shard, and then those of another.
struct Both<'a>([Points<'a>; 2]);

impl Both<'_> {
    /// Hands `work` each run of rows that lie in one shard, with their places among `rows`.
    fn split(
        &self,
        rows: &[u32],
        mut work: impl FnMut(Points, &[u32], Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (offset, mut start) = (self.0[0].rows() as u32, 0);
        for run in
            rows.chunk_by(|a, b| (*a < offset) == (*b < offset)).flat_map(|run| run.chunks(64))
        {
            let side = usize::from(run[0] >= offset);
            let own: [u32; 64] =
                std::array::from_fn(|at| run[at.min(run.len() - 1)] - side as u32 * offset);
            work(self.0[side], &own[..run.len()], start..start + run.len())?;
            start += run.len();
        }
        Ok(())
    }
}

impl RowStore for Both<'_> {
    fn rows(&self) -> usize {
        self.0[0].rows() + self.0[1].rows()
    }

    fn columns(&self) -> usize {
        self.0[0].columns()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        let columns = self.columns();
        self.split(rows, |points, rows, places| {
            points.read_into(rows, &mut values[places.start * columns..places.end * columns])
        })
    }

    fn estimate(&self, estimate: &Estimate, rows: &[u32], sums: &mut [f64]) -> Result<()> {
        self.split(rows, |points, rows, places| {
            points.estimate(estimate.from, estimate.factors, rows, &mut sums[places])
        })
    }
}

/// One shard's part of a [`Pair`].
struct Side {
    points: Range<u32>,
    groups: Range<usize>,
}

/// The shards of a request, as one scan.
struct Pair<'a> {
    scanner: Scanner<'a>,
    sides: Vec<Side>,
    /// The tiles of each group.
    groups: Vec<Range<usize>>,
    workers: &'a Workers<'a>,
}

impl Pair<'_> {
    fn answer(self, request: Request) -> Result<Vec<u8>> {
        let (scanner, workers) = (&self.scanner, self.workers);
        let columns = scanner.points.columns();
        Ok(match request {
            Request::Survey | Request::Homes(..) => unreachable!("these need no index"),
            Request::Points => encode(&messages::Points {
                rows: scanner.rows().to_vec(),
                groups: self.groups.len(),
                unit: scanner.scan.unit,
            }),
            Request::Join { density, limits, halves } => {
                encode(&self.join(&density.view(), &limits, halves)?)
            }
            Request::Lightest(round) => encode(&self.lightest(round)?),
            Request::Near(queries, density) => {
                let queries = Dense::new(&queries, columns)?.into();
                encode(&scanner.in_batches(queries, workers, |_, batch| {
                    let mut found = Candidates::default();
                    scanner.near(batch, &density.view(), workers, &mut |pool| {
                        found.push(pool.candidates().iter())
                    })?;
                    Ok(found)
                })?)
            }
            Request::Cheapest(queries, offerers) => encode(&scanner.cheapest(
                Dense::new(&queries, columns)?.into(),
                &offerers,
                workers,
            )?),
        })
    }

    fn join(&self, density: &Density, limits: &[f32], halves: Range<usize>) -> Result<Joined> {
        let part = match self.sides.get(1) {
            Some(second) => Part::Across { split: self.groups[second.groups.start].start, halves },
            None => Part::All,
        };
        let (candidates, floors) =
            self.scanner.candidates(part, density, limits, self.groups.clone(), self.workers)?;
        let sides = self.sides.iter().zip(self.sides.iter().rev());
        let floors =
            sides.map(|(own, other)| floors.export(other.groups.clone(), own.points.clone()));
        Ok(Joined { candidates, floors: floors.collect() })
    }

    fn lightest(&self, round: Round) -> Result<Lightest> {
        let Round { density, mut labels, core_keys, searchers, lightest, floors: given } = round;
        let (density, workers, len) = (density.view(), self.workers, labels.len());
        // The searchers' components are numbered from 0, and all others are one more.
        let (mut numbers, mut weights) = (HashMap::new(), Vec::new());
        for (&point, &weight) in searchers.iter().zip(&lightest) {
            numbers.entry(labels[point as usize]).or_insert_with(|| {
                weights.push(AtomicU64::new(weight.to_bits()));
                weights.len() as u32 - 1
            });
        }
        for label in labels.iter_mut().filter(|label| **label != NONE) {
            *label = numbers.get(label).copied().unwrap_or(weights.len() as u32);
        }
        let targets = self.sides[self.sides.len() - 1].groups.clone();
        let floors = Floors::new(len, self.groups.clone(), workers)?;
        floors.import(targets.clone(), searchers.iter().copied(), &given);
        // Only the client knows how points are joined, and so which ties can be dropped.
        let alone: Vec<u32> = (0..len as u32).collect();
        let components = Components {
            density,
            budget: &Budget::new(usize::MAX),
            core_keys: &core_keys,
            floors: &floors,
            labels: &labels,
            history: &MergeHistory::new(&alone, len, density.scale, workers)?,
            rows: &alone,
            lightest: &weights,
            point_floors: &workers.tabulate(len, |_| AtomicI32::new(0))?,
            are_lists_whole: true,
            may_leave_ties: false,
        };
        let findings = self.scanner.lightest_edges(&searchers, &components, workers)?;
        let edges = findings.into_iter().flat_map(|found| found.edges);
        Ok(Lightest {
            edges: edges.filter(|edge| edge.key <= components.bound(edge.from)).collect(),
            floors: floors.export(targets, searchers.iter().copied()),
        })
    }
}
