//! The most central row of a cluster, under any metric, in quadratic time and linear memory.

use crate::error::ensure;
use crate::runtime::memory;
use crate::{Data, Optics, Result, Runtime};

/// The row whose distances to all rows, each times that row's weight, have the least sum. Ties go
/// to the lowest row.
///
/// ```
/// use optics_rs::{Dense, Runtime, medoid};
///
/// let rows = Dense::new(&[0., 1., 10.], 1)?;
/// assert_eq!(medoid(rows, &[1., 1., 1.], Runtime::default())?, 1);
/// assert_eq!(medoid(rows, &[1., 1., 3.], Runtime::default())?, 2);
/// # Ok::<(), optics_rs::Error>(())
/// ```
///
/// # Errors
/// If the data is unusable or a graph, or there is not a finite weight for each row.
pub fn medoid<'d>(data: impl Into<Data<'d>>, weights: &[f64], runtime: Runtime) -> Result<usize> {
    let data = data.into();
    ensure!(
        weights.len() == data.rows() && weights.iter().all(|weight| weight.is_finite()),
        "there must be a finite weight for each of the {} rows",
        data.rows()
    );
    Optics { runtime, ..Optics::new(1) }.with_space(data, false, &mut |space, workers| {
        let first_rows = &space.groups.first_rows;
        memory::expect(first_rows.len(), 64 + 8 * workers.threads())?;
        let points: Vec<u32> = (0..first_rows.len() as u32).collect();
        let mut masses = vec![0.0; points.len()];
        for (&point, weight) in space.groups.points.iter().zip(weights) {
            masses[point as usize] += weight;
        }
        let sum = |keys: &mut Vec<f64>, &point: &u32| {
            space.search.all_keys(point, keys, workers)?;
            let terms =
                keys.iter().zip(&masses).map(|(&key, mass)| space.scale.distance(key) * mass);
            Ok((terms.sum::<f64>(), first_rows[point as usize] as usize))
        };
        let sums = workers.map_with(&points, || vec![0.0; points.len()], sum)?;
        let least = sums.into_iter().min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(least.map_or(0, |(_, row)| row))
    })
}
