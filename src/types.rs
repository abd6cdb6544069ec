//! The small types that the results and the parameters of every method share.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// The cluster of a row, or [`NOISE`].
///
/// It converts to, and compares with, the `isize` that scikit-learn would give.
///
/// ```
/// use optics_rs::{Dense, NOISE, Optics};
///
/// let order = Optics::new(2).fit(Dense::new(&[0.0, 1.0, 9.0], 1)?)?;
/// let labels = order.extract().dbscan(1.0)?.labels;
/// assert_eq!(labels[0].cluster(), Some(0));
/// assert_eq!(labels[2], NOISE);
/// assert_eq!(labels, [0, 0, -1]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Label(pub(crate) isize);

/// The label of a row that is in no cluster.
pub const NOISE: Label = Label(-1);

impl Label {
    /// The number of the cluster; `None` for noise.
    #[inline(always)]
    pub fn cluster(self) -> Option<usize> {
        self.0.try_into().ok()
    }

    /// Whether the row is in no cluster.
    #[inline(always)]
    pub fn is_noise(self) -> bool {
        self.0 < 0
    }
}

/// An `Option<usize>` in half its memory, such as the predecessor of a row that may have none.
///
/// It converts to, and compares with, the `isize` that scikit-learn would give.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct OptionalIndex(pub(crate) isize);

impl OptionalIndex {
    /// No index.
    pub const NONE: Self = Self(-1);

    /// The index, if there is one.
    #[inline(always)]
    pub fn get(self) -> Option<usize> {
        self.0.try_into().ok()
    }

    /// Widens a row of the crate's own arrays, in which [`NONE`](crate::input::NONE) stands for none.
    #[inline(always)]
    pub(crate) fn of_row(row: u32) -> Self {
        Self(row as i32 as isize)
    }
}

macro_rules! optional_number {
    ($name:ident, $none:expr, $shown:literal) => {
        impl $name {
            /// Wraps a number, which is at most [`MAX_ROWS`](crate::MAX_ROWS).
            #[inline(always)]
            pub const fn new(number: usize) -> Self {
                Self(number as isize)
            }
        }

        impl From<Option<usize>> for $name {
            #[inline(always)]
            fn from(number: Option<usize>) -> Self {
                number.map_or($none, Self::new)
            }
        }

        /// Every negative number stands for none.
        impl From<isize> for $name {
            #[inline(always)]
            fn from(number: isize) -> Self {
                Self(number.max(-1))
            }
        }

        impl From<$name> for isize {
            #[inline(always)]
            fn from(number: $name) -> Self {
                number.0
            }
        }

        impl PartialEq<isize> for $name {
            fn eq(&self, number: &isize) -> bool {
                self.0 == *number
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                if self.0 < 0 { formatter.pad($shown) } else { self.0.fmt(formatter) }
            }
        }
    };
}

optional_number!(Label, NOISE, "NOISE");
optional_number!(OptionalIndex, Self::NONE, "NONE");

/// The last field of a struct that callers build. They cannot name it, so their literals end in
/// `..`, and go on compiling when a field is added. `#[non_exhaustive]` would forbid such literals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reserved;
