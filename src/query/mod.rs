//! Questions to a fit that need distances again.

mod fitted;
mod neighbours;
mod outliers;
mod predict;

pub(crate) use fitted::Fitted;
pub(crate) use neighbours::{Neighbour, Neighbours};
pub use outliers::OutlierFactor;
pub use predict::{Prediction, Predictor};
