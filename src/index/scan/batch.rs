//! The rows of some block jobs, coded in the frame of the tile that they meet.

use super::codes::Terms;
use super::products::set_starts;
use super::{Filter, Scanner};
use crate::Result;
use crate::input::NONE;
use crate::points::{Origin, Points};
use crate::runtime::vectorised;

/// The rows of some jobs: points of the scan, or new rows. Each is coded when a job needs it.
#[derive(Default)]
pub(crate) struct Batch {
    len: usize,
    /// Empty for new rows.
    points: Vec<u32>,
    /// Row after row. Those of points are read when they are first needed.
    pub(super) coordinates: Vec<f64>,
    has_coordinates: bool,
    /// By row: the frame in which `words` and `terms` hold it, or [`NONE`].
    frames: Vec<u32>,
    pub(super) words: Vec<i32>,
    pub(super) terms: Vec<Terms>,
    scratch: Vec<f32>,
}

impl Batch {
    pub fn set_points(&mut self, points: impl Iterator<Item = u32>) {
        self.points.clear();
        self.points.extend(points);
        self.reset(self.points.len(), false);
    }

    /// Takes new rows from `points`, which are in the form of the scan's.
    pub fn set_rows(&mut self, points: Points, rows: &[u32]) -> Result<()> {
        self.points.clear();
        points.read(rows, &mut self.coordinates)?;
        self.reset(rows.len(), true);
        Ok(())
    }

    fn reset(&mut self, len: usize, has_coordinates: bool) {
        (self.len, self.has_coordinates) = (len, has_coordinates);
        self.frames.clear();
        self.frames.resize(len, NONE);
        self.terms.resize(len, Terms::default());
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The point that a row is, if it is one.
    #[inline(always)]
    pub fn point(&self, row: usize) -> Option<u32> {
        self.points.get(row).copied()
    }

    pub(super) fn coordinates(&mut self, scanner: &Scanner) -> Result<&[f64]> {
        if !std::mem::replace(&mut self.has_coordinates, true) {
            scanner.points.read(&scanner.rows_of(&self.points), &mut self.coordinates)?;
        }
        Ok(&self.coordinates[..self.len * scanner.points.columns()])
    }

    /// Where the exact keys of a row are measured from.
    pub(super) fn origin(&self, row: usize, scanner: &Scanner) -> Origin<'_> {
        let columns = scanner.points.columns();
        match self.has_coordinates {
            true => Origin::Coordinates(&self.coordinates[row * columns..][..columns]),
            false => Origin::Row(scanner.scan.tiling.rows[self.points[row] as usize]),
        }
    }

    /// Makes `rows` ready for a job on `tile`.
    pub(super) fn prepare(&mut self, rows: &[u32], tile: usize, scanner: &Scanner) -> Result<()> {
        let Filter::Codes(codes) = &scanner.scan.filter else {
            return self.coordinates(scanner).map(drop);
        };
        let (frames, tiling, words) =
            (&codes.frames, &scanner.scan.tiling, codes.coder(tile).words);
        let (frame, columns) = (frames.balls[tile].frame, scanner.points.columns());
        self.words.resize(self.words.len().max(self.len * codes.stride()), 0);
        for row in rows.iter().map(|&row| row as usize) {
            if std::mem::replace(&mut self.frames[row], frame) == frame {
                continue;
            }
            let home =
                self.point(row).map(|point| (point as usize, tiling.tile_of(point as usize)));
            self.terms[row] = match home.filter(|&(_, home)| frames.balls[home].frame == frame) {
                Some((point, home)) => codes.tiles[home].copy(
                    point - tiling.span(home).start,
                    &mut self.words[row * codes.stride()..][..words],
                ),
                None => {
                    if self.len <= scanner.most_rows() {
                        self.coordinates(scanner)?;
                    }
                    let values: &[f64] = match self.has_coordinates {
                        true => &self.coordinates[row * columns..][..columns],
                        false => {
                            let given = tiling.rows[self.points[row] as usize];
                            scanner.points.read(&[given], &mut self.coordinates)?
                        }
                    };
                    let centre = &frames.centres[frame as usize];
                    let words = &mut self.words[row * codes.stride()..][..words];
                    vectorised(
                        scanner.arch,
                        #[inline(always)]
                        || {
                            codes.coder(tile).code(
                                values,
                                centre,
                                &frames.squares,
                                &mut self.scratch,
                                words,
                            )
                        },
                    )
                }
            };
            let own = &mut self.words[row * codes.stride()..];
            vectorised(
                scanner.arch,
                #[inline(always)]
                || set_starts(own, words),
            );
        }
        Ok(())
    }
}
