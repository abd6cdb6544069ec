//! Makes the shards of a fit ready, and remembers where each point is.

use std::ops::Range;

use super::ask_each;
use super::messages::{self, Common, Own, Request, Survey, encode};
use crate::index::scan::{Cells, Lodging};
use crate::metric::prepare::Geometry;
use crate::neighbours::Floors;
use crate::points::{Duplicates, Points};
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Metric, Result, RowStore, Runtime, Shards};

/// The rows on other machines, in the form that their formula reads.
#[derive(Clone, Copy)]
pub(crate) struct Formed<'a> {
    pub shards: &'a dyn Shards,
    pub metric: &'a Metric,
    pub geometry: &'a Geometry,
}

impl RowStore for Formed<'_> {
    fn rows(&self) -> usize {
        self.shards.rows()
    }

    fn columns(&self) -> usize {
        self.geometry.columns()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut buffer = Vec::new();
        let given = Points::stored(self.shards).read(rows, &mut buffer)?;
        let given: Points = Dense::new(given, self.shards.columns())?.into();
        let form = Runtime::default()
            .run(0, |workers| self.geometry.dense_queries(self.metric, given, workers))?;
        form.of(given).read_into(&(0..rows.len() as u32).collect::<Vec<_>>(), values)
    }
}

/// One shard's place among all points.
#[derive(Debug, Clone)]
pub(super) struct Place {
    /// The scheduler's name for the shard.
    pub number: usize,
    pub points: Range<usize>,
    pub groups: Range<usize>,
}

/// The index of rows that stay on other machines.
pub(crate) struct Spread {
    /// The input row of each point.
    pub rows: Vec<u32>,
    pub(super) places: Vec<Place>,
    /// The key that a floor or a limit of one stands for.
    pub(super) unit: f64,
    /// Whether there are so many shards that several form one group. A floor for each would make the
    /// client's memory grow with the square of the rows.
    pub(super) shares_groups: bool,
}

/// Which rows make up each shard: all of them in ascending order, and which of them are points.
pub(crate) struct Layout(Vec<(Vec<u32>, Own)>);

/// The rows of each block.
fn blocks(shards: &dyn Shards) -> impl Iterator<Item = Range<u32>> {
    let ranges = shards.blocks().into_iter().scan(0, |end, len| {
        *end += len as u32;
        Some(*end - len as u32..*end)
    });
    ranges.filter(|rows| !rows.is_empty())
}

/// Each block as a shard without an index.
fn open_blocks(shards: &dyn Shards) -> Result<Vec<usize>> {
    let open = |rows: Range<u32>| shards.open(&rows.collect::<Vec<_>>(), Default::default());
    blocks(shards).map(open).collect()
}

impl Formed<'_> {
    /// The nearest cell of each of these rows.
    pub fn homes(&self, cells: &Cells, rows: &[u32], workers: &Workers) -> Result<Vec<u16>> {
        let numbers = open_blocks(self.shards)?;
        workers.begin("cells", numbers.len());
        let request = |_| Request::Homes(self.geometry.clone(), cells.centres.clone());
        let all = ask_each::<Vec<u16>>(self.shards, &numbers, request, workers)?.concat();
        Ok(rows.iter().map(|&row| all[row as usize]).collect())
    }
}

impl Layout {
    /// Each block is a shard, so no row moves. `distinct` are the rows that are points.
    pub fn as_stored(shards: &dyn Shards, distinct: &[u32]) -> Self {
        let shard = |all: Range<u32>| {
            let before = |end: u32| distinct.partition_point(|&row| row < end);
            let own = &distinct[before(all.start)..before(all.end)];
            let rows = own.iter().map(|row| row - all.start).collect();
            (!own.is_empty()).then(|| (all.collect(), Own { rows, homes: Vec::new() }))
        };
        Self(blocks(shards).filter_map(shard).collect())
    }

    /// Each shard holds consecutive cells. `homes` are those of the `distinct` rows.
    ///
    /// That moves every row once. But a point then finds most neighbours in its own shard, and has
    /// high floors towards most others, so that the spanning tree seldom needs them again.
    pub fn by_cell(shards: &dyn Shards, distinct: &[u32], homes: &[u16]) -> Result<Self> {
        let mut places =
            Lodging::new(&(0..distinct.len() as u32).collect::<Vec<_>>(), homes)?.tiling.rows;
        let size = places.len().div_ceil(blocks(shards).count());
        let shard = |places: &mut [u32]| {
            places.sort_unstable();
            let (rows, homes) =
                places.iter().map(|&at| (distinct[at as usize], homes[at as usize])).unzip();
            (rows, Own { rows: (0..places.len() as u32).collect(), homes })
        };
        Ok(Self(places.chunks_mut(size).map(shard).collect()))
    }
}

impl Spread {
    /// Checks all rows where they are, resolves the metric for them, and finds those that repeat.
    pub fn survey(
        shards: &dyn Shards,
        metric: &Metric,
        workers: &Workers,
    ) -> Result<(Geometry, Duplicates)> {
        memory::expect(shards.rows(), 48)?;
        let numbers = open_blocks(shards)?;
        workers.begin("checking", numbers.len());
        let surveys: Vec<Survey> = ask_each(shards, &numbers, |_| Request::Survey, workers)?;
        let [mut low, mut high] = surveys[0].ranges.clone();
        for Survey { ranges: [lows, highs], .. } in &surveys {
            low.iter_mut().zip(lows).for_each(|(low, &value)| *low = value.min(*low));
            high.iter_mut().zip(highs).for_each(|(high, &value)| *high = value.max(*high));
        }
        let mut geometry = Geometry::of_ranges(metric, [low, high])?;
        let formed = Formed { shards, metric, geometry: &geometry };
        geometry.scale = geometry.fitted_scale(Points::remote(&formed))?;

        let zeros = vec![0.0; geometry.columns()];
        let apart = (!geometry.collapses(&zeros)).then(|| Duplicates::digest(&zeros));
        let digests = surveys.into_iter().flat_map(|survey| survey.digests);
        let digests: Vec<u128> = digests.map(u128::from_le_bytes).collect();
        Ok((geometry, Duplicates::of_digests(&digests, apart, workers)?))
    }

    /// Has the shards indexed, for neighbourhoods of about this many points. For an approximate fit,
    /// `cells` are the centres of those in the layout, and how many each point probes.
    pub fn open(
        Formed { shards, geometry, .. }: Formed,
        Layout(parts): &Layout,
        cells: Option<(Vec<f64>, usize)>,
        typical_size: usize,
        workers: &Workers,
    ) -> Result<Self> {
        let most_groups = Floors::most_groups(geometry.columns());
        let (groups, shares_groups) =
            (most_groups.div_ceil(parts.len()), parts.len() > most_groups);
        let common = encode(&Common { geometry: geometry.clone(), typical_size, groups, cells });
        let open = |(rows, own): &(Vec<u32>, Own)| shards.open(rows, [common.clone(), encode(own)]);
        let numbers: Vec<usize> = parts.iter().map(open).collect::<Result<_>>()?;
        workers.begin("indexing", numbers.len());
        let answers: Vec<messages::Points> =
            ask_each(shards, &numbers, |_| Request::Points, workers)?;
        let mut spread =
            Self { rows: Vec::new(), places: Vec::new(), unit: answers[0].unit, shares_groups };
        for ((number, answer), (rows, _)) in numbers.into_iter().zip(answers).zip(parts) {
            let first = match shares_groups {
                true => spread.places.len() * most_groups / parts.len(),
                false => spread.places.last().map_or(0, |place| place.groups.end),
            };
            let points = spread.rows.len()..spread.rows.len() + answer.rows.len();
            spread.places.push(Place { number, points, groups: first..first + answer.groups });
            memory::grow(&mut spread.rows, answer.rows.len())?;
            spread.rows.extend(answer.rows.iter().map(|&row| rows[row as usize]));
        }
        Ok(spread)
    }

    /// The floors of all points. Only the shards know the tiles of the groups.
    pub(super) fn floors(&self, workers: &Workers) -> Result<Floors> {
        let groups = self.places.last().map_or(0, |place| place.groups.end);
        Floors::new(self.rows.len(), spans(groups, 1).collect(), workers)
    }
}
