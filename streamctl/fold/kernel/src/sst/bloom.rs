//! RocksDB's older Bloom filter, which every version reads in every file format.
//!
//! The newer filter hashes with a preview of XXH3 that no crate has.

use crate::batch::field;

const BITS_PER_KEY: usize = 10;
const PROBES: u8 = 6;
/// All bits of one key lie in one line of this many bytes.
const LINE: usize = 64;
const SEED: u32 = 0xbc9f_1d34;
const FACTOR: u32 = 0xc6a4_a793;

#[inline]
pub fn hash(key: &[u8]) -> u32 {
    let mix = |hash: u32, word: u32, shift: u32| {
        let product = hash.wrapping_add(word).wrapping_mul(FACTOR);
        product ^ (product >> shift)
    };
    let words = key.chunks_exact(4);
    let (rest, start) = (words.remainder(), SEED ^ (key.len() as u32).wrapping_mul(FACTOR));
    let hash = words.fold(start, |hash, word| mix(hash, u32::from_le_bytes(field(word, 0)), 16));
    // The last bytes count as signed.
    let last = rest.iter().rev().fold(0u32, |sum, &byte| (sum << 8).wrapping_add(byte as i8 as u32));
    if rest.is_empty() {
        hash
    } else {
        mix(hash, last, 24)
    }
}

/// Appends the filter's bits, and the five bytes that tell a reader their shape.
pub fn append_filter(hashes: &[u32], buffer: &mut Vec<u8>) {
    // With an odd number of lines, the choice of a line rests on all bits of the hash.
    let (start, lines) = (buffer.len(), (hashes.len() * BITS_PER_KEY).div_ceil(8 * LINE) as u32 | 1);
    buffer.resize(start + lines as usize * LINE, 0);
    for &hash in hashes {
        let line = &mut buffer[start + (hash % lines) as usize * LINE..][..LINE];
        for probe in 0..u32::from(PROBES) {
            let bit = hash.wrapping_add(probe.wrapping_mul(hash.rotate_right(17))) as usize % (8 * LINE);
            line[bit / 8] |= 1 << (bit % 8);
        }
    }
    buffer.push(PROBES);
    buffer.extend_from_slice(&lines.to_le_bytes());
}
