//! The second half of a summary: what each record is, once those of its key stand together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::batch::field;
use crate::error::Result;
use crate::record::Record;
use crate::sorter::Sorted;
use crate::summary::Summary;

pub struct Rule {
    pub stable: i64,
    pub age_limits: Vec<i64>,
    pub most_rewritten: usize,
}

/// Key, offset, timestamp, older values, whether a value follows, and whether nothing does.
pub type Tombstone = (Vec<u8>, i64, i64, u64, bool, bool);

/// A record without its key and value.
#[derive(Clone, Copy)]
struct Trace {
    offset: i64,
    timestamp: i64,
    size: u64,
    is_tombstone: bool,
}

/// The key whose records are going by.
#[derive(Default)]
struct History {
    key: Vec<u8>,
    last: Option<Trace>,
    count: u64,
    values: u64,
    last_value: i64,
    deletions: Vec<(i64, i64, u64)>,
}

pub struct KeyCounter {
    summary: Summary,
    rule: Rule,
    history: History,
    /// The least rewritten of the ranked keys is on top, and of equals the last.
    ranking: BinaryHeap<(Reverse<u64>, Vec<u8>)>,
}

impl KeyCounter {
    pub fn new(mut summary: Summary, rule: Rule) -> Self {
        summary.live_by_age = vec![0; rule.age_limits.len() + 1];
        summary.garbage_by_age = summary.live_by_age.clone();
        KeyCounter { summary, rule, history: History::default(), ranking: BinaryHeap::new() }
    }

    /// Counts up to `most` records, and returns whether any remain. Tombstones are listed only if there is a list.
    pub fn advance(&mut self, sorted: &mut Sorted, most: usize, mut list: Option<&mut Vec<Tombstone>>) -> Result<bool> {
        for _ in 0..most {
            let Some(record) = sorted.next()? else {
                self.end_key(list);
                return Ok(false);
            };
            if record.key() != self.history.key {
                self.end_key(list.as_deref_mut());
                self.history.key.extend_from_slice(record.key());
            }
            self.add(&record, list.is_some());
        }
        Ok(true)
    }

    pub fn finish(mut self) -> Summary {
        let ranked = self.ranking.into_sorted_vec().into_iter();
        self.summary.most_rewritten = ranked.map(|(Reverse(count), key)| (key, count)).collect();
        self.summary
    }

    fn add(&mut self, record: &Record, lists: bool) {
        let (offset, timestamp, history) = (record.offset, record.timestamp, &mut self.history);
        let length = record.value.map_or(0, |length| u32::from_le_bytes(field(length, 0)));
        let size = record.key().len() as u64 + u64::from(length);
        history.count += 1;
        if record.value.is_some() {
            (history.values, history.last_value) = (history.values + 1, offset);
        } else if lists {
            history.deletions.push((offset, timestamp, history.values));
        }
        if let Some(before) =
            history.last.replace(Trace { offset, timestamp, size, is_tombstone: record.value.is_none() })
        {
            self.count_garbage(&before);
            let summary = &mut self.summary;
            summary.superseded += 1;
            summary.oldest_superseded = earlier(summary.oldest_superseded, before.timestamp);
            if offset >= self.rule.stable {
                summary.held_by_transaction += 1;
            } else {
                summary.segment_at(offset).supersedes += 1;
            }
        }
    }

    fn end_key(&mut self, list: Option<&mut Vec<Tombstone>>) {
        if let Some(last) = self.history.last.take() {
            self.count_last(&last);
            self.rank();
            let History { key, deletions, values, last_value, .. } = &mut self.history;
            let found = deletions.drain(..).map(|(at, time, older)| {
                (key.clone(), at, time, older, *values > 0 && at < *last_value, at == last.offset)
            });
            if let Some(list) = list {
                list.extend(found);
            }
        }
        self.history.key.clear();
        (self.history.count, self.history.values) = (0, 0);
    }

    fn count_last(&mut self, last: &Trace) {
        if last.is_tombstone {
            self.count_garbage(last);
            self.summary.tombstones += 1;
            self.summary.oldest_tombstone = earlier(self.summary.oldest_tombstone, last.timestamp);
            self.summary.segment_at(last.offset).tombstones += 1;
        } else {
            let bucket = self.bucket(last);
            self.summary.live_keys += 1;
            self.summary.live_bytes += last.size;
            self.summary.live_by_age[bucket] += 1;
        }
    }

    fn count_garbage(&mut self, trace: &Trace) {
        let bucket = self.bucket(trace);
        self.summary.garbage_bytes += trace.size;
        self.summary.garbage_by_age[bucket] += 1;
    }

    fn rank(&mut self) {
        let (count, is_full) = (self.history.count, self.ranking.len() >= self.rule.most_rewritten);
        if count > 1 && (!is_full || self.ranking.peek().is_some_and(|(Reverse(least), _)| count > *least)) {
            self.ranking.push((Reverse(count), self.history.key.clone()));
            if is_full {
                self.ranking.pop();
            }
        }
    }

    fn bucket(&self, trace: &Trace) -> usize {
        self.rule.age_limits.partition_point(|&limit| limit <= trace.timestamp)
    }
}

/// A negative timestamp is none.
fn earlier(known: Option<i64>, timestamp: i64) -> Option<i64> {
    known.into_iter().chain((timestamp >= 0).then_some(timestamp)).min()
}
