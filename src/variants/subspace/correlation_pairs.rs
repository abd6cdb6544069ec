//! The pairs of HiCO, between rows that each have a few strong directions.
//!
//! One row's directions enlarge the other's space, one after another, wherever they stick out of it
//! by more than `delta`. The level is the larger of the two final dimensions. It only ever grows on
//! the way, so the work stops once no lane can stay below its limit.

use pulp::Simd;

use super::layout::{Layout, Table};
use super::pairs::{BATCH, Lanes, Pair, Pairs};
use crate::index::blocks::{BLOCK, Column, any};
use crate::points::Groups;
use crate::runtime::{Workers, memory};
use crate::{Dense, Result};

/// The flat on which a row seems to lie.
#[derive(Debug, Clone)]
pub(super) struct LocalFlat {
    pub dimensionality: usize,
    /// Orthonormal, strongest first, one after another. Empty if the flat is the whole space.
    pub directions: Vec<f64>,
}

pub(super) struct CorrelationPairs<'a> {
    layout: Layout<'a>,
    /// By row.
    flats: &'a [&'a LocalFlat],
    dimensionalities: Table,
    /// The directions of each block of points. A point with fewer than the others has zeros.
    directions: Vec<Vec<Column>>,
    mean_directions: usize,
    squared_delta: f64,
}

impl<'a> CorrelationPairs<'a> {
    pub fn new(
        points: Dense<'a>,
        flats: &'a [&'a LocalFlat],
        delta: f64,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<Self> {
        let layout = Layout::new(points, groups, |row| flats[row].dimensionality, workers)?;
        let by_row = workers.tabulate(flats.len(), |row| flats[row].dimensionality as f64)?;
        let dimensionalities =
            Table::new(Dense::new(&by_row, 1)?, &layout.rows, [f64::min, f64::max], workers)?;
        let values: usize = flats.iter().map(|flat| flat.directions.len()).sum();
        memory::expect(values + 4 * flats.len(), size_of::<f64>())?;
        let directions = workers.map(layout.rows.chunks(BLOCK), |rows| {
            let mut block = Vec::new();
            for (lane, &row) in rows.iter().enumerate() {
                let directions = &flats[row as usize].directions;
                block.resize(block.len().max(directions.len()), Column([0.0; BLOCK]));
                block
                    .iter_mut()
                    .zip(directions)
                    .for_each(|(column, &value)| column.0[lane] = value);
            }
            Ok(block)
        })?;
        let mean_directions = values.div_ceil(points.values().len());
        let squared_delta = delta * delta;
        Ok(Self { layout, flats, dimensionalities, directions, mean_directions, squared_delta })
    }

    #[inline(always)]
    fn dimensionalities<S: Simd, const TILES: bool>(&self, first: usize) -> &[S::f64s; BATCH] {
        self.dimensionalities.ranges::<S, TILES>(first).next().expect("there is one column").low
    }

    /// The Euclidean distance, at the least level that the two dimensionalities allow.
    #[inline(always)]
    fn bounds<S: Simd, const TILES: bool>(
        &self,
        simd: S,
        row: usize,
        first: usize,
    ) -> [Lanes<S>; BATCH] {
        let level = self.flats[row].dimensionality as f64;
        let mut pairs = [Lanes::splat(simd, Pair { level, distance: 0.0 }); BATCH];
        let columns = self.layout.coordinates.ranges::<S, TILES>(first);
        for (ranges, &value) in columns.zip(self.layout.input.row(row)) {
            for (v, pair) in pairs.iter_mut().enumerate() {
                pair.distance = simd.add_f64s(pair.distance, ranges.squared_gap(simd, v, value));
            }
        }
        for (pair, &theirs) in pairs.iter_mut().zip(self.dimensionalities::<S, TILES>(first)) {
            pair.level = simd.max_f64s(pair.level, theirs);
            pair.distance = simd.sqrt_f64s(pair.distance);
        }
        pairs
    }
}

impl Pairs for CorrelationPairs<'_> {
    fn layout(&self) -> &Layout<'_> {
        &self.layout
    }

    fn tile_cost(&self, row: usize) -> usize {
        50 + 3 * self.layout.input.columns()
            + 4 * self.flats[row].directions.len() * self.mean_directions
    }

    #[inline(always)]
    fn to_tiles<S: Simd>(&self, simd: S, row: usize, first: usize) -> [Lanes<S>; BATCH] {
        self.bounds::<S, true>(simd, row, first)
    }

    #[inline(always)]
    fn to_points<S: Simd>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        limits: &[Lanes<S>; BATCH],
        scratch: &mut Vec<Column>,
    ) -> [Lanes<S>; BATCH] {
        let (flat, columns) = (self.flats[row], self.layout.input.columns());
        let ours = (&flat.directions[..], simd.splat_f64s(flat.dimensionality as f64));
        let mut pairs = self.bounds::<S, false>(simd, row, first);
        for (v, (pair, &limit)) in pairs.iter_mut().zip(limits).enumerate() {
            let point = first + v * S::F64_LANES;
            let mut search = PendingPairs {
                vectors: Vectors { simd, columns, part: point % BLOCK / S::F64_LANES },
                squared_delta: simd.splat_f64s(self.squared_delta),
                pair: *pair,
                limit,
            };
            if !any::<S>(search.open_lanes()) {
                continue;
            }
            let theirs =
                (&self.directions[point / BLOCK][..], self.dimensionalities::<S, false>(first)[v]);
            let room = 2 * columns + ours.0.len().max(theirs.0.len());
            if scratch.len() < room {
                scratch.resize(room, Column([0.0; BLOCK]));
            }
            if search.enlarge(ours, theirs.0, scratch) {
                search.enlarge(theirs, ours.0, scratch);
            }
            *pair = search.pair;
        }
        pairs
    }
}

/// The pairs of one vector of points, while their levels are being found.
struct PendingPairs<S: Simd> {
    vectors: Vectors<S>,
    squared_delta: S::f64s,
    pair: Lanes<S>,
    limit: Lanes<S>,
}

impl<S: Simd> PendingPairs<S> {
    /// Those whose level matters and can still rise.
    #[inline(always)]
    fn open_lanes(&self) -> S::m64s {
        let Vectors { simd, columns, .. } = self.vectors;
        let can_rise = simd.less_than_f64s(self.pair.level, simd.splat_f64s(columns as f64));
        simd.and_m64s(can_rise, self.pair.is_below(simd, self.limit))
    }

    /// Enlarges the space of `base` by the directions `others`. Returns whether a lane is open.
    ///
    /// A direction that only some lanes have or take is zero in the others, where it changes no
    /// digit.
    #[inline(always)]
    fn enlarge<A: Component, B: Component>(
        &mut self,
        (base, mut dimension): (&[A], S::f64s),
        mut others: &[B],
        scratch: &mut [Column],
    ) -> bool {
        let vectors @ Vectors { simd, columns, .. } = self.vectors;
        let (base_shares, scratch) = scratch.split_at_mut(columns);
        let (added_shares, scratch) = scratch.split_at_mut(columns);
        let mut taken = 0;
        while let Some((direction, later)) = others.split_at_checked(columns) {
            others = later;
            let (added, residual) = scratch[..taken + columns].split_at_mut(taken);
            let mut outside = vectors.dots([direction], direction)[0];
            outside = vectors.project(base, direction, outside, base_shares);
            outside = vectors.project(added, direction, outside, added_shares);
            let sticks_out = simd.less_than_f64s(self.squared_delta, outside);
            let grown = simd.add_f64s(dimension, simd.splat_f64s(1.0));
            dimension = simd.select_f64s(sticks_out, grown, dimension);
            let level = simd.max_f64s(self.pair.level, dimension);
            self.pair.level = simd.min_f64s(level, simd.splat_f64s(columns as f64));

            let open = self.open_lanes();
            if !any::<S>(open) {
                return false;
            }
            if !others.is_empty() && any::<S>(simd.and_m64s(open, sticks_out)) {
                for (value, component) in residual.iter_mut().zip(direction) {
                    *vectors.of(value) = component.read(vectors);
                }
                vectors.subtract(base, base_shares, residual);
                vectors.subtract(added, added_shares, residual);
                vectors.normalise(residual, sticks_out);
                taken += columns;
            }
        }
        true
    }
}

/// One component of a direction: the same for all lanes, or one for each.
trait Component {
    fn read<S: Simd>(&self, vectors: Vectors<S>) -> S::f64s;
}

impl Component for f64 {
    #[inline(always)]
    fn read<S: Simd>(&self, vectors: Vectors<S>) -> S::f64s {
        vectors.simd.splat_f64s(*self)
    }
}

impl Component for Column {
    #[inline(always)]
    fn read<S: Simd>(&self, vectors: Vectors<S>) -> S::f64s {
        bytemuck::cast_slice(&self.0)[vectors.part % (BLOCK / S::F64_LANES)]
    }
}

/// Arithmetic on a different direction in each lane, in one `part` of each [`Column`].
#[derive(Clone, Copy)]
struct Vectors<S> {
    simd: S,
    columns: usize,
    part: usize,
}

impl<S: Simd> Vectors<S> {
    #[inline(always)]
    fn of(self, column: &mut Column) -> &mut S::f64s {
        &mut bytemuck::cast_slice_mut(&mut column.0)[self.part % (BLOCK / S::F64_LANES)]
    }

    #[inline(always)]
    fn dots<const N: usize>(
        self,
        mut units: [&[impl Component]; N],
        direction: &[impl Component],
    ) -> [S::f64s; N] {
        units.iter_mut().for_each(|unit| *unit = &unit[..direction.len()]);
        let mut sums = [self.simd.splat_f64s(0.0); N];
        for (column, component) in direction.iter().enumerate() {
            for (sum, unit) in sums.iter_mut().zip(units) {
                let product = self.simd.mul_f64s(unit[column].read(self), component.read(self));
                *sum = self.simd.add_f64s(*sum, product);
            }
        }
        sums
    }

    /// Sets `shares` to the parts of `direction` along `units`, and takes their squares from `outside`.
    #[inline(always)]
    fn project(
        self,
        mut units: &[impl Component],
        direction: &[impl Component],
        mut outside: S::f64s,
        shares: &mut [Column],
    ) -> S::f64s {
        let (simd, columns, mut count) = (self.simd, self.columns, 0);
        // Each sum waits for its last addition, so two take little longer than one.
        while let Some((two, later)) = units.split_at_checked(2 * columns) {
            let [a, b] = self.dots(two.split_at(columns).into(), direction);
            (*self.of(&mut shares[count]), *self.of(&mut shares[count + 1])) = (a, b);
            outside =
                simd.sub_f64s(simd.sub_f64s(outside, simd.mul_f64s(a, a)), simd.mul_f64s(b, b));
            (units, count) = (later, count + 2);
        }
        if !units.is_empty() {
            let [last] = self.dots([units], direction);
            *self.of(&mut shares[count]) = last;
            outside = simd.sub_f64s(outside, simd.mul_f64s(last, last));
        }
        outside
    }

    #[inline(always)]
    fn subtract(self, mut units: &[impl Component], shares: &[Column], residual: &mut [Column]) {
        for share in shares {
            let Some((unit, later)) = units.split_at_checked(self.columns) else { break };
            let share = share.read(self);
            for (value, component) in residual.iter_mut().zip(unit) {
                let part = self.simd.mul_f64s(share, component.read(self));
                *self.of(value) = self.simd.sub_f64s(value.read(self), part);
            }
            units = later;
        }
    }

    /// Gives `direction` a length of one in the lanes of `mask`, and of zero in the others.
    #[inline(always)]
    fn normalise(self, direction: &mut [Column], mask: S::m64s) {
        let simd = self.simd;
        let length = simd.sqrt_f64s(self.dots([direction], direction)[0]);
        let inverse = simd.div_f64s(simd.splat_f64s(1.0), length);
        let factor = simd.select_f64s(mask, inverse, simd.splat_f64s(0.0));
        for value in direction {
            *self.of(value) = simd.mul_f64s(value.read(self), factor);
        }
    }
}
