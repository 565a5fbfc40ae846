//! What a power cut leaves of one file.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

pub const SECTOR_BYTES: usize = 512;

pub fn tear(
    synced: &[u8],
    written: &[u8],
    overwritten: &BTreeSet<usize>,
    dice: &mut Rng,
) -> Vec<u8> {
    let was_rewritten = overwritten.is_empty() && !written.starts_with(synced);
    if was_rewritten || written.len() < synced.len() {
        return if dice.bool() { synced } else { written }.to_vec();
    }
    let length = match dice.u8(..4) {
        0 => synced.len(),
        1 => dice.usize(synced.len()..=written.len()),
        _ => written.len(),
    };
    let mut left = written[..length].to_vec();
    let within = |sector: usize, bounds: Range<usize>| {
        let bound = |at: usize| at.clamp(bounds.start, bounds.end);
        bound(sector * SECTOR_BYTES)..bound((sector + 1) * SECTOR_BYTES)
    };

    // An append leaves the synced bytes of its first sector as they were.
    if dice.u8(..3) == 0 {
        for sector in synced.len() / SECTOR_BYTES..length.div_ceil(SECTOR_BYTES) {
            let bytes = &mut left[within(sector, synced.len()..length)];
            match dice.u8(..4) {
                0 => bytes.fill(0),
                1 => dice.fill(bytes),
                _ => {}
            }
        }
    }

    // Sectors often share one fate, or a write of many would hardly ever survive.
    let shared_fate = dice.u8(..5);
    for sector in overwritten {
        let range = within(*sector, 0..synced.len());
        match if shared_fate < 3 { shared_fate } else { dice.u8(..4) } {
            0 => left[range.clone()].copy_from_slice(&synced[range]),
            3 => dice.fill(&mut left[range]),
            _ => {}
        }
    }
    left
}
