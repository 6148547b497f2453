//! The records that fit in memory, end to end in one buffer.

use std::hash::BuildHasher;
use std::io;

use foldhash::fast::RandomState;

use crate::buffer::Buffer;
use crate::packed;
use crate::record::{Record, GROUP};
use crate::table::{Slot, Table};

/// What a record costs beside its bytes: a slot of the table as that doubles, and a sort key.
const OVERHEAD: usize = 24 + std::mem::size_of::<SortKey>();
/// Positions are 32 bits wide.
const LARGEST: usize = 3 << 30;

/// Sixteen bytes of a key, from where the keys begin to differ, its length up to 17, and the record's position.
type SortKey = (u64, u64, u32, u32);

pub struct Arena {
    bytes: Buffer,
    /// Of each key's one record, if only the latest is kept.
    latest: Option<Table>,
    count: usize,
    hasher: RandomState,
    memory: usize,
}

impl Arena {
    pub fn new(memory: usize, latest_only: bool) -> io::Result<Self> {
        let (latest, memory) = (latest_only.then(Table::new).transpose()?, memory.min(LARGEST));
        Ok(Arena { bytes: Buffer::new(memory)?, latest, count: 0, hasher: RandomState::default(), memory })
    }

    pub fn has_room_for(&self, record: &Record) -> bool {
        self.bytes.len() + packed::size_of(record) + OVERHEAD * self.count <= self.memory
    }

    /// Drops every record. It then takes `next`, even if that alone is more than the memory.
    pub fn clear_for(&mut self, next: &Record) -> io::Result<()> {
        self.bytes.clear();
        self.latest.iter_mut().for_each(Table::clear);
        self.count = 0;
        if packed::size_of(next) > self.bytes.capacity() {
            self.bytes = Buffer::new(packed::size_of(next))?;
        }
        Ok(())
    }

    /// For at most a group of records. Returns their hashes, and prefetches the records that they will replace.
    pub fn prepare(&mut self, records: &[Record]) -> io::Result<[u32; GROUP]> {
        let mut all_hashes = [0; GROUP];
        if let Some(table) = &mut self.latest {
            table.make_room_for(records.len())?;
            let hashes = &mut all_hashes[..records.len()];
            for (hash, record) in hashes.iter_mut().zip(records) {
                *hash = (self.hasher.hash_one(record.key()) >> 32) as u32 | 1;
            }
            table.prefetch(hashes);
            let mut older = [0; GROUP];
            for (position, &hash) in older.iter_mut().zip(&*hashes) {
                *position = table.get(table.find(hash, |_| true)).map_or(0, |slot| slot.position);
            }
            self.prefetch(&older[..records.len()]);
        }
        Ok(all_hashes)
    }

    pub fn prefetch(&self, positions: &[u32]) {
        self.bytes.prefetch(positions.iter().copied());
    }

    #[inline]
    pub fn add(&mut self, record: &Record, hash: u32) {
        let (bytes, size) = (&mut self.bytes, packed::size_of(record));
        let mut is_new = true;
        if let Some(table) = &mut self.latest {
            let index = table.find(hash, |position| packed::key_at(&bytes[position as usize..]) == record.key());
            if let Some(old) = table.get(index).map(|slot| &mut bytes[slot.position as usize..]) {
                if size <= packed::size_at(old) {
                    return packed::pack(record, &mut old[..size]);
                }
                is_new = false;
            }
            table.set(index, Slot { hash, position: bytes.len() as u32 });
        }
        self.count += usize::from(is_new);
        packed::pack(record, bytes.extend(size));
    }

    /// The positions in the order of their keys, and for one key in the order of arrival.
    pub fn sorted(&self) -> Vec<u32> {
        let positions = self.positions();
        let first = positions.first().map_or(&[][..], |&position| self.key(position));
        let shared = positions.iter().fold(first.len(), |most, &position| {
            first[..most].iter().zip(self.key(position)).take_while(|(one, other)| one == other).count()
        });
        let mut keys: Vec<SortKey> = positions.into_iter().map(|position| self.sort_key(position, shared)).collect();
        keys.sort_unstable();
        for alike in keys.chunk_by_mut(|one, other| (one.0, one.1, one.2) == (other.0, other.1, other.2)) {
            if alike[0].2 > 16 {
                alike.sort_unstable_by_key(|key| (self.key(key.3), key.3));
            }
        }
        keys.iter().map(|key| key.3).collect()
    }

    pub fn packed(&self, position: u32) -> &[u8] {
        let bytes = &self.bytes[position as usize..];
        &bytes[..packed::size_at(bytes)]
    }

    /// Ascending, so that the buffer is read from end to end.
    fn positions(&self) -> Vec<u32> {
        let Some(table) = &self.latest else {
            let following = |&position: &u32| Some(position + self.packed(position).len() as u32);
            return std::iter::successors((self.count > 0).then_some(0), |position| {
                following(position).filter(|&next| (next as usize) < self.bytes.len())
            })
            .collect();
        };
        let mut positions: Vec<u32> = table.iter().map(|slot| slot.position).collect();
        positions.sort_unstable();
        positions
    }

    fn key(&self, position: u32) -> &[u8] {
        packed::key_at(&self.bytes[position as usize..])
    }

    fn sort_key(&self, position: u32, shared: usize) -> SortKey {
        let (rest, mut start) = (&self.key(position)[shared..], [0; 16]);
        start[..rest.len().min(16)].copy_from_slice(&rest[..rest.len().min(16)]);
        let start = u128::from_be_bytes(start);
        ((start >> 64) as u64, start as u64, rest.len().min(17) as u32, position)
    }
}
