//! Kafka's compression codecs.

use std::io::Read;

use crate::error::{Error, Result};

/// The most that one batch may decompress to. `log/codecs.py` has the same limit.
const LARGEST: usize = 256 << 20;
/// With room for a whole block, a decoder writes it in place and spares a copy.
const STEP: usize = 128 << 10;
const UNREADABLE: Error = Error::Damaged("its records do not decompress");
const TOO_LARGE: Error = Error::Damaged("it decompresses to more than 256 MiB");
/// Java's snappy library frames its blocks: this, two version numbers, and then each block after its length.
const XERIAL: &[u8] = b"\x82SNAPPY\x00";

/// Keeps its buffer, and zstd's tables, from one batch to the next.
#[derive(Default)]
pub struct Inflater {
    buffer: Vec<u8>,
    zstd: zstd::zstd_safe::DCtx<'static>,
}

impl Inflater {
    pub fn inflate<'a>(&'a mut self, codec: u8, data: &'a [u8]) -> Result<&'a [u8]> {
        let buffer = &mut self.buffer;
        let size = match codec {
            0 => return Ok(data),
            1 => drain(flate2::bufread::GzDecoder::new(data), buffer)?,
            2 => unsnap(data, buffer)?,
            3 => {
                let mut decoder = lz4::Decoder::new(data)?;
                let size = drain(&mut decoder, buffer)?;
                decoder.finish().1.map_err(|_| UNREADABLE)?;
                size
            }
            4 => {
                let session = zstd::zstd_safe::ResetDirective::SessionOnly;
                self.zstd.reset(session).map_err(|_| UNREADABLE)?;
                drain(zstd::Decoder::with_context(data, &mut self.zstd).single_frame(), buffer)?
            }
            _ => return Err(UNREADABLE),
        };
        Ok(&buffer[..size])
    }
}

/// Like the functions below, it returns how much of the buffer it has filled.
fn drain(mut decoder: impl Read, buffer: &mut Vec<u8>) -> Result<usize> {
    let mut size = 0;
    while size <= LARGEST {
        match decoder.read(room(buffer, size, STEP)).map_err(|_| UNREADABLE)? {
            0 => return Ok(size),
            more => size += more,
        }
    }
    Err(TOO_LARGE)
}

fn unsnap(data: &[u8], buffer: &mut Vec<u8>) -> Result<usize> {
    if !data.starts_with(XERIAL) {
        return unsnap_block(data, buffer, 0);
    }
    let (mut rest, mut size) = (data.get(XERIAL.len() + 8..).ok_or(UNREADABLE)?, 0);
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or(UNREADABLE)?;
        let (block, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(UNREADABLE)?;
        (size, rest) = (unsnap_block(block, buffer, size)?, after);
    }
    Ok(size)
}

fn unsnap_block(block: &[u8], buffer: &mut Vec<u8>, start: usize) -> Result<usize> {
    let size = snap::raw::decompress_len(block).map_err(|_| UNREADABLE)?;
    if start + size > LARGEST {
        return Err(TOO_LARGE);
    }
    snap::raw::Decoder::new().decompress(block, room(buffer, start, size)).map_err(|_| UNREADABLE)?;
    Ok(start + size)
}

fn room(buffer: &mut Vec<u8>, start: usize, size: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(start + size), 0);
    &mut buffer[start..start + size]
}
