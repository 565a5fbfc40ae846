//! The layout of a backup. From format 3 on, all of it is within one frame of zstd.
//!
//! ```text
//! "longlog backup N\n"                      N is the format of the records
//! length (4) | key | length (4) | value     for each record, in key order; little-endian
//! length 0                                  in place of a key
//! BLAKE3 of all that (32)
//! ```

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

use blake3::Hasher;
use itertools::Either;

use super::load::Sink;
use crate::format::frame::body;
use crate::format::key::{Key, Space};
use crate::format::{FORMAT_VERSION, Row};
use crate::service::report::Backup;
use crate::system::paging::in_pages;
use crate::types::error::{Error, Result};
use crate::types::limits;

const TITLE: &str = "longlog backup ";
const TITLE_LINE_MAX_BYTES: u64 = 32;
const BUFFER_BYTES: usize = 1 << 18;
/// A backup of an earlier format is for the build that wrote the store, which knows no compression.
const FIRST_COMPRESSED_FORMAT: u32 = 3;
const ZSTD_START: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();

pub(crate) struct Writer<W: Write> {
    out: Either<zstd::Encoder<'static, Counting<W>>, BufWriter<Counting<W>>>,
    hasher: Hasher,
    totals: Backup,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: u32) -> Result<Self> {
        let out = Counting(out, 0);
        let out = match format >= FIRST_COMPRESSED_FORMAT {
            true => Either::Left(zstd::Encoder::new(out, 0).map_err(unwritten)?),
            false => Either::Right(BufWriter::with_capacity(BUFFER_BYTES, out)),
        };
        let mut writer = Self { out, hasher: Hasher::new(), totals: Backup::default() };
        writer.write(format!("{TITLE}{format}\n").as_bytes())?;
        Ok(writer)
    }

    /// A damaged record is refused, so that a bad backup never takes the place of a good one.
    pub fn add(&mut self, (key, value): &Row) -> Result<()> {
        body(key, value)?;
        self.totals.records += u64::from(key.space().is_some());
        self.totals.sessions += u64::from(key.space() == Some(Space::Head));
        self.totals.events += u64::from(key.space() == Some(Space::Event));
        self.field(key.as_bytes())?;
        self.field(value)
    }

    pub fn finish(mut self) -> Result<Backup> {
        self.field(&[])?;
        self.write(self.hasher.finalize().as_bytes())?;
        let out = self.out.either(zstd::Encoder::finish, |it| Ok(it.into_inner()?));
        let Counting(mut out, bytes) = out.map_err(unwritten)?;
        out.flush().map(|()| Backup { bytes, ..self.totals }).map_err(unwritten)
    }

    fn field(&mut self, bytes: &[u8]) -> Result<()> {
        limits::check_bytes("a record", bytes.len(), u32::MAX as usize)?;
        self.write(&(bytes.len() as u32).to_le_bytes())?;
        self.write(bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        let out = self.out.as_mut();
        out.either(|it| it.write_all(bytes), |it| it.write_all(bytes)).map_err(unwritten)
    }
}

struct Counting<W>(W, u64);

impl<W: Write> Write for Counting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1 += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn unwritten(error: io::Error) -> Error {
    Error::unavailable(format!("cannot write the backup: {error}"))
}

/// Hands the records to `sink`, a page at a time. Only its success shows that they were whole.
pub(crate) fn read(input: impl Read, name: &str, sink: Sink) -> Result<()> {
    let mut reader = Reader::open(input, name)?;
    let rows = std::iter::from_fn(|| reader.row().transpose()).fuse();
    in_pages(rows, |(_, value): &Row| value.len()).try_for_each(|page| sink(page?))?;
    reader.check_end()
}

struct Reader<'a> {
    name: &'a str,
    input: BufReader<Box<dyn Read + 'a>>,
    hasher: Hasher,
}

impl<'a> Reader<'a> {
    fn open(mut input: impl Read + 'a, name: &'a str) -> Result<Self> {
        let (failed, mut start, mut line) = (|error| unread(name, error), Vec::new(), Vec::new());
        input.by_ref().take(ZSTD_START.len() as u64).read_to_end(&mut start).map_err(failed)?;
        let (is_compressed, input) = (start == ZSTD_START, io::Cursor::new(start).chain(input));
        let input: Box<dyn Read> = match is_compressed {
            true => Box::new(zstd::Decoder::new(input).map_err(failed)?),
            false => Box::new(input),
        };
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        (&mut input).take(TITLE_LINE_MAX_BYTES).read_until(b'\n', &mut line).map_err(failed)?;
        let version = str::from_utf8(&line)
            .ok()
            .and_then(|line| line.strip_prefix(TITLE)?.trim().parse().ok());
        match version {
            Some(1..=FORMAT_VERSION) => {
                Ok(Self { name, input, hasher: Hasher::new().update(&line).clone() })
            }
            Some(found @ 1..) => Err(Error::NewerFormat { found, supported: FORMAT_VERSION }),
            _ if line.is_empty() => {
                Err(Error::invalid(format!("{name} is empty, and not a longlog backup")))
            }
            _ => Err(Error::invalid(format!(
                "{name} is not a longlog backup; if another program packed it, unpack it first"
            ))),
        }
    }

    fn row(&mut self) -> Result<Option<Row>> {
        let key = self.field()?;
        if key.is_empty() {
            return Ok(None);
        }
        Ok(Some((Key::from_bytes(key), self.field()?.into())))
    }

    fn check_end(&mut self) -> Result<()> {
        let computed = self.hasher.finalize();
        if computed != self.bytes(blake3::OUT_LEN as u64)?[..] {
            return Err(damaged(self.name, "fails its checksum"));
        }
        match self.input.fill_buf().map_err(|error| unread(self.name, error))? {
            [] => Ok(()),
            _ => Err(damaged(self.name, "goes on after its end")),
        }
    }

    fn field(&mut self) -> Result<Vec<u8>> {
        let length = self.bytes(size_of::<u32>() as u64)?.try_into().expect("it has that length");
        self.bytes(u32::from_le_bytes(length).into())
    }

    /// A length may be damaged, so memory is taken only as the bytes arrive.
    fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(BUFFER_BYTES.min(length as usize));
        let read = (&mut self.input).take(length).read_to_end(&mut bytes);
        if (read.map_err(|error| unread(self.name, error))? as u64) < length {
            return Err(damaged(self.name, "is cut short"));
        }
        self.hasher.update(&bytes);
        Ok(bytes)
    }
}

fn damaged(name: &str, how: &str) -> Error {
    Error::corrupt(format!("the backup in {name} {how}"))
}

/// An error that the system did not give is zstd's.
fn unread(name: &str, error: io::Error) -> Error {
    match (error.raw_os_error(), error.kind()) {
        (Some(_), _) => Error::unavailable(format!("{name}: {error}")),
        (None, ErrorKind::UnexpectedEof) => damaged(name, "is cut short"),
        (None, _) => damaged(name, &format!("does not unpack: {error}")),
    }
}
