//! Checks on the arrays of a cluster order, which a caller may have made or changed.

use crate::error::ensure;
use crate::{OptionalIndex, Result};

pub(super) fn check_len(name: &str, len: usize, rows: usize) -> Result<()> {
    ensure!(len == rows, "{name} has {len} values, but ordering has {rows}");
    Ok(())
}

/// Checks that there is a distance for each of the `rows`.
pub(super) fn check_distances(name: &str, distances: &[f64], rows: usize) -> Result<()> {
    check_len(name, distances.len(), rows)?;
    ensure!(
        distances.iter().fold(true, |all, &distance| all & (distance >= 0.0)),
        "{name} must not be negative or NaN"
    );
    Ok(())
}

/// Checks that there is a row, or none, for each of the `rows`.
pub(super) fn check_rows(name: &str, links: &[OptionalIndex], rows: usize) -> Result<()> {
    check_len(name, links.len(), rows)?;
    let allowed = -1..rows as isize;
    ensure!(
        links.iter().fold(true, |all, row| all & allowed.contains(&row.0)),
        "{name} must hold -1 or rows below {rows}"
    );
    Ok(())
}

/// Checks that `ordering` holds each row once.
pub(super) fn check_ordering(ordering: &[usize]) -> Result<()> {
    let len = ordering.len();
    let mut seen = vec![0u64; len.div_ceil(64)];
    for &row in ordering {
        ensure!(
            row < len,
            "ordering must be a permutation of 0..{len}, but holds {}",
            row as isize
        );
        seen[row / 64] |= 1 << (row % 64);
    }
    let word = seen.iter().position(|&word| word != u64::MAX);
    let missing = word.map_or(len, |word| 64 * word + seen[word].trailing_ones() as usize);
    ensure!(missing == len, "ordering must be a permutation of 0..{len}, but lacks {missing}");
    Ok(())
}

pub(super) fn check_radius(name: &str, radius: f64) -> Result<()> {
    ensure!(radius >= 0.0, "{name} must not be negative or NaN, but is {radius}");
    Ok(())
}

pub(super) fn check_cluster_size(min_cluster_size: usize) -> Result<()> {
    ensure!(
        min_cluster_size >= 2,
        "min_cluster_size must be at least 2, but is {min_cluster_size}"
    );
    Ok(())
}
