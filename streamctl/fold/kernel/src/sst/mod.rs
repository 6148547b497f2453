//! Writes RocksDB's SST files. RocksDB's own writer is the twin, which `state/tables.py` uses without the kernel.

pub mod block;
mod bloom;
mod file;

use std::io;
use std::path::PathBuf;

use self::file::SstFile;

/// A file also ends when its index and its filter's hashes take this much memory.
const MOST_MEMORY: usize = 8 << 20;
/// No Java array is so large, and a block's 32-bit offsets still reach past it.
const TOO_LARGE_ROW: usize = 2 << 30;

pub struct Row<'a> {
    pub key: &'a [u8],
    /// In two parts: what the store puts in front, and the application's bytes. None deletes.
    pub value: Option<[&'a [u8]; 2]>,
}

/// In the order of the Python enumeration.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Everything,
    Puts,
    KeysAsDeletes,
}

/// A file's path, and its first and last keys.
pub type Written = (PathBuf, Vec<u8>, Vec<u8>);

/// Files whose keys ascend from each one to the next.
pub struct SstFiles {
    stem: PathBuf,
    takes: Takes,
    file_size: u64,
    open: Option<SstFile>,
    written: Vec<Written>,
    last: Vec<u8>,
}

impl SstFiles {
    pub fn new(stem: PathBuf, takes: Takes, file_size: u64) -> Self {
        SstFiles { stem, takes, file_size, open: None, written: Vec::new(), last: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, row: &Row) -> io::Result<()> {
        let row = match self.takes {
            Takes::Puts if row.value.is_none() => return Ok(()),
            Takes::KeysAsDeletes => &Row { key: row.key, value: None },
            _ => row,
        };
        if row.key.len() + row.value.map_or(0, |[front, rest]| front.len() + rest.len()) >= TOO_LARGE_ROW {
            return Err(io::Error::other("a row has 2 GiB or more, which is beyond the limit"));
        }
        if row.key <= &self.last[..] && !self.written.is_empty() {
            return Err(io::Error::other("the keys of its rows do not ascend"));
        }
        let file = match &mut self.open {
            Some(file) => file,
            none => {
                let path = self.stem.with_extension(format!("{}.sst", self.written.len()));
                let file = SstFile::create(&path)?;
                self.written.push((path, row.key.to_vec(), Vec::new()));
                none.insert(file)
            }
        };
        file.add(row, &self.last)?;
        self.last.clear();
        self.last.extend_from_slice(row.key);
        if file.size() >= self.file_size || file.memory() >= MOST_MEMORY {
            self.end_file()?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<Vec<Written>> {
        self.end_file()?;
        Ok(self.written.clone())
    }

    fn end_file(&mut self) -> io::Result<()> {
        let (Some(file), Some((_, _, last))) = (self.open.take(), self.written.last_mut()) else { return Ok(()) };
        last.clone_from(&self.last);
        file.finish(last)
    }
}
