//! Searches a log for byte strings, as `fold/search.py` does.

use aho_corasick::AhoCorasick;
use foldhash::HashSet;

use crate::codec::Inflater;
use crate::error::Result;
use crate::scan::{BatchStatus, Chunk};

/// Those of `KeySample`.
const FIRST_KEYS: usize = 32;
const LONGEST_SORT: usize = 128;

/// Key, value, timestamp, offset, and the index of the batch's status.
pub type Hit = (Option<Vec<u8>>, Option<Vec<u8>>, i64, i64, u8);

/// The number of records, the hits, and every key that a `KeySample` might want.
pub type Found = (u64, Vec<Hit>, Vec<Vec<u8>>);

pub struct Search {
    patterns: AhoCorasick,
    in_values: bool,
    first_keys: HashSet<Vec<u8>>,
    sorts: HashSet<(usize, u8)>,
}

impl Search {
    pub fn new(patterns: AhoCorasick, in_values: bool) -> Self {
        Search { patterns, in_values, first_keys: HashSet::default(), sorts: HashSet::default() }
    }

    pub fn add(&mut self, chunk: &Chunk) -> Result<Found> {
        let (mut count, mut hits, mut sample) = Found::default();
        chunk.each_batch(&mut Inflater::default(), |batch, status, inflater| {
            if status == BatchStatus::Marker {
                return Ok(());
            }
            batch.each_record(&chunk.offsets, inflater, |record| {
                count += 1;
                if self.is_unusual(record.key()) {
                    sample.push(record.key().to_vec());
                }
                if self.occurs_in(record.key) || (self.in_values && self.occurs_in(record.value)) {
                    let (key, value) = (record.key.map(Vec::from), record.value.map(|value| self.wanted_of(value)));
                    hits.push((key, value, record.timestamp, record.offset, status as u8));
                }
                Ok(())
            })
        })?;
        Ok((count, hits, sample))
    }

    fn wanted_of(&self, value: &[u8]) -> Vec<u8> {
        if self.in_values {
            value.to_vec()
        } else {
            Vec::new()
        }
    }

    fn occurs_in(&self, data: Option<&[u8]>) -> bool {
        data.is_some_and(|data| self.patterns.is_match(data))
    }

    fn is_unusual(&mut self, key: &[u8]) -> bool {
        let Some(&first) = key.first() else { return false };
        let is_early = self.first_keys.len() < FIRST_KEYS && self.first_keys.insert(key.to_vec());
        self.sorts.insert((key.len().min(LONGEST_SORT), first)) || is_early
    }
}
