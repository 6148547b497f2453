//! One block of an SST file: entries whose keys leave out what they share with the key before, and then the restarts.

/// Writes at the end of a buffer that the caller keeps, so that a value is copied only once.
pub struct Block {
    restart_every: usize,
    restarts: Vec<u32>,
    entries: usize,
    size: usize,
}

impl Block {
    /// A seek finds a restart, at which a key is whole, and reads on from there.
    pub fn new(restart_every: usize) -> Self {
        Block { restart_every, restarts: Vec::new(), entries: 0, size: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    /// In the buffer, so far.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Key and value each come in two parts. The first `shared` bytes of the key are those of the key before.
    #[inline]
    pub fn add(&mut self, buffer: &mut Vec<u8>, mut shared: usize, key: [&[u8]; 2], value: [&[u8]; 2]) {
        if self.entries.is_multiple_of(self.restart_every) {
            self.restarts.push(self.size as u32);
            shared = 0;
        }
        let (start, own) = (buffer.len(), &key[0][shared..]);
        for length in [shared, own.len() + key[1].len(), value[0].len() + value[1].len()] {
            put_varint(buffer, length as u64);
        }
        for part in [own, key[1], value[0], value[1]] {
            buffer.extend_from_slice(part);
        }
        self.size += buffer.len() - start;
        self.entries += 1;
    }

    /// Returns the block's whole size. The next entry begins another block.
    pub fn finish(&mut self, buffer: &mut Vec<u8>) -> usize {
        let (count, size) = (self.restarts.len(), self.size);
        buffer.extend(self.restarts.drain(..).chain([count as u32]).flat_map(u32::to_le_bytes));
        (self.entries, self.size) = (0, 0);
        size + 4 * (count + 1)
    }
}

#[inline]
pub fn put_varint(buffer: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        buffer.push(number as u8 | 0x80);
        number >>= 7;
    }
    buffer.push(number as u8);
}

/// How many bytes both start with.
#[inline]
pub fn shared_size(one: &[u8], other: &[u8]) -> usize {
    let words = one.chunks_exact(8).zip(other.chunks_exact(8)).take_while(|(one, other)| one == other).count();
    8 * words + one[8 * words..].iter().zip(&other[8 * words..]).take_while(|(one, other)| one == other).count()
}
