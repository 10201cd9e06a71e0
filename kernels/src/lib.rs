//! The inner loops of the built-in model, on plain slices.
//!
//! They are a crate of their own because cargo sets optimization by crate, and unoptimized they
//! would make the model a hundred times slower in a debug build. The crate serves `coding-agent`
//! alone, and may change in any release.

mod attention;
mod parallel;
mod pointwise;
#[cfg(target_arch = "x86_64")]
mod q4k;

pub use attention::{HeadCache, attend};
pub use pointwise::{add, gate, rms_norm, rotate};

/// Multiplies rows of `width` inputs by the transpose of a matrix of Q4_K blocks.
pub type Q4kProduct = fn(blocks: &[u8], input: &[f32], width: usize) -> Vec<f32>;

/// Our Q4_K product, if this processor is one that it was written for: AVX2 without VNNI. For the
/// others candle has kernels that use their wider instructions.
pub fn q4k_product() -> Option<Q4kProduct> {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() && !is_x86_feature_detected!("avx512vnni") && !is_x86_feature_detected!("avxvnni")
    {
        return Some(q4k::product);
    }
    None
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
}

/// Runs `work` compiled for AVX2 where the processor has it. Only what is inlined gains.
#[inline(always)]
fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the features were just detected.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[cfg(test)]
fn noise(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}
