//! What a self-join remembers of the pairs that it has ruled out.

use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use crate::Result;
use crate::runtime::{Workers, spans};

/// For each point and each *group* of consecutive tiles, a lower bound on the keys that still matter.
/// With these, the spanning tree need not repeat the self-join's pass.
///
/// Only one thread at a time may change a point's floors.
#[derive(Debug, Default)]
pub(crate) struct Floors {
    /// By group and then by point: the leading bits of a bound.
    values: Vec<AtomicU16>,
    points: usize,
    /// The tiles of each group.
    pub groups: Vec<Range<usize>>,
}

impl Floors {
    /// The groups that rows of so many columns can afford: they take a sixth of their memory.
    pub fn most_groups(columns: usize) -> usize {
        (columns / 3).clamp(128, 512)
    }

    /// Cuts consecutive tiles into at most `most` groups.
    pub fn groups_of(tiles: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
        let groups = spans(tiles.len(), tiles.len().div_ceil(most).max(1));
        groups.map(move |group| tiles.start + group.start..tiles.start + group.end)
    }

    /// All floors are infinite at first.
    pub fn new(points: usize, groups: Vec<Range<usize>>, workers: &Workers) -> Result<Self> {
        let infinite = |_| AtomicU16::new(Self::bits(f32::INFINITY));
        Ok(Self { values: workers.tabulate(groups.len() * points, infinite)?, points, groups })
    }

    pub fn group_of(&self, tile: usize) -> usize {
        self.groups.partition_point(|group| group.end <= tile)
    }

    /// Dropping the sign and the last bits rounds a bound down.
    #[inline(always)]
    fn bits(floor: f32) -> u16 {
        (floor.max(0.0).to_bits() >> 15) as u16
    }

    #[inline(always)]
    fn value(&self, group: usize, point: u32) -> &AtomicU16 {
        &self.values[group * self.points + point as usize]
    }

    #[inline(always)]
    pub fn get(&self, group: usize, point: u32) -> f32 {
        f32::from_bits(u32::from(self.value(group, point).load(Relaxed)) << 15)
    }

    #[inline(always)]
    pub fn set(&self, group: usize, point: u32, floor: f32) {
        self.value(group, point).store(Self::bits(floor), Relaxed);
    }

    /// The floors of some points towards some groups, group after group, as they are stored.
    pub fn export(
        &self,
        groups: Range<usize>,
        points: impl Iterator<Item = u32> + Clone,
    ) -> Vec<u16> {
        let of_group =
            |group| points.clone().map(move |point| self.value(group, point).load(Relaxed));
        groups.flat_map(of_group).collect()
    }

    /// Takes floors down to those that [`Self::export`] has given.
    pub fn import(
        &self,
        groups: Range<usize>,
        points: impl Iterator<Item = u32> + Clone,
        bits: &[u16],
    ) {
        let mut floors = bits.iter().map(|&bits| f32::from_bits(u32::from(bits) << 15));
        groups.for_each(|group| self.lower(group, points.clone().zip(&mut floors)));
    }

    /// Takes each point's floor down to the given one.
    #[inline(always)]
    pub fn lower(&self, group: usize, floors: impl Iterator<Item = (u32, f32)>) {
        for (point, floor) in floors {
            let value = self.value(group, point);
            value.store(value.load(Relaxed).min(Self::bits(floor)), Relaxed);
        }
    }
}
