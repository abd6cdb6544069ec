//! Labels for new rows, from the flats of a fit.

use super::hierarchy::members;
use super::{Extent, Flat, SubspaceHierarchy};
use crate::error::ensure;
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Label, NOISE, Result, Runtime};

/// The flats of some clusters. It holds none of the fitted rows.
///
/// A row gets the label of the flat that it is on, however far along, or -1. If it is on several,
/// it gets that of the cluster which is densest there, so a line wins over the plane around it. A
/// row that equals a fitted row gets that row's label.
///
/// ```
/// use optics_rs::{Dense, FlatPredictor, FlatSearch, Orientation, Runtime};
///
/// let steps = (0..200).map(|step| f64::from(step) / 200.0);
/// let values: Vec<f64> = steps.flat_map(|t| [t, 2.0 * t + 1.0]).collect();
/// let points = Dense::new(&values, 2)?;
/// let fit = FlatSearch::new(Orientation::Any).fit(points)?;
/// let predictor = FlatPredictor::new(points, &fit.hierarchy, Runtime::default())?;
/// assert!((predictor.flats[0].slopes[0] - 2.0).abs() < 1e-9);
///
/// let new = Dense::new(&[0.123, 1.246, 0.123, 1.5], 2)?;
/// assert_eq!(predictor.predict(new, Runtime::default())?, [0, -1]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FlatPredictor {
    /// By label.
    pub flats: Vec<Flat>,
    /// The fitted rows whose label is not the one that the flats give: a hash of each, and its
    /// label. The hashes ascend, and are the same on every machine.
    pub exceptions: Vec<(u64, Label)>,
}

impl FlatPredictor {
    /// Fits a flat to each cluster of a `hierarchy` that was found in these rows.
    ///
    /// # Errors
    /// If the hierarchy does not suit the rows, memory runs out, or the monitor stops the work.
    pub fn new(points: Dense, hierarchy: &SubspaceHierarchy, runtime: Runtime) -> Result<Self> {
        let (SubspaceHierarchy { labels, clusters }, columns) = (hierarchy, points.columns());
        check_finite(points)?;
        ensure!(
            labels.len() == points.rows()
                && labels.iter().all(|label| label.cluster() < Some(clusters.len())),
            "the hierarchy needs a label for each row: noise, or one of its clusters"
        );
        let members = members(labels, clusters.len())?;
        for (cluster, rows) in clusters.iter().zip(&members) {
            let fits = match &cluster.extent {
                Extent::Axes(axes) => axes.iter().all(|&axis| axis < columns),
                Extent::Directions(all) => {
                    all.len() % columns == 0 && all.len() / columns <= columns
                }
            };
            ensure!(
                fits && cluster.centroid.len() == columns && !rows.is_empty(),
                "each cluster needs rows, and a centroid and an extent in {columns} columns"
            );
        }
        runtime.run(points.values().len(), |workers| {
            let flats = Flat::of_each(points, clusters, &members, workers)?;
            let mut predictor = Self { flats, exceptions: Vec::new() };
            let guesses = predictor.label(points, workers)?;
            memory::expect(points.rows(), 2 * size_of::<(u64, Label)>())?;
            let missed = (0..points.rows()).filter(|&row| guesses[row] != labels[row]);
            predictor.exceptions = missed.map(|row| (hash(points.row(row)), labels[row])).collect();
            predictor.exceptions.sort_unstable();
            predictor.exceptions.dedup();
            Ok(predictor)
        })
    }

    /// The label of each row.
    ///
    /// # Errors
    /// If the rows are not finite or have other columns than the flats, memory runs out, or the
    /// monitor stops the work.
    pub fn predict(&self, points: Dense, runtime: Runtime) -> Result<Vec<Label>> {
        check_finite(points)?;
        let columns = points.columns();
        for Flat { centroid, is_free, slopes, spreads, .. } in &self.flats {
            let fitted = centroid.len();
            ensure!(fitted == columns, "the rows have {columns} columns, but the flats {fitted}");
            let free = is_free.iter().filter(|&&is_free| is_free).count();
            ensure!(
                is_free.len() == columns
                    && spreads.len() == columns
                    && (slopes.is_empty() || slopes.len() == free * (columns - free)),
                "the parts of a flat differ in their number of columns"
            );
        }
        runtime.run(points.values().len(), |workers| self.label(points, workers))
    }

    fn label(&self, points: Dense, workers: &Workers) -> Result<Vec<Label>> {
        memory::expect(points.rows(), 2 * size_of::<Label>())?;
        workers.begin("predicting", points.rows());
        let parts = workers.map(spans(points.rows(), 256), |span| {
            let mut best = vec![(f64::NEG_INFINITY, NOISE); span.len()];
            for (label, flat) in (0..).map(Label::new).zip(&self.flats) {
                let mut log_intensity = flat.log_intensity();
                for (best, row) in best.iter_mut().zip(span.clone()) {
                    if let Some(found) = log_intensity(points.row(row))
                        && (found > best.0 || best.1.is_noise())
                    {
                        *best = (found, label);
                    }
                }
                workers.advance(0)?;
            }
            workers.advance(span.len())?;
            let labels = span.zip(best).map(|(row, (_, label))| {
                let key = hash(points.row(row));
                let place = self.exceptions.binary_search_by_key(&key, |&(key, _)| key);
                place.map_or(label, |place| self.exceptions[place].1)
            });
            Ok(labels.collect::<Vec<Label>>())
        })?;
        Ok(parts.concat())
    }
}

fn check_finite(points: Dense) -> Result<()> {
    let place = points.values().iter().position(|value| !value.is_finite());
    ensure!(place.is_none(), "row {} is not finite", place.unwrap_or(0) / points.columns());
    Ok(())
}

/// Stored models hold these hashes, so this must never change. It is the finaliser of SplitMix64.
fn hash(values: &[f64]) -> u64 {
    values.iter().fold(0, |state: u64, value| {
        // Adding zero makes the two zeros one.
        let mut word = state.wrapping_add(0x9e37_79b9_7f4a_7c15) ^ (value + 0.0).to_bits();
        word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    })
}
