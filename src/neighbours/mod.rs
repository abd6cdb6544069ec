//! What every search and the graph say to each other, whatever the index.
//!
//! - [`density`] says what makes a point core.
//! - [`pool`] collects one neighbourhood, and [`lists`] stores them all within a budget.
//! - [`components`] is the question of one round of the spanning tree. [`ties`], [`floors`] and
//!   [`visit_limit`] keep its answer short.

mod components;
mod density;
mod floors;
mod lists;
mod pool;
mod sites;
mod ties;
mod visit_limit;

pub(crate) use components::{Components, EDGE_COST, Edge, Findings, coarse};
pub(crate) use density::Density;
pub(crate) use floors::Floors;
pub(crate) use lists::{Budget, CompactRun, Neighbourhoods, Offset, RUN, Run, sift};
pub(crate) use pool::{Candidate, Pool, select_core};
pub(crate) use sites::Sites;
pub(crate) use ties::{MergeHistory, NodeHistory, Ties, slot_of_pair};
pub(crate) use visit_limit::{Forecast, VisitLimit};
