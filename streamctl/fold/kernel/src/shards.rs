//! A sort on several threads. Each has the keys of one hash, so that no two hold records of the same key.

use std::hash::BuildHasher;
use std::io;
use std::mem;
use std::path::Path;
use std::sync::mpsc::{sync_channel, Receiver, SyncSender};
use std::sync::Mutex;
use std::thread;

use foldhash::fast::RandomState;

use crate::error::{Error, Result};
use crate::merge::{Merge, Stream};
use crate::packed;
use crate::record::Record;
use crate::sorter::{Sorted, Sorter};

/// Records go to a thread and come back in parcels of packed records, of about this size.
const PARCEL: usize = 128 << 10;
const PARCELS_WAITING: usize = 8;

pub struct Shards {
    shards: Vec<Shard>,
    hasher: RandomState,
    latest_only: bool,
}

struct Shard {
    parcel: Vec<u8>,
    unsorted: SyncSender<Vec<u8>>,
    sorted: Parcels,
}

/// An empty parcel is the last.
struct Parcels(Mutex<Receiver<io::Result<Vec<u8>>>>);

impl Shards {
    pub fn new(count: usize, scratch: &Path, memory: usize, latest_only: bool) -> io::Result<Self> {
        let start = |_| {
            let sorter = Sorter::new(scratch.into(), memory / count, latest_only)?;
            let ((unsorted, input), (output, sorted)) = (sync_channel(PARCELS_WAITING), sync_channel(PARCELS_WAITING));
            thread::Builder::new().spawn(move || {
                let end = sort(sorter, input, &output).map_err(|error| match error {
                    Error::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                });
                _ = output.send(end.map(|()| Vec::new())); // Nobody listens if the fold was given up.
            })?;
            Ok(Shard { parcel: Vec::new(), unsorted, sorted: Parcels(Mutex::new(sorted)) })
        };
        Ok(Shards {
            shards: (0..count).map(start).collect::<io::Result<_>>()?,
            hasher: Default::default(),
            latest_only,
        })
    }

    pub fn add(&mut self, records: &[Record]) -> io::Result<()> {
        let count = self.shards.len() as u64;
        for record in records {
            let shard = &mut self.shards[(((self.hasher.hash_one(record.key()) >> 32) * count) >> 32) as usize];
            packed::append(record, &mut shard.parcel);
            if shard.parcel.len() >= PARCEL {
                shard.send()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        for shard in &mut self.shards {
            if !shard.parcel.is_empty() {
                shard.send()?;
            }
            shard.send()?;
        }
        let streams = self.shards.into_iter().map(|shard| Box::new(shard.sorted) as _);
        Ok(Sorted::Merging(Merge::new(streams, self.latest_only)?))
    }
}

impl Shard {
    /// A thread that no longer listens has failed, and says why.
    fn send(&mut self) -> io::Result<()> {
        let parcel = mem::replace(&mut self.parcel, new_parcel());
        match in_pieces(parcel, |piece| self.unsorted.send(piece).is_ok()) {
            true => Ok(()),
            false => self.sorted.more(&mut Vec::new()).and_then(|_| Err(lost())),
        }
    }
}

impl Stream for Parcels {
    fn more(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let parcel = self.0.get_mut().map_err(|_| lost())?.recv().map_err(|_| lost())??;
        let goes_on = !parcel.is_empty();
        append(buffer, parcel);
        Ok(goes_on)
    }
}

fn sort(mut sorter: Sorter, input: Receiver<Vec<u8>>, output: &SyncSender<io::Result<Vec<u8>>>) -> Result<()> {
    let mut unread = Vec::new();
    loop {
        let parcel = input.recv().map_err(|_| lost())?;
        if parcel.is_empty() {
            break;
        }
        append(&mut unread, parcel);
        let mut rest = &unread[..];
        let next = || rest.get(..packed::HEADER).map(packed::size_at).and_then(|size| rest.split_off(..size));
        sorter.add(&std::iter::from_fn(next).map(packed::unpack).collect::<Vec<_>>())?;
        unread.drain(..unread.len() - rest.len());
    }
    drop(unread);
    let mut sorted = sorter.finish()?;
    loop {
        let mut parcel = new_parcel();
        while parcel.len() < PARCEL {
            let Some(record) = sorted.next()? else { break };
            packed::append(&record, &mut parcel);
        }
        if parcel.is_empty() {
            return Ok(());
        }
        in_pieces(parcel, |piece| output.send(Ok(piece)).is_ok()).then_some(()).ok_or_else(lost)?;
    }
}

/// A large record is cut up, so that the parcels that wait take little memory. Returns whether all were taken.
fn in_pieces(parcel: Vec<u8>, mut send: impl FnMut(Vec<u8>) -> bool) -> bool {
    match parcel.len() <= 2 * PARCEL {
        true => send(parcel),
        false => parcel.chunks(PARCEL).all(|piece| send(piece.to_vec())),
    }
}

fn append(buffer: &mut Vec<u8>, parcel: Vec<u8>) {
    match buffer.is_empty() {
        true => *buffer = parcel,
        false => buffer.extend_from_slice(&parcel),
    }
}

fn new_parcel() -> Vec<u8> {
    Vec::with_capacity(PARCEL + PARCEL / 8)
}

fn lost() -> io::Error {
    io::Error::other("a thread of the sort has ended too soon")
}
