//! Exact dot products of small integers, six rows against 64 columns at a time.
//!
//! A *word* holds four 8-bit codes of one point, or two of 16 bits. Sums wrap around, which is
//! harmless as long as the final one fits. Every instruction set gives the same numbers.
//!
//! Matrix libraries store the whole product, and pack their operands on each call. Here the columns
//! are packed once, and a product is screened while it is in the first-level cache.

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;

/// The points of a panel: four of the widest vectors.
pub(super) const PANEL: usize = 64;

/// Rows that are multiplied together. Their 24 vectors of sums leave registers for the operands.
pub(super) const STRIP: usize = 6;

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

type Strip<'a> = [&'a [i32]; STRIP];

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

    /// The bits to flip in each word of a row. AVX-512 multiplies unsigned bytes by signed ones, so
    /// 128 is added to a row's codes, and a panel's first line takes that out of the sums again.
    pub fn row_flips(&self) -> i32 {
        #[cfg(target_arch = "x86_64")]
        if !self.is_portable && self.width == Width::Byte && self.level.as_avx512().is_some() {
            return i32::from_ne_bytes([0x80; 4]);
        }
        0
    }

    /// Sets `products[r].0[c]` to the product of row `r` and point `c`. A panel's first line is
    /// -128 times the sum of each point's codes, and its other lines are the words. Only the first
    /// `count` rows are wanted.
    #[inline(always)]
    pub fn multiply(
        &self,
        rows: Strip,
        count: usize,
        panel: &[Line],
        products: &mut [Line; STRIP],
    ) {
        let (is_byte, lines) = (self.width == Width::Byte, &panel[1..]);
        #[cfg(target_arch = "x86_64")]
        match (self.is_portable, self.level.as_avx512(), self.level.as_avx2()) {
            (false, Some(avx512), _) if is_byte => {
                return x86::avx512::<true>(avx512, rows, panel, products);
            }
            (false, Some(avx512), _) => return x86::avx512::<false>(avx512, rows, panel, products),
            (false, _, Some(avx2)) if is_byte => {
                return x86::avx2::<true>(
                    avx2,
                    &rows[..count.next_multiple_of(2)],
                    lines,
                    products,
                );
            }
            (false, _, Some(avx2)) => {
                return x86::avx2::<false>(
                    avx2,
                    &rows[..count.next_multiple_of(2)],
                    lines,
                    products,
                );
            }
            _ => {}
        }
        #[cfg(target_arch = "aarch64")]
        match (self.is_portable, self.level.as_neon()) {
            (false, Some(neon)) if is_byte => {
                return arm::neon::<true>(neon, rows, lines, products);
            }
            (false, Some(neon)) => return arm::neon::<false>(neon, rows, lines, products),
            _ => {}
        }
        if is_byte {
            portable::<true>(&rows[..count], lines, products)
        } else {
            portable::<false>(&rows[..count], lines, products)
        }
    }
}

fn portable<const BYTES: bool>(rows: &[&[i32]], lines: &[Line], products: &mut [Line; STRIP]) {
    let width = if BYTES { Width::Byte } else { Width::TwoBytes };
    for (row, sums) in rows.iter().zip(products) {
        *sums = Line::zeroed();
        for (&word, line) in row.iter().zip(lines) {
            let codes = width.unpack(word);
            for (sum, &other) in sums.0.iter_mut().zip(&line.0) {
                let terms = codes.into_iter().zip(width.unpack(other));
                *sum = terms.fold(*sum, |sum, (a, b)| sum.wrapping_add(a * b));
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Line, STRIP, Strip};

    fearless_simd::kernel!(
        #[inline]
        pub fn avx512<const BYTES: bool>(
            _token: Avx512,
            rows: Strip,
            panel: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[__m512i; 4]] = bytemuck::cast_slice(&panel[1..]);
            let rows = rows.map(|row| &row[..lines.len()]);
            let start = if BYTES { bytemuck::cast(panel[0]) } else { [_mm512_setzero_si512(); 4] };
            let mut sums = [start; STRIP];
            for (at, line) in lines.iter().enumerate() {
                for (sums, row) in sums.iter_mut().zip(rows) {
                    let word = _mm512_set1_epi32(row[at]);
                    for (sum, &others) in sums.iter_mut().zip(line) {
                        *sum = if BYTES {
                            _mm512_dpbusd_epi32(*sum, word, others)
                        } else {
                            _mm512_dpwssd_epi32(*sum, word, others)
                        };
                    }
                }
            }
            *products = bytemuck::cast(sums);
        }
    );

    fearless_simd::kernel!(
        pub fn avx2<const BYTES: bool>(
            _token: Avx2,
            rows: &[&[i32]],
            lines: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[__m256i; 8]] = bytemuck::cast_slice(lines);
            let products: &mut [[__m256i; 8]] = bytemuck::cast_slice_mut(products);
            let ones = _mm256_set1_epi16(1);
            // Sixteen registers hold the sums of two rows and half a panel.
            for (rows, products) in
                rows.as_chunks::<2>().0.iter().zip(products.as_chunks_mut::<2>().0)
            {
                let rows = [&rows[0][..lines.len()], &rows[1][..lines.len()]];
                // With the row's signs moved to the columns, no pair of products saturates. Flipping
                // a column's bits is quicker than negating it, and gives one less. So each sum starts
                // with the sizes of the row's negative codes.
                let mut starts = [_mm256_setzero_si256(); 2];
                for (start, row) in starts.iter_mut().zip(rows).filter(|_| BYTES) {
                    let (whole, rest) = row.as_chunks::<8>();
                    let (zero, mut sums) = (_mm256_setzero_si256(), _mm256_setzero_si256());
                    for &words in whole {
                        let sizes = _mm256_abs_epi8(_mm256_min_epi8(bytemuck::cast(words), zero));
                        sums = _mm256_add_epi32(sums, _mm256_sad_epu8(sizes, zero));
                    }
                    let rest = bytemuck::cast_slice::<_, i8>(rest).iter();
                    let rest: i32 = rest.map(|&code| -i32::from(code.min(0))).sum();
                    let sums: [i32; 8] = bytemuck::cast(sums);
                    *start = _mm256_set1_epi32(rest + sums[0] + sums[2] + sums[4] + sums[6]);
                }
                for half in [0, 4] {
                    let mut sums = [[starts[0]; 4], [starts[1]; 4]];
                    for (at, line) in lines.iter().enumerate() {
                        for (sums, row) in sums.iter_mut().zip(rows) {
                            let word = _mm256_set1_epi32(row[at]);
                            let sizes = _mm256_abs_epi8(word);
                            let signs = _mm256_cmpgt_epi8(_mm256_setzero_si256(), word);
                            for (sum, &others) in sums.iter_mut().zip(&line[half..half + 4]) {
                                let terms = if BYTES {
                                    _mm256_madd_epi16(
                                        _mm256_maddubs_epi16(
                                            sizes,
                                            _mm256_xor_si256(others, signs),
                                        ),
                                        ones,
                                    )
                                } else {
                                    _mm256_madd_epi16(word, others)
                                };
                                *sum = _mm256_add_epi32(*sum, terms);
                            }
                        }
                    }
                    for (products, sums) in products.iter_mut().zip(sums) {
                        products[half..half + 4].copy_from_slice(&sums);
                    }
                }
            }
        }
    );
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::{Line, STRIP, Strip};

    fearless_simd::kernel!(
        pub fn neon<const BYTES: bool>(
            _token: Neon,
            rows: Strip,
            lines: &[Line],
            products: &mut [Line; STRIP],
        ) {
            let lines: &[[int32x4_t; 16]] = bytemuck::cast_slice(lines);
            let products: &mut [[int32x4_t; 16]] = bytemuck::cast_slice_mut(products);
            let rows = rows.map(|row| &row[..lines.len()]);
            for first in (0..16).step_by(2) {
                // Each point has two partial sums, so four points take two vectors.
                let mut sums = [[[vdupq_n_s32(0); 2]; 2]; STRIP];
                for (at, line) in lines.iter().enumerate() {
                    for (sums, row) in sums.iter_mut().zip(rows) {
                        let word = vdupq_n_s32(row[at]);
                        for ([low, high], &others) in sums.iter_mut().zip(&line[first..first + 2]) {
                            if BYTES {
                                let (a, b) =
                                    (vreinterpretq_s8_s32(word), vreinterpretq_s8_s32(others));
                                *low = vpadalq_s16(*low, vmull_s8(vget_low_s8(a), vget_low_s8(b)));
                                *high = vpadalq_s16(*high, vmull_high_s8(a, b));
                            } else {
                                let (a, b) =
                                    (vreinterpretq_s16_s32(word), vreinterpretq_s16_s32(others));
                                *low = vmlal_s16(*low, vget_low_s16(a), vget_low_s16(b));
                                *high = vmlal_high_s16(*high, a, b);
                            }
                        }
                    }
                }
                for (products, sums) in products.iter_mut().zip(sums) {
                    for (product, [low, high]) in products[first..].iter_mut().zip(sums) {
                        *product = vpaddq_s32(low, high);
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

    #[test]
    fn every_instruction_set_gives_the_plain_sums() {
        let mut rng = StdRng::seed_from_u64(0);
        for (width, words, is_extreme) in
            [Width::Byte, Width::TwoBytes].into_iter().flat_map(|width| {
                [(width, 1, false), (width, 97, false), (width, 5000, true), (width, 3, true)]
            })
        {
            let mut word = || -> i32 {
                let mut code = |most: i32| match is_extreme {
                    true => [-most, most, most][rng.random_range(0..3)],
                    false => rng.random_range(-most..=most),
                };
                match width {
                    Width::Byte => bytemuck::cast([(); 4].map(|()| code(127) as i8)),
                    Width::TwoBytes => bytemuck::cast([(); 2].map(|()| code(32767) as i16)),
                }
            };
            let rows = [(); STRIP].map(|()| (0..words).map(|_| word()).collect::<Vec<_>>());
            let mut panel: Vec<_> =
                (0..=words).map(|_| Line([(); PANEL].map(|()| word()))).collect();
            let codes = |panel: &[Line], point: usize| -> Vec<i32> {
                panel[1..].iter().flat_map(|line| width.unpack(line.0[point])).collect()
            };
            panel[0].0 = std::array::from_fn(|point| {
                codes(&panel, point).iter().sum::<i32>().wrapping_mul(-128)
            });
            for instructions in [Instructions::Scalar, Instructions::Avx2, Instructions::Widest] {
                let multiplier = Multiplier::new(instructions.detect(), width);
                let flipped = rows.clone().map(|row| {
                    row.iter().map(|word| word ^ multiplier.row_flips()).collect::<Vec<_>>()
                });
                let mut products = [Line::zeroed(); STRIP];
                multiplier.multiply(
                    flipped.each_ref().map(|row| &row[..]),
                    STRIP,
                    &panel,
                    &mut products,
                );
                for (row, products) in rows.iter().zip(products) {
                    for (point, product) in products.0.into_iter().enumerate() {
                        let terms = row
                            .iter()
                            .flat_map(|&word| width.unpack(word))
                            .zip(codes(&panel, point));
                        let expected: i64 = terms.map(|(a, b)| i64::from(a * b)).sum();
                        assert_eq!(product, expected as i32, "{width:?} {words} {instructions:?}");
                    }
                }
            }
        }
    }
}
