//! Offers to all points, from one row of keys at each visit.

use pulp::Arch;

use super::copies::Copies;
use super::row_cache::{Radii, RowCache};
use super::walk::{Offers, Seeds};
use crate::Result;
use crate::index::rows::{Rows, SWEEP};
use crate::neighbours::Density;
use crate::runtime::{Workers, vectorised};

pub(crate) struct RowOffers<'a> {
    rows: &'a dyn Rows,
    cache: RowCache<'a>,
    density: Density<'a>,
    /// Those to use in place of the neighbourhoods'.
    core_keys: Option<&'a [f64]>,
    arch: Arch,
    /// For each point, the key that an offer has to be below to stand a chance.
    limits: Vec<f64>,
    /// For given distances.
    pub copies: Option<Copies>,
}

impl<'a> RowOffers<'a> {
    pub fn new(
        rows: &'a dyn Rows,
        len: usize,
        density: Density<'a>,
        core_keys: Option<&'a [f64]>,
        workers: &'a Workers,
    ) -> Result<Self> {
        let cache = RowCache::new(rows, len, density, workers)?;
        let limits = vec![f64::INFINITY; len];
        let copies = rows.tolerance().map(|tolerance| Copies::new(len, tolerance)).transpose()?;
        Ok(Self { rows, cache, density, core_keys, arch: workers.arch, limits, copies })
    }
}

impl Offers for &mut RowOffers<'_> {
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        let RowOffers {
            rows,
            ref mut cache,
            ref density,
            core_keys,
            arch,
            ref mut limits,
            ref mut copies,
        } = **self;
        let (Radii { nearest, core }, keys) = cache.take(point, seeds)?;
        if let Some(copies) = copies {
            copies.visit(point, nearest, (0..).zip(keys.iter().copied()));
        }
        let core = core_keys.map_or(core, |keys| keys[point as usize]);
        let may_improve =
            |low: f64, limit: f64| (low < limit) & (core < limit) & (low <= density.max_key);
        vectorised(
            arch,
            #[inline(always)]
            || {
                for (chunk, (lows, limits)) in
                    keys.chunks(SWEEP).zip(limits.chunks_mut(SWEEP)).enumerate()
                {
                    if let (Some(lows), Some(limits)) =
                        (lows.first_chunk::<SWEEP>(), limits.first_chunk::<SWEEP>())
                        && !lows
                            .iter()
                            .zip(limits)
                            .fold(false, |any, (&low, &limit)| any | may_improve(low, limit))
                    {
                        continue;
                    }
                    for ((target, &low), limit) in (chunk * SWEEP..).zip(lows).zip(limits) {
                        if may_improve(low, *limit) {
                            let key = rows.exact(point as usize, target, low);
                            if may_improve(key, *limit) {
                                *limit = key.max(core);
                                seeds.offer(target as u32, density.scale.level(*limit));
                            }
                        }
                    }
                }
            },
        );
        Ok(density.scale.level(core))
    }

    fn steps_per_report(&self) -> usize {
        1
    }
}
