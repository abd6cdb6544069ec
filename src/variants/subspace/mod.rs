//! HiSC, DiSH and HiCO: hierarchies of clusters that are thin in some directions.
//!
//! Each method first describes the flat on which a row seems to lie. Two rows are then a *pair*
//! apart: the dimensionality of the flat that holds both, which is their *level*, and a distance.
//! One [`walk`] orders the rows by such pairs, in quadratic time at worst and in linear memory.
//!
//! That works when the parameters suit the data. [`FlatSearch`] needs none: it fits the flats
//! first and orders the rows afterwards. [`FlatPredictor`] describes the clusters of either way by
//! their equations, and labels new rows.

mod axis_pairs;
mod correlation_pairs;
mod dish;
mod dish_clusters;
mod flat;
mod hico;
mod hierarchy;
mod hisc;
mod layout;
mod neighbourhoods;
mod pairs;
mod predictor;
mod scatter;
mod search;
mod smoothing;
mod supports;
mod walk;

pub use dish::{Dish, DishFit, DishStrategy};
pub use flat::Flat;
pub use hico::{Hico, HicoFit};
pub use hierarchy::{Extent, SubspaceCluster, SubspaceHierarchy};
pub use hisc::{Hisc, HiscFit};
pub use predictor::FlatPredictor;
pub use search::{FlatSearch, FlatSearchFit, Orientation};
pub use walk::LevelOrder;
