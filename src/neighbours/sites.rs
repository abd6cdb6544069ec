//! Ranges of sites. [`crate::graph`] numbers the sites so that joined basins are consecutive.

use crate::input::NONE;

/// Consecutive sites.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Sites {
    pub first: u32,
    pub count: u32,
}

impl Sites {
    pub const NONE: Self = Self { first: 0, count: 0 };

    #[inline(always)]
    pub fn one(site: u32) -> Self {
        Self { first: site, count: u32::from(site != NONE) }
    }

    #[inline(always)]
    pub fn contains(self, site: u32) -> bool {
        site.wrapping_sub(self.first) < self.count
    }
}
