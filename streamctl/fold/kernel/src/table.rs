//! A hash table of positions in the arena. A library's table cannot say where a key would lie without looking, and so
//! waits for memory once for each record. This one lets a whole group wait together.

use std::hint::select_unpredictable;
use std::io;

use wide::u32x8;

use crate::buffer::Buffer;

const WIDTH: usize = 8;
const FEWEST_BUCKETS: usize = 1 << 9;

/// One line of the processor's cache: the hashes and then the positions of its slots, which fill from the first on.
///
/// With part of the hash, growing the table and telling keys apart seldom touch the arena.
type Bucket = [[u32; WIDTH]; 2];

/// Where a position is, or would be, in the table.
#[derive(Clone, Copy)]
pub struct Slot {
    bucket: usize,
    lane: usize,
}

/// What does not fit in a bucket goes to the next one. The table is at most two thirds full.
///
/// Hashes must be odd, since 0 marks a free slot.
pub struct Table {
    bytes: Buffer,
    used: usize,
}

impl Table {
    pub fn new() -> io::Result<Self> {
        Self::with_buckets(FEWEST_BUCKETS)
    }

    pub fn clear(&mut self) {
        self.bytes.fill(0);
        self.used = 0;
    }

    /// Slots from before do not hold afterwards.
    pub fn make_room_for(&mut self, more: usize) -> io::Result<()> {
        while 3 * (self.used + more) > 2 * WIDTH * self.buckets().len() {
            let mut larger = Self::with_buckets(2 * self.buckets().len())?;
            self.entries().for_each(|(hash, position)| larger.set(larger.find(hash, |_| false).0, hash, position));
            *self = larger;
        }
        Ok(())
    }

    /// Prefetches the bucket at which the search for this hash starts.
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.bytes.prefetch(self.home(hash) * size_of::<Bucket>());
    }

    /// Nearly always the position with this hash if there is one, and else 0. It has no branch to mispredict.
    #[inline]
    pub fn guess(&self, hash: u32) -> u32 {
        let [hashes, positions] = &self.buckets()[self.home(hash)];
        let lanes = lanes_with(hashes, hash);
        select_unpredictable(lanes == 0, 0, positions[lanes.trailing_zeros() as usize % WIDTH])
    }

    /// The slot with this hash whose position `is_same` accepts, and that position. Or else a free slot.
    #[inline]
    pub fn find(&self, hash: u32, is_same: impl Fn(u32) -> bool) -> (Slot, Option<u32>) {
        let (buckets, mut bucket) = (self.buckets(), self.home(hash));
        loop {
            let [hashes, positions] = &buckets[bucket];
            let mut candidates = lanes_with(hashes, hash);
            while candidates != 0 {
                let lane = candidates.trailing_zeros() as usize;
                if is_same(positions[lane]) {
                    return (Slot { bucket, lane }, Some(positions[lane]));
                }
                candidates &= candidates - 1;
            }
            if hashes[WIDTH - 1] == 0 {
                return (Slot { bucket, lane: lanes_with(hashes, 0).trailing_zeros() as usize }, None);
            }
            bucket = (bucket + 1) & (buckets.len() - 1);
        }
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, hash: u32, position: u32) {
        let [hashes, positions] = &mut bytemuck::cast_slice_mut::<u8, Bucket>(&mut self.bytes)[slot.bucket];
        self.used += usize::from(hashes[slot.lane] == 0);
        (hashes[slot.lane], positions[slot.lane]) = (hash, position);
    }

    /// Each hash, with its position.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        self.buckets()
            .iter()
            .flat_map(|&[hashes, positions]| hashes.into_iter().take_while(|&hash| hash != 0).zip(positions))
    }

    fn with_buckets(count: usize) -> io::Result<Self> {
        Ok(Table { bytes: Buffer::zeroed(count * size_of::<Bucket>())?, used: 0 })
    }

    #[inline]
    fn buckets(&self) -> &[Bucket] {
        bytemuck::cast_slice(&self.bytes)
    }

    /// By the high bits, so that the table is read and written in order as it grows.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.buckets().len() as u64) >> 32) as usize
    }
}

/// A bit for each lane that has this hash.
#[inline]
fn lanes_with(hashes: &[u32; WIDTH], hash: u32) -> u32 {
    u32x8::from_array(*hashes).simd_eq(u32x8::splat(hash)).to_bitmask()
}
