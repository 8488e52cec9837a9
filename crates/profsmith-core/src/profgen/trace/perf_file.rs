//! The container that `perf record` writes, as a file or to a pipe, with or without `-z`.

use std::io::{self, Read};

use foldhash::HashMap;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::wire::Reader;
use crate::{Error, Result};

pub const MAGICS: [&[u8]; 2] = [b"PERFILE2", b"2ELIFREP"];

const PIPE_HEADER_SIZE: u64 = 16;
const RECORD_HEADER_SIZE: usize = 8;
const BUILD_ID_FEATURE: u32 = 2;
const DIRECTORY_FEATURE: u32 = 24;
/// The most bytes before the first record. Each event takes about 150, and 8 for each CPU.
const MAX_HEADER_SIZE: u64 = 256 << 20;
/// What a compressed record, of at most 64 KiB, may expand to.
const MAX_EXPANDED_SIZE: usize = 256 << 20;

/// The kinds of record that matter here.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const COMM: u32 = 3;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const ATTRIBUTES: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUX_TRACE: u32 = 71;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// What is recorded of an event.
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_type: u64,
    /// Whether records other than samples end with the fields that identify them.
    pub identifies_all: bool,
}

#[derive(Clone, Default)]
pub struct Events {
    pub list: Vec<Event>,
    pub by_id: HashMap<u64, usize>,
}

impl Events {
    fn add(
        &mut self,
        mut attributes: Reader<'_>,
        mut ids: Reader<'_>,
        big_endian: bool,
    ) -> Result<()> {
        let what = "an event's attributes";
        let words: Vec<_> = attributes.words(attributes.rest().len() as u64 / 8, what)?.collect();
        let Some(&[_, _, _, sample_type, read_format, flags]) = words.first_chunk() else {
            return Err(attributes.malformed("an event's attributes are too short"));
        };
        // C lays out bit fields from the other end on a big-endian machine.
        let flags = if big_endian { flags.reverse_bits() } else { flags };
        let (branch_type, identifies_all) =
            (words.get(9).copied().unwrap_or(0), flags >> 18 & 1 != 0);
        for id in ids.words(ids.rest().len() as u64 / 8, "an event's ids")? {
            self.by_id.insert(id, self.list.len());
        }
        self.list.push(Event { sample_type, read_format, branch_type, identifies_all });
        Ok(())
    }
}

pub struct Record<'r> {
    pub kind: u32,
    pub misc: u16,
    pub body: Reader<'r>,
}

/// Reads the records in the order of the file.
pub struct PerfFile<'s> {
    source: &'s mut dyn Read,
    pub big_endian: bool,
    pub events: Events,
    /// By path.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    /// The offset of the last record that was read, or of the compressed one that holds it.
    pub record_offset: u64,
    offset: u64,
    /// Where the records end, unless that is the end of the input.
    end: Option<u64>,
    record: Vec<u8>,
    decoder: Decoder<'static>,
    expanded: Vec<u8>,
    expanded_used: usize,
}

impl<'s> PerfFile<'s> {
    /// `whole` is the same input as `source`, if it is possible to look at its end first.
    pub fn open(source: &'s mut dyn Read, whole: Option<&[u8]>) -> Result<Self> {
        let mut file = Self {
            source,
            big_endian: false,
            events: Events::default(),
            build_ids: HashMap::default(),
            record_offset: 0,
            offset: 0,
            end: None,
            record: Vec::new(),
            decoder: Decoder::new()?,
            expanded: Vec::new(),
            expanded_used: 0,
        };
        file.read_more(PIPE_HEADER_SIZE, "the header")?;
        file.big_endian = file.record.starts_with(MAGICS[1]);
        if file.reader(&file.record[8..]).u64("the header's size")? != PIPE_HEADER_SIZE {
            file.read_file_header(whole)?;
        }
        Ok(file)
    }

    fn reader<'b>(&self, bytes: &'b [u8]) -> Reader<'b> {
        Reader::new(bytes).with_big_endian(self.big_endian)
    }

    fn read_more(&mut self, length: u64, what: &str) -> Result<()> {
        let found = self.source.take(length).read_to_end(&mut self.record)? as u64;
        self.advance(found, length, what)
    }

    fn advance(&mut self, found: u64, length: u64, what: &str) -> Result<()> {
        if found < length {
            let cause = format!("{what}: expected {length} bytes, found {found}");
            return Err(Error::truncated(cause).at_offset(self.offset as usize));
        }
        self.offset += length;
        Ok(())
    }

    fn read_file_header(&mut self, whole: Option<&[u8]>) -> Result<()> {
        self.read_more(8 * 11, "the header")?;
        let words: Vec<_> = self.reader(&self.record).words(13, "the header")?.collect();
        let [event_size, events, events_size, data, data_size] =
            [2, 3, 4, 5, 6].map(|at| words[at]);
        let features = words[9];
        if features >> DIRECTORY_FEATURE & 1 != 0 {
            return Err(Error::unsupported("recordings of `perf record --threads` are not read"));
        }
        if !(self.offset..=MAX_HEADER_SIZE).contains(&data) || event_size < 64 {
            return Err(Error::malformed("the header's sizes are impossible").at_offset(16));
        }
        if data_size == 0 {
            return Err(Error::truncated("perf did not finish the recording").at_offset(48));
        }
        self.read_more(data - self.offset, "the list of events")?;
        let head = std::mem::take(&mut self.record);
        let head = self.reader(&head);
        let mut list = head.at(events, "the events")?.section(events_size, "the events")?;
        let mut room = head;
        while !list.is_empty() {
            let attributes = list.section(event_size - 16, "an event")?;
            let (ids, ids_size) = (list.u64("an event's ids")?, list.u64("an event's ids")?);
            room.bytes(ids_size, "the ids of all events")?;
            let ids = head.at(ids, "an event's ids")?.section(ids_size, "an event's ids")?;
            self.events.add(attributes, ids, self.big_endian)?;
        }
        let end = data.saturating_add(data_size);
        self.end = Some(end);
        match whole {
            Some(whole) if features >> BUILD_ID_FEATURE & 1 != 0 => {
                let earlier = (features & ((1 << BUILD_ID_FEATURE) - 1)).count_ones();
                self.read_build_ids(self.reader(whole), end.saturating_add(16 * u64::from(earlier)))
            }
            _ => Ok(()),
        }
    }

    fn read_build_ids(&mut self, whole: Reader<'_>, entry: u64) -> Result<()> {
        let what = "the table of build ids";
        let mut entry = whole.at(entry, what)?;
        let mut table = whole.at(entry.u64(what)?, what)?.section(entry.u64(what)?, what)?;
        while !table.is_empty() {
            let (_, misc, size) = record_header(&mut table)?;
            self.add_build_id(misc, table.section(size as u64, "a build id")?)?;
        }
        Ok(())
    }

    fn add_build_id(&mut self, misc: u16, mut body: Reader<'_>) -> Result<()> {
        const STATES_SIZE: u16 = 1 << 15;
        body.u32("a process id")?;
        let id = body.bytes(24, "a build id")?;
        let size = if misc & STATES_SIZE != 0 { id[20].min(20) } else { 20 };
        self.build_ids.insert(body.c_string("a path")?.to_vec(), id[..size.into()].to_vec());
        Ok(())
    }

    /// Finds the next record about the recorded programs, for [`Self::record`].
    pub fn advance_record(&mut self) -> Result<bool> {
        while self.take_expanded()? || self.read_stored()? {
            let record = std::mem::take(&mut self.record);
            let is_own = self.consume(&record);
            self.record = record;
            if !is_own.map_err(|error| self.locate(error))? {
                return Ok(true);
            }
        }
        if self.expanded_used < self.expanded.len() {
            return Err(self.locate(Error::truncated("the compressed data ends within a record")));
        }
        Ok(false)
    }

    /// Places an error at the current record.
    pub fn locate(&self, error: Error) -> Error {
        Error::new(error.kind(), error.cause()).at_offset(self.record_offset as usize)
    }

    pub fn record(&self) -> Result<Record<'_>> {
        self.parse(&self.record)
    }

    fn parse<'r>(&self, record: &'r [u8]) -> Result<Record<'r>> {
        let mut body = self.reader(record);
        let (kind, misc, _) = record_header(&mut body)?;
        Ok(Record { kind, misc, body })
    }

    fn take_expanded(&mut self) -> Result<bool> {
        let rest = &self.expanded[self.expanded_used..];
        if rest.len() < RECORD_HEADER_SIZE {
            return Ok(false);
        }
        let (_, _, size) = record_header(&mut self.reader(rest)).map_err(|it| self.locate(it))?;
        let Some(record) = rest.get(..RECORD_HEADER_SIZE + size) else { return Ok(false) };
        if matches!(self.parse(record)?.kind, kind::COMPRESSED | kind::COMPRESSED2) {
            return Err(self.locate(Error::malformed("a compressed record holds another")));
        }
        record.clone_into(&mut self.record);
        self.expanded_used += record.len();
        Ok(true)
    }

    fn read_stored(&mut self) -> Result<bool> {
        self.record.clear();
        if self.end.is_some_and(|end| self.offset >= end) {
            return Ok(false);
        }
        self.record_offset = self.offset;
        match self.read_more(RECORD_HEADER_SIZE as u64, "a record") {
            Err(error)
                if error.kind() == crate::ErrorKind::Truncated
                    && self.end.is_none()
                    && self.record.is_empty() =>
            {
                return Ok(false);
            }
            result => result?,
        }
        let (_, _, size) =
            record_header(&mut self.reader(&self.record)).map_err(|it| self.locate(it))?;
        self.read_more(size as u64, "a record")?;
        Ok(true)
    }

    /// Deals with a record of the container's own, and tells whether it was one.
    fn consume(&mut self, record: &[u8]) -> Result<bool> {
        let Record { kind, misc, mut body } = self.parse(record)?;
        match kind {
            kind::ATTRIBUTES => {
                let size = body.at(RECORD_HEADER_SIZE as u64 + 4, "an event")?.u32("an event")?;
                let attributes = body.section(size.into(), "an event")?;
                self.events.add(attributes, body, self.big_endian)?;
            }
            kind::BUILD_ID => self.add_build_id(misc, body)?,
            kind::COMPRESSED => self.expand(body.rest())?,
            kind::COMPRESSED2 => {
                let size = body.u64("the compressed size")?;
                self.expand(body.bytes(size, "the compressed data")?)?;
            }
            kind::TRACING_DATA => self.skip(u64::from(body.u32("a size")?).next_multiple_of(8))?,
            kind::AUX_TRACE => self.skip(body.u64("a size")?)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn skip(&mut self, length: u64) -> Result<()> {
        let found = io::copy(&mut self.source.take(length), &mut io::sink())?;
        self.advance(found, length, "the data after a record")
    }

    /// All compressed records are pieces of one zstd stream.
    fn expand(&mut self, packed: &[u8]) -> Result<()> {
        self.expanded.drain(..std::mem::take(&mut self.expanded_used));
        let mut input = InBuffer::around(packed);
        loop {
            if self.expanded.len() > MAX_EXPANDED_SIZE {
                let most = MAX_EXPANDED_SIZE >> 20;
                return Err(Error::limit(format!("a record expands to more than {most} MiB")));
            }
            self.expanded.reserve(256 << 10);
            let filled = self.expanded.len();
            self.decoder
                .run(&mut input, &mut OutBuffer::around_pos(&mut self.expanded, filled))
                .map_err(|error| Error::malformed(format!("cannot decompress: {error}")))?;
            if input.pos() == packed.len() && self.expanded.len() < self.expanded.capacity() {
                return Ok(());
            }
        }
    }
}

/// A record's kind and flags, and the size of its body.
fn record_header(reader: &mut Reader<'_>) -> Result<(u32, u16, usize)> {
    let (kind, misc, size) =
        (reader.u32("a record")?, reader.u16("a record")?, reader.u16("a record")?);
    match usize::from(size).checked_sub(RECORD_HEADER_SIZE) {
        Some(size) => Ok((kind, misc, size)),
        None => Err(reader.malformed(format_args!("a record cannot be {size} bytes long"))),
    }
}
