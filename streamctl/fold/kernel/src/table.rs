//! A hash table of positions in the arena. A library's table cannot say where a key would lie without looking, and so
//! waits for memory once for each record. This one lets a whole group wait together.

use std::io;

use crate::batch::field;
use crate::buffer::Buffer;

const SLOT: usize = 8;
const FEWEST_SLOTS: usize = 1 << 12;

/// With part of the hash, growing the table and telling keys apart seldom touch the arena.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Odd, since 0 marks a free slot.
    pub hash: u32,
    pub position: u32,
}

/// Linear probing, at most two thirds full.
pub struct Table {
    slots: Buffer,
    used: usize,
}

impl Table {
    pub fn new() -> io::Result<Self> {
        Self::with_slots(FEWEST_SLOTS)
    }

    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.used = 0;
    }

    /// Indices from before do not hold afterwards.
    pub fn make_room_for(&mut self, more: usize) -> io::Result<()> {
        while 3 * (self.used + more) > 2 * self.size() {
            let mut larger = Self::with_slots(2 * self.size())?;
            self.iter().for_each(|slot| larger.set(larger.find(slot.hash, |_| false), slot));
            *self = larger;
        }
        Ok(())
    }

    /// Prefetches the slot at which the search for this hash starts.
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.slots.prefetch(self.home(hash) * SLOT);
    }

    /// The index of the slot with that hash whose position `is_same` accepts, or else of a free one.
    #[inline]
    pub fn find(&self, hash: u32, is_same: impl Fn(u32) -> bool) -> usize {
        let mut index = self.home(hash);
        while self.get(index).is_some_and(|slot| slot.hash != hash || !is_same(slot.position)) {
            index = (index + 1) & (self.size() - 1);
        }
        index
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Slot> {
        let both = u64::from_ne_bytes(field(&self.slots, index * SLOT));
        (both != 0).then_some(Slot { hash: (both >> 32) as u32, position: both as u32 })
    }

    #[inline]
    pub fn set(&mut self, index: usize, slot: Slot) {
        self.used += usize::from(self.get(index).is_none());
        let both = u64::from(slot.hash) << 32 | u64::from(slot.position);
        self.slots[index * SLOT..][..SLOT].copy_from_slice(&both.to_ne_bytes());
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> + '_ {
        (0..self.size()).filter_map(|index| self.get(index))
    }

    fn with_slots(count: usize) -> io::Result<Self> {
        Ok(Table { slots: Buffer::zeroed(count * SLOT)?, used: 0 })
    }

    fn size(&self) -> usize {
        self.slots.len() / SLOT
    }

    /// By the high bits, so that the table is read and written in order as it grows.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.size() as u64) >> 32) as usize
    }
}
