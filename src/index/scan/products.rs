//! Exact dot products of small integers, six rows against 64 columns at a time.
//!
//! A *word* holds four 8-bit codes of one point, or two of 16 bits. Sums wrap around, which is
//! harmless as long as the final one fits. Every instruction set gives the same numbers.
//!
//! x86 multiplies unsigned bytes by signed ones. So a panel holds its 8-bit codes plus 128, and each
//! row comes with *starts* for its sums, which take that out again.
//!
//! AVX2 and NEON add twice as fast in 16 bits as in 32. Two rules for 8-bit codes make that exact:
//!
//! - The two codes of half a word add up to at most [`LARGEST_PAIR`] in size. AVX2 multiplies them by
//!   two bytes of at most 255 and adds the products, and 255 · 128 fits in 16 bits.
//! - The first halves of the words of a [`STRETCH`] form a vector no longer than [`LONGEST_HALVES`],
//!   and so do the second halves. The product of two such vectors is at most 181², which fits too.
//!
//! Matrix libraries store the whole product, and pack their operands on each call. Here the columns
//! are packed once, and a product is screened while it is in the first-level cache.

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;

/// The points of a panel: four of the widest vectors.
pub(super) const PANEL: usize = 64;

/// Rows that are multiplied together. Their 24 vectors of sums leave registers for the operands.
pub(super) const STRIP: usize = 6;

/// The words whose products are added in 16 bits. More would need coarser codes.
pub(super) const STRETCH: usize = 16;
pub(super) const LARGEST_PAIR: f32 = 128.0;
pub(super) const LONGEST_HALVES: f32 = 181.0;

/// One word of each point of a panel, or one row's product with each.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [i32; PANEL]);

/// The size of a code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    Byte,
    TwoBytes,
}

impl Width {
    pub(super) fn codes_per_word(self) -> usize {
        match self {
            Self::Byte => 4,
            Self::TwoBytes => 2,
        }
    }

    /// The bits of a word that are flipped in a panel.
    #[inline(always)]
    pub(super) fn flips(self) -> i32 {
        match self {
            Self::Byte => i32::from_ne_bytes([0x80; 4]),
            Self::TwoBytes => 0,
        }
    }

    /// The codes of a word.
    #[inline(always)]
    fn unpack(self, word: i32) -> [i32; 4] {
        match self {
            Self::Byte => bytemuck::cast::<_, [i8; 4]>(word).map(i32::from),
            Self::TwoBytes => {
                let [a, b] = bytemuck::cast::<_, [i16; 2]>(word);
                [a.into(), b.into(), 0, 0]
            }
        }
    }
}

/// Multiplies codes of one width with one instruction set.
#[derive(Clone, Copy)]
pub(super) struct Multiplier {
    pub level: Level,
    /// Whether to use no vector instructions of our own choice.
    is_portable: bool,
    width: Width,
}

/// Each row is its words and then its starts.
type Strip<'a> = [&'a [i32]; STRIP];

/// The length of a row of so many words, with its starts.
#[inline(always)]
pub(super) fn with_starts(words: usize) -> usize {
    words + words.div_ceil(STRETCH) + 1
}

/// Sets the starts of a row of 8-bit codes: -128 times their sum. That comes first for each stretch,
/// as two 16-bit numbers for the two halves of the words, and then for the whole row.
#[inline(always)]
pub(super) fn set_starts(row: &mut [i32], words: usize) {
    let (codes, starts) = row.split_at_mut(words);
    let mut whole = 0i32;
    for (stretch, start) in codes.chunks(STRETCH).zip(&mut *starts) {
        let mut halves = [0; 2];
        for &word in stretch {
            let [a, b, c, d] = word.to_le_bytes().map(|code| i32::from(code as i8));
            halves = [halves[0] + a + b, halves[1] + c + d];
        }
        *start = bytemuck::cast(halves.map(|sum| (-128 * sum) as i16));
        whole += halves[0] + halves[1];
    }
    starts[words.div_ceil(STRETCH)] = whole.wrapping_mul(-128);
}

impl Multiplier {
    pub fn new(arch: pulp::Arch, width: Width) -> Self {
        let level = match arch {
            pulp::Arch::Scalar => Level::baseline(),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(_) => Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
            _ => Level::new(),
        };
        Self { level, is_portable: matches!(arch, pulp::Arch::Scalar), width }
    }

    /// Sets `products[r].0[c]` to the product of row `r` and point `c` of the panel. Only the first
    /// `count` rows are wanted.
    #[inline(always)]
    pub fn multiply(
        &self,
        rows: Strip,
        count: usize,
        panel: &[Line],
        products: &mut [Line; STRIP],
    ) {
        match self.width {
            Width::Byte => self.dispatch::<true>(rows, count, panel, products),
            Width::TwoBytes => self.dispatch::<false>(rows, count, panel, products),
        }
    }

    #[inline(always)]
    fn dispatch<const BYTES: bool>(
        &self,
        rows: Strip,
        count: usize,
        panel: &[Line],
        products: &mut [Line; STRIP],
    ) {
        if !self.is_portable {
            #[cfg(target_arch = "x86_64")]
            if let Some(avx512) = self.level.as_avx512() {
                return x86::avx512::<BYTES>(avx512, rows, panel, products);
            } else if let Some(avx2) = self.level.as_avx2() {
                return match count {
                    ..=2 => x86::avx2::<BYTES, 2, 4>(avx2, rows, panel, products),
                    _ => x86::avx2::<BYTES, STRIP, 2>(avx2, rows, panel, products),
                };
            }
            #[cfg(target_arch = "aarch64")]
            if let Some(neon) = self.level.as_neon() {
                return arm::neon::<BYTES>(neon, rows, panel, products);
            }
        }
        portable::<BYTES>(&rows[..count], panel, products);
    }
}

fn portable<const BYTES: bool>(rows: &[&[i32]], panel: &[Line], products: &mut [Line; STRIP]) {
    let width = if BYTES { Width::Byte } else { Width::TwoBytes };
    for (row, sums) in rows.iter().zip(products) {
        *sums = Line::zeroed();
        for (&word, line) in row.iter().zip(panel) {
            let codes = width.unpack(word);
            for (sum, &other) in sums.0.iter_mut().zip(&line.0) {
                let terms = codes.into_iter().zip(width.unpack(other ^ width.flips()));
                *sum = terms.fold(*sum, |sum, (a, b)| sum.wrapping_add(a * b));
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Line, STRETCH, STRIP, Strip, with_starts};

    fearless_simd::kernel!(
        #[inline]
        pub fn avx512<const BYTES: bool>(
            _token: Avx512,
            rows: Strip,
            panel: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[__m512i; 4]] = bytemuck::cast_slice(panel);
            let mut sums = [[_mm512_setzero_si512(); 4]; STRIP];
            for (sums, row) in sums.iter_mut().zip(rows).filter(|_| BYTES) {
                *sums = [_mm512_set1_epi32(row[with_starts(lines.len()) - 1]); 4];
            }
            let rows = rows.map(|row| &row[..lines.len()]);
            for (at, line) in lines.iter().enumerate() {
                for (sums, row) in sums.iter_mut().zip(rows) {
                    let word = _mm512_set1_epi32(row[at]);
                    for (sum, &others) in sums.iter_mut().zip(line) {
                        *sum = if BYTES {
                            _mm512_dpbusd_epi32(*sum, others, word)
                        } else {
                            _mm512_dpwssd_epi32(*sum, others, word)
                        };
                    }
                }
            }
            *products = bytemuck::cast(sums);
        }
    );

    fearless_simd::kernel!(
        /// The registers hold the sums of the first `ROWS` rows with `VECTORS` vectors of points.
        pub fn avx2<const BYTES: bool, const ROWS: usize, const VECTORS: usize>(
            _token: Avx2,
            rows: Strip,
            panel: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[__m256i; 8]] = bytemuck::cast_slice(panel);
            let products: &mut [[__m256i; 8]; STRIP] = bytemuck::cast_mut(products);
            let (zero, ones) = (_mm256_setzero_si256(), _mm256_set1_epi16(1));
            products[..ROWS].fill([zero; 8]);
            for (number, stretch) in lines.chunks(STRETCH).enumerate() {
                let (mut words, mut starts) = ([&[][..]; ROWS], [0; ROWS]);
                for row in 0..ROWS {
                    words[row] = &rows[row][number * STRETCH..][..stretch.len()];
                    starts[row] = if BYTES { rows[row][lines.len() + number] } else { 0 };
                }
                for part in 0..8 / VECTORS {
                    let mut sums = [[zero; VECTORS]; ROWS];
                    for row in 0..ROWS {
                        sums[row] = [_mm256_set1_epi32(starts[row]); VECTORS];
                    }
                    for (at, line) in stretch.iter().enumerate() {
                        for (sums, words) in sums.iter_mut().zip(words) {
                            let word = _mm256_set1_epi32(words[at]);
                            for (sum, &others) in sums.iter_mut().zip(&line[part * VECTORS..]) {
                                *sum = if BYTES {
                                    _mm256_add_epi16(*sum, _mm256_maddubs_epi16(others, word))
                                } else {
                                    _mm256_add_epi32(*sum, _mm256_madd_epi16(others, word))
                                };
                            }
                        }
                    }
                    for (products, sums) in products.iter_mut().zip(sums) {
                        for (product, sum) in products[part * VECTORS..].iter_mut().zip(sums) {
                            let sum = if BYTES { _mm256_madd_epi16(sum, ones) } else { sum };
                            *product = _mm256_add_epi32(*product, sum);
                        }
                    }
                }
            }
        }
    );
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::{Line, STRETCH, STRIP, Strip};

    fearless_simd::kernel!(
        pub fn neon<const BYTES: bool>(
            _token: Neon,
            rows: Strip,
            panel: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[int32x4_t; 16]] = bytemuck::cast_slice(panel);
            let products: &mut [[int32x4_t; 16]; STRIP] = bytemuck::cast_mut(products);
            let (zero, flips) = (vdupq_n_s32(0), vdupq_n_s8(i8::MIN));
            products.fill([zero; 16]);
            // Each point has a partial sum for each code of a word, so four points take two vectors.
            let add = |[low, high]: [int32x4_t; 2], word, others| {
                if BYTES {
                    let a = vreinterpretq_s8_s32(word);
                    let b = veorq_s8(vreinterpretq_s8_s32(others), flips);
                    let low = vmlal_s8(vreinterpretq_s16_s32(low), vget_low_s8(a), vget_low_s8(b));
                    let high = vmlal_high_s8(vreinterpretq_s16_s32(high), a, b);
                    [vreinterpretq_s32_s16(low), vreinterpretq_s32_s16(high)]
                } else {
                    let (a, b) = (vreinterpretq_s16_s32(word), vreinterpretq_s16_s32(others));
                    [vmlal_s16(low, vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(high, a, b)]
                }
            };
            let widened =
                |sums| if BYTES { vpaddlq_s16(vreinterpretq_s16_s32(sums)) } else { sums };
            for (number, stretch) in lines.chunks(STRETCH).enumerate() {
                let words = rows.map(|row| &row[number * STRETCH..][..stretch.len()]);
                for first in (0..16).step_by(2) {
                    let mut sums = [[[zero; 2]; 2]; STRIP];
                    for (at, line) in stretch.iter().enumerate() {
                        for (sums, words) in sums.iter_mut().zip(words) {
                            for (sum, &others) in sums.iter_mut().zip(&line[first..first + 2]) {
                                *sum = add(*sum, vdupq_n_s32(words[at]), others);
                            }
                        }
                    }
                    for (products, sums) in products.iter_mut().zip(sums) {
                        for (product, [low, high]) in products[first..].iter_mut().zip(sums) {
                            *product = vaddq_s32(*product, vpaddq_s32(widened(low), widened(high)));
                        }
                    }
                }
            }
        }
    );
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::Instructions;

    /// Codes that keep the rules. They lie at the limits, with signs that add up, if `is_extreme`.
    fn codes(width: Width, words: usize, is_extreme: bool, rng: &mut StdRng) -> Vec<i32> {
        let (sign, kind) = (if rng.random() { 1 } else { -1 }, rng.random_range(0..3));
        let mut word = |at: usize| match (width, is_extreme) {
            (Width::Byte, true) => {
                let half: [i8; 2] = match (kind, at % STRETCH) {
                    (0, 0) => [127, -127],
                    (1, 0) => [127, 1],
                    (1, 1..3) => [64, 64],
                    (2, 0) => [31, 32],
                    (2, _) => [32, 32],
                    _ => [0, 0],
                };
                bytemuck::cast([half.map(|code| sign * code); 2])
            }
            (Width::Byte, false) => bytemuck::cast([(); 4].map(|()| rng.random_range(-31..32i8))),
            (Width::TwoBytes, true) => bytemuck::cast([i16::from(sign) * i16::MAX; 2]),
            (Width::TwoBytes, false) => rng.random(),
        };
        (0..words).map(&mut word).collect()
    }

    #[test]
    fn every_instruction_set_gives_the_plain_sums() {
        let mut rng = StdRng::seed_from_u64(0);
        let sizes = [(1, false), (97, false), (5000, true), (3, true), (16, true)];
        for (width, (words, is_extreme)) in
            [Width::Byte, Width::TwoBytes].into_iter().flat_map(|at| sizes.map(|size| (at, size)))
        {
            let mut rows = [(); STRIP].map(|()| codes(width, words, is_extreme, &mut rng));
            for row in &mut rows {
                row.resize(with_starts(words), 0);
                set_starts(row, words);
            }
            let points = [(); PANEL].map(|()| codes(width, words, is_extreme, &mut rng));
            let line = |at: usize| Line(points.each_ref().map(|point| point[at] ^ width.flips()));
            let panel: Vec<_> = (0..words).map(line).collect();
            let plain = |row: &[i32], point: &[i32]| {
                let [row, point] =
                    [row, point].map(|all| all.iter().flat_map(|&at| width.unpack(at)));
                row.zip(point).fold(0i32, |sum, (a, b)| sum.wrapping_add(a * b))
            };
            let expected = rows.each_ref().map(|row| points.each_ref().map(|at| plain(row, at)));
            for instructions in [Instructions::Scalar, Instructions::Avx2, Instructions::Widest] {
                for count in [1, 2, 3, STRIP] {
                    let mut products = [Line([7; PANEL]); STRIP];
                    let strip = rows.each_ref().map(|row| &row[..]);
                    Multiplier::new(instructions.detect(), width).multiply(
                        strip,
                        count,
                        &panel,
                        &mut products,
                    );
                    let found = products.map(|line| line.0);
                    assert_eq!(
                        found[..count],
                        expected[..count],
                        "{width:?} {words} {instructions:?}"
                    );
                }
            }
        }
    }
}
