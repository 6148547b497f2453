//! What can go wrong. Python words each case for the user.

use std::io;

use pyo3::exceptions::PyValueError;
use pyo3::{create_exception, import_exception, PyErr};

import_exception!(streamctl.fold.context, MalformedRecordsError);
create_exception!(_kernel, DamagedBatch, PyValueError, "Its argument is the cause.");
create_exception!(_kernel, OldFormat, PyValueError, "A message set from before Kafka 0.11.");
create_exception!(_kernel, ShortKey, PyValueError, "Its argument is the record's offset.");

#[derive(Debug)]
pub enum Error {
    Damaged(&'static str),
    Malformed(&'static str),
    OldFormat,
    ShortKey(i64),
    Io(io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub const UNPARSABLE: Error = Error::Damaged("its records do not parse");

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Error::Io(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Damaged(cause) => DamagedBatch::new_err(cause),
            Error::Malformed(cause) => MalformedRecordsError::new_err(cause),
            Error::OldFormat => OldFormat::new_err(()),
            Error::ShortKey(offset) => ShortKey::new_err(offset),
            Error::Io(error) => error.into(),
        }
    }
}
