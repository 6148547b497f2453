//! A large buffer in huge pages. Records are reached in no order, and with small pages each costs a page walk.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::{MmapMut, MmapOptions};
use prefetch_index::prefetch_index;

use crate::system::prefer_huge_pages;

/// A small fold is over before a huge page would have been cleared.
const IN_SMALL_PAGES: usize = 4 << 20;

/// Only the pages that have been written take memory.
pub struct Buffer {
    pages: MmapMut,
    length: usize,
}

impl Buffer {
    pub fn new(capacity: usize) -> io::Result<Self> {
        let pages = MmapOptions::new().len(capacity.max(1)).no_reserve_swap().map_anon()?;
        prefer_huge_pages(&pages, IN_SMALL_PAGES);
        Ok(Buffer { pages, length: 0 })
    }

    /// One that is full from the start, and so in huge pages throughout.
    pub fn zeroed(length: usize) -> io::Result<Self> {
        let pages = MmapOptions::new().len(length).map_anon()?;
        prefer_huge_pages(&pages, 0);
        Ok(Buffer { pages, length })
    }

    pub fn capacity(&self) -> usize {
        self.pages.len()
    }

    /// The next `size` bytes, for which there must be room.
    pub fn extend(&mut self, size: usize) -> &mut [u8] {
        self.length += size;
        &mut self.pages[self.length - size..self.length]
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Has the processor fetch the bytes at `position`, and does not wait for them.
    #[inline]
    pub fn prefetch(&self, position: usize) {
        prefetch_index(&self.pages[..], position);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages[..self.length]
    }
}
