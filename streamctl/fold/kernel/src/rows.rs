//! Turns folded records into a store's rows by a `RowRule`, and hands them to the files of their databases.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::error::{Error, Result};
use crate::fold::key_time;
use crate::packed;
use crate::record::{each_header, Record};
use crate::sorter::Sorted;
use crate::sst::block::put_varint;
use crate::sst::{self, Row, Takes};

/// Bytes of records that are written between two chances for Ctrl-C.
const STEP: usize = 8 << 20;

#[derive(FromPyObject)]
pub struct RowRule {
    has_timestamp: bool,
    has_headers: bool,
    segments: Option<SegmentRule>,
    only_segment: Option<i64>,
    padding: usize,
}

#[derive(FromPyObject)]
struct SegmentRule {
    key_time_at: usize,
    interval: i64,
    oldest: i64,
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct SstFiles(Arc<Mutex<sst::SstFiles>>);

#[pymethods]
impl SstFiles {
    #[new]
    fn new(stem: PathBuf, takes: usize, file_size: u64) -> PyResult<Self> {
        let all = [Takes::Everything, Takes::Puts, Takes::KeysAsDeletes];
        let takes = *all.get(takes).ok_or_else(|| PyValueError::new_err("not a member of Takes"))?;
        Ok(SstFiles(Arc::new(Mutex::new(sst::SstFiles::new(stem, takes, file_size)))))
    }

    fn add(&self, rows: Bound<PyList>) -> PyResult<()> {
        let mut files = self.locked();
        for row in rows {
            let (key, value): (&[u8], Option<&[u8]>) = row.extract()?;
            files.add(&Row { key, value: value.map(|value| [&[], value]) })?;
        }
        Ok(())
    }

    fn finish(&self, py: Python) -> PyResult<Vec<sst::Written>> {
        Ok(py.detach(|| self.locked().finish())?)
    }
}

impl SstFiles {
    fn locked(&self) -> MutexGuard<'_, sst::SstFiles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `files_of` is asked once for each database, by its segment's start.
pub fn write(py: Python, sorted: &mut Sorted, rule: RowRule, files_of: Py<PyAny>) -> PyResult<()> {
    let (mut databases, mut front) = (BTreeMap::<Option<i64>, Vec<SstFiles>>::new(), Vec::new());
    let mut write_some = || -> PyResult<bool> {
        let mut size = 0;
        while size < STEP {
            let Some(record) = sorted.next()? else { return Ok(false) };
            size += packed::size_of(&record);
            let segment = match &rule.segments {
                Some(segments) => match key_time(&record, segments.key_time_at)?.div_euclid(segments.interval) {
                    id if id < segments.oldest => continue,
                    id => Some(id * segments.interval),
                },
                None => rule.only_segment,
            };
            let targets = match databases.entry(segment) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Python::attach(|py| files_of.call1(py, (segment,))?.extract(py))?),
            };
            rule.fill_front(&record, &mut front)?;
            let value = record.value.map(|value| [&front[..], &value[..value.len().saturating_sub(rule.padding)]]);
            let row = Row { key: record.key(), value };
            targets.iter().try_for_each(|files| files.locked().add(&row))?;
        }
        Ok(true)
    };
    while py.detach(&mut write_some)? {
        py.check_signals()?;
    }
    Ok(())
}

impl RowRule {
    /// What the store puts in front of the record's value, as `Envelope.wrap` does.
    #[inline]
    fn fill_front(&self, record: &Record, front: &mut Vec<u8>) -> Result<()> {
        front.clear();
        if self.has_headers {
            let headers = stored_headers(record.headers)?;
            put_sized(front, Some(&headers));
        }
        if self.has_timestamp {
            front.extend_from_slice(&record.timestamp.to_be_bytes());
        }
        Ok(())
    }
}

/// Streams writes the headers anew, with their names as text. No headers take no byte.
fn stored_headers(logged: &[u8]) -> Result<Vec<u8>> {
    let (mut count, mut headers, mut stored) = (0, Vec::new(), Vec::new());
    if !logged.is_empty() {
        each_header(logged, |(name, value)| {
            count += 1;
            put_sized(&mut headers, Some(String::from_utf8_lossy(name).as_bytes()));
            put_sized(&mut headers, value);
        })
        .ok_or(Error::Malformed("a record's headers do not parse"))?;
    }
    if count > 0 {
        put_varint(&mut stored, 2 * count);
        stored.append(&mut headers);
    }
    Ok(stored)
}

/// Kafka's varints are zigzag: twice the length, and 1 for null.
fn put_sized(buffer: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(buffer, bytes.map_or(1, |bytes| 2 * bytes.len() as u64));
    buffer.extend_from_slice(bytes.unwrap_or_default());
}
