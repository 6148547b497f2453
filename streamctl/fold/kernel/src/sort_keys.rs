//! Sorts keys a few bytes at a time, as numbers. Only keys that are alike so far have their next bytes read.

use crate::batch::field;
use crate::record::AHEAD;

pub const STEP: usize = 11;
const POSITION_BITS: u32 = 32;

/// From its highest byte down: `STEP` bytes of a key, how many bytes are left up to `STEP` + 1, and the key's position.
type SortKey = u128;

/// The positions in the order of their keys, and of equal keys in their own order. All keys start with `shared` bytes.
///
/// `prefetch` is told a key's position, and the first byte of that key that will be read.
pub fn sorted<'a>(
    positions: Vec<u32>,
    shared: usize,
    key_at: impl Fn(u32) -> &'a [u8],
    prefetch: impl Fn(u32, usize),
) -> Vec<u32> {
    let mut keys: Vec<SortKey> = positions.into_iter().map(SortKey::from).collect();
    let mut unsorted = vec![(0..keys.len() as u32, shared as u32)];
    while let Some((range, from)) = unsorted.pop() {
        let some = &mut keys[range.start as usize..range.end as usize];
        for index in 0..some.len() {
            some.get(index + AHEAD).inspect(|&&later| prefetch(later as u32, from as usize));
            let position = some[index] as u32;
            some[index] = sort_key(&key_at(position)[from as usize..], position);
        }
        some.sort_unstable();
        let mut start = range.start;
        for alike in some.chunk_by(|one, other| one >> POSITION_BITS == other >> POSITION_BITS) {
            let end = start + alike.len() as u32;
            if alike.len() > 1 && usize::from((alike[0] >> POSITION_BITS) as u8) > STEP {
                unsorted.push((start..end, from + STEP as u32));
            }
            start = end;
        }
    }
    keys.iter().map(|&key| key as u32).collect()
}

#[inline]
fn sort_key(rest: &[u8], position: u32) -> SortKey {
    let (size, word) = (rest.len().min(STEP), |at| u128::from(u32::from_be_bytes(field(rest, at))) << (96 - 8 * at));
    let start = match size {
        4.. => word(0) | word((size - 4) / 2) | word(size - 4), // They overlap.
        _ => rest.iter().enumerate().fold(0, |sum, (at, &byte)| sum | u128::from(byte) << (120 - 8 * at)),
    };
    start | (rest.len().min(STEP + 1) as u128) << POSITION_BITS | u128::from(position)
}
