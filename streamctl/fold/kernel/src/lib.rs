//! The fold's native path. `_kernel.pyi` describes it as Python sees it.

mod arena;
mod batch;
mod buffer;
mod codec;
mod error;
mod fold;
mod key_counter;
mod merge;
mod packed;
mod record;
mod rows;
mod scan;
mod search;
mod shards;
mod sort_keys;
mod sorter;
mod sst;
mod summary;
mod system;
mod table;

use std::io;
use std::path::PathBuf;

use aho_corasick::AhoCorasick;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList, PyTuple};

use crate::error::Error;
use crate::merge::{Merge, Stream};
use crate::record::Record;
use crate::scan::Chunk;
use crate::sorter::{Sorted, Sorter};

/// About the bytes that Python spends on a block of records, and on each beside its key and value.
const BLOCK_SIZE: usize = 256 << 10;
const RECORD_OVERHEAD: usize = 250;
/// Records that are counted between two chances for Ctrl-C.
const COUNT_STEP: usize = 50_000;

#[derive(FromPyObject)]
struct RawChunk<'py> {
    data: Bound<'py, PyBytes>,
    segment: i64,
    aborted: Vec<(i64, i64)>,
    open: Vec<(i64, i64)>,
}

impl RawChunk<'_> {
    fn within(&self, start: i64, stop: i64) -> Chunk<'_> {
        let (aborted, open) = (self.aborted.clone(), self.open.iter().copied().collect());
        Chunk { data: self.data.as_bytes(), segment: self.segment, aborted, open, offsets: start..stop }
    }
}

#[pyclass]
struct Fold(Option<fold::Fold>);

#[pymethods]
impl Fold {
    #[new]
    fn new(
        scratch: PathBuf,
        memory: usize,
        threads: usize,
        latest_only: bool,
        rule: fold::Rule,
        stream_time: i64,
    ) -> PyResult<Self> {
        let sorter = match threads {
            0 | 1 => fold::Sort::Here(Sorter::new(scratch, memory, latest_only)?),
            _ => fold::Sort::InThreads(shards::Shards::new(threads, &scratch, memory, latest_only)?),
        };
        Ok(Fold(Some(fold::Fold { rule, sorter, records: 0, stream_time })))
    }

    fn add<'py>(
        &mut self,
        py: Python<'py>,
        chunk: RawChunk,
        start: i64,
        stop: i64,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let (fold, chunk) = (self.0.as_mut().ok_or_else(finished)?, chunk.within(start, stop));
        let first = py.detach(|| fold.add(&chunk))?;
        (!first.is_empty()).then(|| to_python(py, &packed::unpack(&first))).transpose()
    }

    fn finish(&mut self, py: Python) -> PyResult<(Blocks, u64, i64)> {
        let fold = self.0.take().ok_or_else(finished)?;
        Ok((Blocks(py.detach(|| fold.sorter.finish())?), fold.records, fold.stream_time))
    }
}

#[pyclass]
struct Blocks(Sorted);

#[pymethods]
impl Blocks {
    /// Merges iterators of packed records, of which the oldest comes first.
    #[new]
    fn new(streams: Vec<Py<PyIterator>>, latest_only: bool) -> PyResult<Self> {
        Ok(Blocks(Sorted::Merging(Merge::new(streams.into_iter().map(|each| Box::new(each) as _), latest_only)?)))
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyList>>> {
        let block = self.take(py, |record| to_python(py, record))?;
        Ok((!block.is_empty()).then_some(block))
    }

    fn next_pairs<'py>(&mut self, py: Python<'py>, stamped: bool) -> PyResult<Bound<'py, PyList>> {
        let mut joined = Vec::new();
        self.take(py, |record| match record.value {
            Some(value) if stamped => {
                joined.clear();
                joined.extend_from_slice(&record.timestamp.to_be_bytes());
                joined.extend_from_slice(value);
                (record.key, &joined[..]).into_pyobject(py)
            }
            value => (record.key, value).into_pyobject(py),
        })
    }

    fn write_rows(&mut self, py: Python, rule: rows::RowRule, files_of: Py<PyAny>) -> PyResult<()> {
        rows::write(py, &mut self.0, rule, files_of)
    }

    fn next_packed<'py>(
        &mut self,
        py: Python<'py>,
        tombstones: bool,
        before_offset: i64,
        before_key_time: Option<(usize, i64)>,
    ) -> PyResult<Option<(Bound<'py, PyBytes>, usize)>> {
        let omitted = fold::Omitted { tombstones, before_offset, before_key_time };
        let (mut block, mut count) = (Vec::with_capacity(2 * BLOCK_SIZE), 0);
        while block.len() < BLOCK_SIZE {
            let Some(mut record) = self.0.next()? else { break };
            if !omitted.includes(&record)? {
                record.headers = if record.headers == [0] { &[] } else { record.headers };
                packed::append(&record, &mut block);
                count += 1;
            }
        }
        Ok((count > 0).then(|| (PyBytes::new(py, &block), count)))
    }
}

impl Stream for Py<PyIterator> {
    fn more(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        // What the iterator raises comes out of the io::Error again as it was.
        Python::attach(|py| match self.bind(py).clone().next().transpose()? {
            Some(bytes) => {
                buffer.extend_from_slice(bytes.extract()?);
                Ok(true)
            }
            None => Ok(false),
        })
        .map_err(|error: PyErr| error.into())
    }
}

impl Blocks {
    fn take<'py>(
        &mut self,
        py: Python<'py>,
        mut convert: impl FnMut(&Record) -> PyResult<Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (mut block, mut size) = (Vec::with_capacity(BLOCK_SIZE / RECORD_OVERHEAD), 0);
        while size < BLOCK_SIZE {
            let Some(record) = self.0.next()? else { break };
            size += RECORD_OVERHEAD + packed::size_of(&record);
            block.push(convert(&record)?);
        }
        PyList::new(py, block)
    }
}

#[pyclass]
struct Summarizer(Option<(summary::Summary, Sorter)>);

#[pymethods]
impl Summarizer {
    #[new]
    fn new(scratch: PathBuf, memory: usize) -> PyResult<Self> {
        Ok(Summarizer(Some((summary::Summary::default(), Sorter::new(scratch, memory, false)?))))
    }

    fn add(&mut self, py: Python, chunk: RawChunk, start: i64, stop: i64) -> PyResult<()> {
        let ((summary, sorter), chunk) = (self.0.as_mut().ok_or_else(finished)?, chunk.within(start, stop));
        Ok(py.detach(|| summary.add(&chunk, sorter))?)
    }

    fn finish(
        &mut self,
        py: Python,
        stable: i64,
        age_limits: Vec<i64>,
        most_rewritten: usize,
        on_tombstones: Option<Bound<PyAny>>,
    ) -> PyResult<summary::Summary> {
        let (summary, sorter) = self.0.take().ok_or_else(finished)?;
        let mut sorted = py.detach(|| sorter.finish())?;
        let mut counter =
            key_counter::KeyCounter::new(summary, key_counter::Rule { stable, age_limits, most_rewritten });
        loop {
            let mut found = Vec::new();
            let goes_on = counter.advance(&mut sorted, COUNT_STEP, on_tombstones.is_some().then_some(&mut found))?;
            if let Some(callback) = on_tombstones.as_ref().filter(|_| !found.is_empty()) {
                callback.call1((found,))?;
            }
            py.check_signals()?;
            if !goes_on {
                return Ok(counter.finish());
            }
        }
    }
}

#[pyclass]
struct Searcher(search::Search);

#[pymethods]
impl Searcher {
    #[new]
    fn new(patterns: Vec<Vec<u8>>, in_values: bool) -> PyResult<Self> {
        let patterns = AhoCorasick::new(patterns).map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        Ok(Searcher(search::Search::new(patterns, in_values)))
    }

    fn add(&mut self, py: Python, chunk: RawChunk, start: i64, stop: i64) -> PyResult<search::Found> {
        let chunk = chunk.within(start, stop);
        Ok(py.detach(|| self.0.add(&chunk))?)
    }
}

fn to_python<'py>(py: Python<'py>, record: &Record) -> PyResult<Bound<'py, PyTuple>> {
    let mut headers = None;
    if !record.headers.is_empty() {
        let list = headers.insert(Vec::new());
        record::each_header(record.headers, |(name, value)| list.push((String::from_utf8_lossy(name), value)))
            .ok_or(Error::Malformed("a record's headers do not parse"))?;
    }
    (record.key, record.value, record.timestamp, headers, record.offset).into_pyobject(py)
}

fn finished() -> PyErr {
    PyRuntimeError::new_err("the fold is finished")
}

#[pymodule]
mod _kernel {
    #[pymodule_export]
    use super::batch::whole_batches;
    #[pymodule_export]
    use super::error::{DamagedBatch, OldFormat, ShortKey};
    #[pymodule_export]
    use super::rows::SstFiles;
    #[pymodule_export]
    use super::{Blocks, Fold, Searcher, Summarizer};
}
