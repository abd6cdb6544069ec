//! How a computation runs: threads, vector instructions, progress, interruption and memory.
//!
//! Nothing here can change a result.

mod accelerator;
pub(crate) mod memory;
mod workers;

use crate::Reserved;
pub use accelerator::{Accelerator, BlockHits, CodedBlock};
#[cfg(feature = "python")]
pub(crate) use workers::cores;
pub(crate) use workers::{Workers, lock, spans};

/// The resources that one call may use.
#[derive(Clone, Copy, Default)]
pub struct Runtime<'a> {
    /// The most threads to use, the calling one included. `None` means every available core.
    pub threads: Option<usize>,
    /// For tests: the widest vector instructions to use, if the processor has them.
    #[doc(hidden)]
    pub instructions: Instructions,
    /// Called on the calling thread as a stage opens, and about every 50 ms. Returning `false` stops the computation
    /// with [`Error::Interrupted`](crate::Error::Interrupted).
    pub monitor: Option<&'a (dyn Fn(Progress) -> bool + Sync)>,
    /// A device for the products of an exact fit of wide dense rows.
    pub accelerator: Option<&'a dyn Accelerator>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// How far the current stage of a computation has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The name of the stage.
    pub stage: &'static str,
    /// Units of work finished in this stage.
    pub done: usize,
    /// Units of work in this stage.
    pub total: usize,
}

/// A cap on the vector instructions, for testing that results do not depend on them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Instructions {
    /// One number at a time.
    Scalar,
    /// AVX2 on x86-64; the widest available elsewhere.
    Avx2,
    /// The widest that the processor has.
    #[default]
    Widest,
}

impl Instructions {
    pub(crate) fn detect(self) -> pulp::Arch {
        match self {
            Self::Scalar => pulp::Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::try_new().map_or(pulp::Arch::Scalar, pulp::Arch::V3),
            _ => pulp::Arch::new(),
        }
    }
}

/// Compiles `code` for each instruction set, and runs it with that of `arch`. It must be an
/// `#[inline(always)]` closure. Given straight to `dispatch`, one would be called through a shim
/// that is not inlined, and get no vector instructions.
#[inline(always)]
pub(crate) fn vectorised<T>(arch: pulp::Arch, code: impl FnOnce() -> T) -> T {
    arch.dispatch(code)
}

/// The sum of a power of two of numbers, by halves, which vectorises.
#[inline(always)]
pub(crate) fn sum_of_lanes<T: Copy + std::ops::AddAssign, const N: usize>(mut sums: [T; N]) -> T {
    let mut half = N / 2;
    while half > 0 {
        for lane in 0..half {
            let other = sums[lane + half];
            sums[lane] += other;
        }
        half /= 2;
    }
    sums[0]
}

/// Asks the processor to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// [`prefetch`] for items that are about to be read in no regular order.
#[inline(always)]
pub(crate) fn prefetch_all<T>(items: &[T]) {
    items.iter().step_by(64 / size_of::<T>()).for_each(|item| prefetch(item));
}
