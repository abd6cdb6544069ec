//! Questions to a fit that need distances again.
//!
//! [`Model`] asks them all, for one clustering. [`predict`] follows the walk's own rule, [`votes`]
//! finds the likeliest cluster of any row, and [`outliers`] compares densities. [`validity`] needs
//! no fit: it scores any labels.

mod fitted;
mod model;
mod outliers;
mod predict;
mod selection;
mod validity;
mod votes;

pub(crate) use fitted::Fitted;
#[cfg(feature = "python")]
pub(crate) use model::get_or_try;
pub use model::{ClusterSummary, Model};
pub(crate) use outliers::Densities;
pub use outliers::OutlierFactor;
pub(crate) use predict::Clusters;
pub use predict::{Prediction, Predictor};
pub use validity::validity_score;
pub use votes::Membership;
pub(crate) use votes::Voters;
