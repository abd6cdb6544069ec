//! What the client and the shards say to each other.
//!
//! A request to two shards numbers the points of the second after those of the first.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::index::offer::Offerers;
use crate::index::scan::Candidates;
use crate::metric::prepare::Geometry;
use crate::metric::scale::Scale;
use crate::neighbours::{Density, Edge};
use crate::points::Masses;
use crate::{Error, Result};

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(message).expect("every message has a known length")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        Error::Invalid(format!("all machines must have one release of optics_rs: {cause}"))
    })
}

/// The part of the setup that all shards of a fit share.
#[derive(Serialize, Deserialize)]
pub(super) struct Common {
    pub geometry: Geometry,
    /// The points in a typical neighbourhood, which decides how fine the codes must be.
    pub typical_size: usize,
    /// The most groups of tiles in a shard.
    pub groups: usize,
    /// For an approximate fit: the centres of the cells, and how many each point probes.
    pub cells: Option<(Vec<f64>, usize)>,
}

/// A shard's own part of the setup.
#[derive(Serialize, Deserialize)]
pub(super) struct Own {
    /// The shard's rows that are points, in ascending order. The others are copies.
    pub rows: Vec<u32>,
    /// The cell of each, which an approximate fit needs.
    pub homes: Vec<u16>,
}

/// A [`Density`] that owns the masses of the points in question.
#[derive(Serialize, Deserialize)]
pub(super) struct OwnedDensity {
    min_samples: usize,
    typical_size: usize,
    masses: Masses,
    scale: Scale,
    max_key: f64,
}

impl OwnedDensity {
    pub fn new(density: &Density, points: impl Iterator<Item = usize>) -> Self {
        let Density { min_samples, typical_size, masses, scale, max_key } = *density;
        Self { min_samples, typical_size, masses: masses.part(points), scale, max_key }
    }

    pub fn view(&self) -> Density<'_> {
        let Self { min_samples, typical_size, ref masses, scale, max_key } = *self;
        Density { min_samples, typical_size, masses, scale, max_key }
    }
}

/// New rows are given row after row, in the form that the formula reads.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Needs no setup. The answer is a [`Survey`].
    Survey,
    /// The answer is a [`Points`].
    Points,
    /// Needs no setup. The answer is the nearest of these centres for each row.
    Homes(Geometry, Vec<f64>),
    /// The answer is a [`Joined`].
    Join { density: OwnedDensity, limits: Vec<f32>, halves: Range<usize> },
    /// The answer is a [`Lightest`].
    Lightest(Round),
    /// The answer is the [`Candidates`] of these new rows, in some consecutive parts.
    Near(Vec<f64>, OwnedDensity),
    /// The answer is the cheapest offer to each of these new rows.
    Cheapest(Vec<f64>, Offerers),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Survey {
    /// The least and the greatest value in each column.
    pub ranges: [Vec<f64>; 2],
    /// By row.
    pub digests: Vec<[u8; 16]>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Points {
    /// The shard's row for each point.
    pub rows: Vec<u32>,
    /// The number of groups of tiles.
    pub groups: usize,
    /// The key that a floor or a limit of one stands for.
    pub unit: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Joined {
    pub candidates: Vec<Candidates>,
    /// Of each shard's points, towards the other's groups.
    pub floors: Vec<Vec<u16>>,
}

/// A search from points of the first shard for their lightest edges into the second.
#[derive(Serialize, Deserialize)]
pub(super) struct Round {
    pub density: OwnedDensity,
    /// These are by point.
    pub labels: Vec<u32>,
    pub core_keys: Vec<f64>,
    pub searchers: Vec<u32>,
    /// By searcher: the lightest weight that is known to leave its component.
    pub lightest: Vec<f64>,
    /// Of the searchers, towards the second shard's groups.
    pub floors: Vec<u16>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Lightest {
    pub edges: Vec<Edge>,
    /// In place of [`Round::floors`].
    pub floors: Vec<u16>,
}
