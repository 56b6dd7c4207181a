//! Seeded noise and seeded orders, with no state.

/// SplitMix64's finaliser, of two words.
pub(super) fn noise(seed: u64, salt: u64) -> u64 {
    let mut x = seed.wrapping_add(salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// What stands at `place` in an order of `0..count` that is drawn from the seed. The count is below 2^31.
pub(super) fn permute(place: u64, count: u64, seed: u64) -> u64 {
    // Each is a prime above any count, so that stepping by it visits everything.
    const STEPS: [u64; 4] = [2_654_435_761, 2_246_822_519, 3_266_489_917, 4_294_967_291];
    let draw = noise(seed, count);
    let place = if draw & 4 == 0 { place } else { count - 1 - place };
    (place * STEPS[draw as usize % STEPS.len()] + (draw >> 32)) % count
}

/// `0..count`, in order unless there is a seed.
pub(super) fn shuffled(count: usize, seed: Option<u64>) -> impl Iterator<Item = usize> {
    (0..count).map(move |place| seed.map_or(place, |seed| permute(place as u64, count as u64, seed) as usize))
}
